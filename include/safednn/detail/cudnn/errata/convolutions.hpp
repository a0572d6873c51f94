#pragma once

// The known faults of cuDNN's convolutions.

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>

#include "safednn/detail/cudnn/errata/erratum.hpp"
#include "safednn/detail/cudnn/errata/products.hpp"

namespace safednn::detail::errata {

inline bool is_strided_and_dilated(const Window& window) {
  const auto strided = [](const WindowAxis& axis) { return axis.stride > 1; };
  const auto dilated = [](const WindowAxis& axis) { return axis.dilation > 1; };
  return std::count_if(window.begin(), window.end(), strided) == 3 &&
         std::any_of(window.begin(), window.end(), dilated);
}

inline bool runs_on(const ConvolutionJob& job, Pass pass, bool fused,
                    std::initializer_list<std::int64_t> engines) {
  return job.pass == pass && job.fused == fused &&
         std::find(engines.begin(), engines.end(), job.engine) != engines.end();
}

/// Of the engines on tensor cores, for the forward pass or the data gradient.
inline bool takes_one_group_at_a_time(const ConvolutionJob& job) {
  return runs_on(job, Pass::forward, false, {27, 35, 45, 46}) ||
         runs_on(job, Pass::backward_data, false, {24, 27, 57, 58, 59, 60, 64, 65});
}

inline bool runs_an_fft(const ConvolutionJob& job, const Platform& /*on*/) {
  return runs_on(job, Pass::forward, false, {3, 4}) ||
         runs_on(job, Pass::forward, true, {12, 13}) ||
         runs_on(job, Pass::backward_data, false, {4, 5, 50}) ||
         runs_on(job, Pass::backward_filter, false, {18});
}

/// These engines hand a pointwise convolution to cuBLASLt, as a whole or image by image.
inline bool runs_on_cublas(const ConvolutionJob& job) {
  return runs_on(job, Pass::forward, false, {58}) || runs_on(job, Pass::forward, true, {39}) ||
         runs_on(job, Pass::backward_data, false, {63}) ||
         runs_on(job, Pass::backward_filter, false, {62});
}

inline bool hands_on_a_faulty_split(const ConvolutionJob& job, const Platform& on) {
  if (!runs_on_cublas(job)) return false;
  const std::int64_t pixels = Shape(collect(job.window, &WindowAxis::output)).element_count();
  return some_split_drops_terms(job.terms, on) ||
         (job.pass == Pass::backward_filter && some_split_drops_terms(pixels, on));
}

/// Tensor-core engines multiply by zeros that they add to the filter: between narrow groups, and
/// to give each phase of a stride equally many taps.
inline bool pads_the_filter(const ConvolutionJob& job, const Platform& /*on*/) {
  if (!job.tensor_cores) return false;
  if (job.pass != Pass::backward_filter && job.has_narrow_groups() &&
      !takes_one_group_at_a_time(job))
    return true;
  const auto is_uneven = [](const WindowAxis& axis) {
    return axis.stride > 1 && (axis.size % axis.stride != 0 || axis.dilation > 1);
  };
  if (job.pass == Pass::backward_data &&
      std::any_of(job.window.begin(), job.window.end(), is_uneven))
    return job.fused || runs_on(job, job.pass, false, {24, 27, 40, 43, 53, 56, 57, 58, 67, 71});
  return runs_on(job, Pass::forward, false, {63}) || runs_on(job, Pass::forward, true, {48});
}

// clang-format off
inline constexpr std::array convolutions{
    // The sources of the first four do not tell a fused graph's engines from a plain
    // one's, so neither do they.
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return job.pass == Pass::backward_data && job.window.size() == 3 && job.engine == 23;
            },
            wrong, "PyTorch's errata filter"},
    Erratum{Library::cudnn, {90800, 91600}, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return job.pass == Pass::forward && job.window.size() == 3 && job.engine == 23;
            },
            wrong, "PyTorch's errata filter"},
    // Seen on sm_86. The fix in 9.24, for depthwise layers of several sizes in turn, names no GPU.
    Erratum{Library::cudnn, {92300, 92400}, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return job.pass == Pass::forward && job.engine == 5;
            },
            wrong, "pytorch/pytorch#189207 and #189483, NVIDIA/cudnn-frontend#442"},
    Erratum{Library::cublas, {0, 130601}, {120, 121},
            +[](const ConvolutionJob& job, const Platform&) {
              return runs_on(job, job.pass, job.fused, {58, 63});
            },
            "is known to access illegal addresses with cuBLAS before 13.6.1",
            "pytorch/pytorch#190112 and #191701"},
    // Engine 76 hangs or faults, or divides by zero while the heuristics consider it.
    Erratum{Library::cudnn, {0, 91900}, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return job.pass == Pass::backward_data && is_strided_and_dilated(job.window);
            },
            "may crash or hang in cuDNN before 9.19", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return runs_on(job, Pass::forward, false, {47}) ||
                     (runs_on(job, Pass::forward, true, {32}) && !job.ends_in_relu);
            },
            "is known to store 0 for a sum that overflows", own_tests},
    Erratum{Library::cublas, {120603}, {90}, hands_on_a_faulty_split,
            "may drop the last terms of each sum", own_tests},
    Erratum{Library::cublas, {120603}, {90, 91},
            +[](const ConvolutionJob& job, const Platform& on) {
              return runs_on_cublas(job) && may_meet_mps_fault(job.type, on);
            },
            wrong_under_mps, cuda_notes},
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return runs_on(job, Pass::backward_filter, false, {67}) && job.terms > longest_layer_sum;
            },
            "may lose terms of a sum this long", own_tests},
    // The suspects of one fault, in float and channels last.
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return job.misaligned && runs_on(job, Pass::backward_filter, false, {1, 20, 67});
            },
            "may fault on tensors that are aligned to less than 16 bytes", own_tests},
    // What cuDNN's notes on its engines leave out, always or for some filters.
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return runs_on(job, Pass::backward_filter, false, {17});
            },
            uses_winograd, own_tests, &Policy::allows_winograd},
    Erratum{Library::cudnn, all, all, runs_an_fft, uses_fft, own_tests, &Policy::allows_fft},
    // Seen in a data gradient, on engine 50.
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform& on) {
              const auto is_larger = [](const WindowAxis& axis) { return axis.size > axis.input; };
              return runs_an_fft(job, on) && std::any_of(job.window.begin(), job.window.end(), is_larger);
            },
            "may be wrong for a filter that is larger than the input", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return is_16_bit_float(job.type) && runs_on(job, Pass::backward_filter, false, {24, 47, 61});
            },
            sums_in_reduced_precision, own_tests, &Policy::allows_reduced_precision_sums},
    Erratum{Library::cudnn, all, all, pads_the_filter,
            "lets a NaN reach results beside its own, which needs Policy().allow_nan_spread()",
            own_tests, &Policy::allows_nan_spread},
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              // The engines for a filter's gradient split their sums.
              return job.terms > longest_sum_of(job.type) ||
                     (job.pass != Pass::backward_filter && job.type != DataType::float64 &&
                      job.terms > longest_split);
            },
            "may lose terms of a sum this long", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return job.type == DataType::float32 && runs_on(job, Pass::forward, true, {26, 29});
            },
            "is known to add half of TF32's last place to the bias", own_tests},
    Erratum{Library::cudnn, all, all,
            +[](const ConvolutionJob& job, const Platform&) {
              return job.may_have_tanh && runs_on(job, job.pass, true, {0});
            },
            "is known to give NaN for the tanh of a large sum", own_tests}};
// clang-format on

}  // namespace safednn::detail::errata
