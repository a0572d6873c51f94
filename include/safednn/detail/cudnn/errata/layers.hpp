#pragma once

// The known faults of cuDNN's other layers, and of its planning.

#include <algorithm>
#include <array>

#include "safednn/detail/cudnn/errata/erratum.hpp"

namespace safednn::detail::errata {

// clang-format off
inline constexpr std::array layers{
    // In cuDNN 9.14, the norms' engine 6 plans for 16 bytes and runs only at 128.
    Erratum{Library::cudnn, {0, 91900}, all,
            +[](const NormJob&, const Platform&) { return true; },
            "may refuse tensors that are aligned to less than 128 bytes in cuDNN before 9.19",
            own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const NormJob& job, const Platform&) { return sums_may_overflow(job.type); },
            "is known to overflow on values that the type holds, and to miss a large mean",
            own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const ReductionJob& job, const Platform&) {
              return job.shrinks && sums_may_overflow(job.type);
            },
            overflows, own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const ReductionJob& job, const Platform&) { return job.terms > longest_layer_sum; },
            "may lose terms of a sum this long", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const PoolingJob& job, const Platform&) {
              return Shape(collect(job.window, &WindowAxis::size)).element_count() > longest_layer_sum;
            },
            "may lose terms of a sum this long", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const PoolingJob& job, const Platform&) { return job.mode == PoolingMode::max; },
            "is known to give the lowest finite value for a window of minus infinity", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const PoolingJob& job, const Platform&) { return job.may_overflow; },
            overflows, own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const PoolingJob& job, const Platform&) {
              const auto overhangs = [](const WindowAxis& axis) {
                return axis.overhang() > axis.before;
              };
              return job.mode == PoolingMode::average_counting_padding &&
                     std::any_of(job.window.begin(), job.window.end(), overhangs);
            },
            "is known to divide the last windows by too few taps", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const PersistentRecurrentJob&, const Platform& on) {
              return on.multiprocessors < 98;
            },
            "may fail on a GPU with under 98 SMs", "pytorch/pytorch#59829"},
    // A convolution engine reads the handle, which is null.
    Erratum{Library::cudnn, {0, 91100}, {100},
            +[](const ProfileJob&, const Platform&) { return true; },
            "crashes on a profile of this GPU in cuDNN before 9.11",
            "safednn's tests on profiles, cuDNN 9.8 to 9.11"}};
// clang-format on

}  // namespace safednn::detail::errata
