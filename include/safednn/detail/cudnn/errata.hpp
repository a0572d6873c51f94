#pragma once

// The known faults of cuDNN and cuBLASLt. Every use of those libraries is looked up here: the
// heuristics' choices, the tuner's, a stored recipe's and the descriptor calls'.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <variant>

#include "safednn/descriptors/common.hpp"
#include "safednn/detail/cudnn/jobs.hpp"
#include "safednn/detail/kernels/blas_library.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn::detail {

/// The most terms that cuDNN or cuBLASLt is given in one sum. Their kernels may add all of them to
/// one float, which then rounds away ever more of each.
inline constexpr std::int64_t longest_sum_of(DataType type) noexcept {
  return type == DataType::float64 ? std::numeric_limits<std::int64_t>::max() : 1 << 22;
}

/// The same for a pooling or a reduction, where the library's own kernels are as fast.
inline constexpr std::int64_t longest_layer_sum = 1 << 16;

/// The most terms that a matrix product, or a convolution's window, adds to one float.
inline constexpr std::int64_t longest_split = 1 << 18;

enum class Library : std::uint8_t { cudnn, cublas };

struct Erratum {
  /// From `first`, and before `end`.
  struct Range {
    std::size_t first = 0;
    std::size_t end = std::numeric_limits<std::size_t>::max();

    [[nodiscard]] constexpr bool has(std::size_t value) const {
      return first <= value && value < end;
    }
  };

  template <class Jobs>
  struct ConditionOn;
  template <class... Jobs>
  struct ConditionOn<std::variant<Jobs...>> {
    using type = std::variant<bool (*)(const Jobs&, const Platform&)...>;
  };

  Library library;
  Range versions;  ///< 91801 is 9.18.1.
  Range architectures;
  ConditionOn<Job>::type condition;
  const char* fault;   ///< What a report or an error says of the engine or the route.
  const char* source;  ///< Where that is known from.

  /// The setting under which the fault is accepted, if there is one.
  bool (Policy::*excuse)() const noexcept = nullptr;

  /// Whether it is that of an engine that uses a transform without saying so.
  [[nodiscard]] bool is_hidden_transform() const noexcept {
    return excuse == &Policy::allows_fft || excuse == &Policy::allows_winograd;
  }
};

namespace errata {

inline constexpr Erratum::Range all{};
inline constexpr const char* own_tests = "safednn's tests on H100 and H200, cuDNN 9.14 and 9.19";
inline constexpr const char* wrong = "is known to give wrong results in this cuDNN";
inline constexpr const char* overflows = "may overflow on the way to a result that the type holds";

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

/// cuBLASLt's algorithm 66 gives each split whole tiles of 64 terms, and forgets what is left.
inline bool split_drops_terms(std::int64_t terms, std::int64_t splits) {
  return splits > 1 && terms % splits != 0 && terms / splits % 64 == 0;
}

/// For a product that cuDNN hands on, with a split that nobody else can see. There is at most one
/// split for each SM.
inline bool some_split_drops_terms(std::int64_t terms, const Platform& on,
                                   std::int64_t most_splits = int_limit) {
  const auto most = std::min<std::int64_t>({on.multiprocessors, terms / 64, most_splits});
  for (std::int64_t splits = 2; splits <= most; ++splits) {
    if (split_drops_terms(terms, splits)) return true;
  }
  return false;
}

/// By cuBLASLt's trace, these products get 4 MiB for the partial sums, and each split has over
/// 1,200 terms. Algorithm 66 takes only rows of whole 16 bytes.
inline bool may_get_a_faulty_split(const InnerProductJob& job, const Platform& on) {
  if (!is_16_bit_float(job.type) || (job.over_features && job.terms % 8 != 0)) return false;
  const std::int64_t most =
      std::min<std::int64_t>({on.multiprocessors, job.terms / 512, (1 << 20) / job.results});
  return job.or_fewer_terms ? most >= 2 : some_split_drops_terms(job.terms, on, most);
}

/// These engines hand a pointwise convolution to cuBLASLt, as a whole or image by image.
inline bool hands_on_a_faulty_split(const ConvolutionJob& job, const Platform& on) {
  if (runs_on(job, Pass::backward_filter, false, {62})) {
    const std::int64_t pixels = Shape(collect(job.window, &WindowAxis::output)).element_count();
    return some_split_drops_terms(job.terms, on) || some_split_drops_terms(pixels, on);
  }
  return (runs_on(job, Pass::forward, false, {58}) || runs_on(job, Pass::forward, true, {39}) ||
          runs_on(job, Pass::backward_data, false, {63})) &&
         some_split_drops_terms(job.terms, on);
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

inline bool has_one_query(const AttentionJob& job, const Platform& /*on*/) {
  return job.queries == 1;
}

inline bool is_deterministic_backward(const AttentionJob& job, const Platform& /*on*/) {
  return job.backward && job.deterministic;
}

// clang-format off
inline constexpr std::array table{
    // Convolutions. The sources of the first four do not tell a fused graph's engines from a plain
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
    Erratum{Library::cudnn, {92301, 92500}, {86, 87},
            +[](const ConvolutionJob& job, const Platform&) {
              return job.pass == Pass::forward && job.engine == 5;
            },
            wrong, "pytorch/pytorch#189207"},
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
            "is known to give NaN for the tanh of a large sum", own_tests},

    // Matrix products.
    Erratum{Library::cublas, {120603}, {90},
            +[](const ProductJob& job, const Platform& on) {
              return job.through_cudnn ? some_split_drops_terms(job.terms, on)
                                       : job.algorithm == 66 && split_drops_terms(job.terms, job.splits);
            },
            "is known to drop the last terms of each sum",
            "facebookexperimental/triton#2767, and safednn's tests on H100 and H200"},
    Erratum{Library::cublas, {120603}, {90}, may_get_a_faulty_split,
            "may drop the last terms of each sum", own_tests},
    Erratum{Library::cublas, {0, 120804}, all,
            +[](const ProductJob& job, const Platform&) {
              return job.bias && (job.rows == 1 || job.columns == 1);
            },
            "may leave out the bias of a single row or column in cuBLAS before 12.8.4",
            "github.com/dfyz/cublaslt-bias-epilogue"},
    // Algorithm 20 does, and 21 to 24 are its kin. Only 16-bit types from Hopper on have others
    // for certain.
    Erratum{Library::cublas, all, all,
            +[](const ProductJob& job, const Platform& on) {
              return job.relu && (!is_16_bit_float(job.type) || on.architecture < 90 ||
                                  (job.algorithm >= 20 && job.algorithm <= 24));
            },
            "may turn a NaN into 0 in its ReLU", own_tests},
    Erratum{Library::cublas, all, all,
            +[](const ProductJob& job, const Platform&) { return job.tile_bytes > int_limit; },
            "may access illegal addresses where rows lie this far apart", own_tests},
    Erratum{Library::cublas, all, all,
            +[](const ProductJob& job, const Platform&) {
              if (job.type == DataType::float64) return false;
              return job.terms > longest_sum_of(job.type) ||
                     ((job.algorithm || job.through_cudnn) && job.terms / job.splits > longest_split);
            },
            "may lose terms of a sum this long", own_tests},

    // Flash attention.
    Erratum{Library::cudnn, {91000, 91002}, all,
            +[](const AttentionJob&, const Platform&) { return true; },
            wrong, "cudnn-frontend's checks for SDPA"},
    Erratum{Library::cudnn, {0, 91000}, all,
            +[](const AttentionJob& job, const Platform&) { return job.sliding_window || !job.plain; },
            wrong, "cudnn-frontend's checks for SDPA"},
    Erratum{Library::cudnn, {91400, 91401}, all,
            +[](const AttentionJob& job, const Platform&) { return job.sliding_window; },
            wrong, "cudnn-frontend's checks for SDPA"},
    Erratum{Library::cudnn, {91900, 92401}, {100, 120}, has_one_query,
            wrong, "pytorch/pytorch#193893 and #194927"},
    Erratum{Library::cudnn, {92500, 92501}, {100, 120}, has_one_query,
            wrong, "pytorch/pytorch#193893 and #194927"},
    Erratum{Library::cudnn, {0, 91801}, {120, 130},
            +[](const AttentionJob&, const Platform&) { return true; },
            "is not trusted on this GPU before cuDNN 9.18.1", "TransformerEngine, fused_attn.cpp"},
    Erratum{Library::cudnn, all, {120, 130}, is_deterministic_backward,
            "is not known to be deterministic on this GPU", "TransformerEngine, fused_attn.cpp"},
    Erratum{Library::cudnn, all, {0, 90}, is_deterministic_backward,
            "is not known to be deterministic on this GPU",
            "TransformerEngine, get_attention_backend"},
    Erratum{Library::cudnn, {0, 91801}, {100}, is_deterministic_backward,
            "is not deterministic on this GPU before cuDNN 9.18.1",
            "TransformerEngine, fused_attn.cpp"},
    Erratum{Library::cudnn, all, {100},
            +[](const AttentionJob& job, const Platform& on) {
              return is_deterministic_backward(job, on) && (job.bias || job.dropout);
            },
            "is not known to be deterministic on this GPU with a bias or dropout",
            "TransformerEngine, fused_attn.cpp"},

    // Other layers. In cuDNN 9.14, the norms' engine 6 plans for 16 bytes and runs only at 128.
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
            "may fail on a GPU with under 98 SMs", "pytorch/pytorch#59829"}};
// clang-format on

}  // namespace errata

/// The first entry that forbids `job` on this platform, under `policy`; null if there is none.
inline const Erratum* find_erratum(const Platform& on, const Job& job, const Policy& policy = {}) {
  const auto meets = [&](const Erratum& erratum) {
    return std::visit(
        [&](const auto& one) {
          const auto* const condition =
              std::get_if<bool (*)(decltype(one), const Platform&)>(&erratum.condition);
          return condition != nullptr && (*condition)(one, on);
        },
        job);
  };
  for (const Erratum& erratum : errata::table) {
    if (erratum.excuse != nullptr && (policy.*erratum.excuse)()) continue;
    if (!erratum.architectures.has(static_cast<std::size_t>(on.architecture)) &&
        !erratum.architectures.has(static_cast<std::size_t>(on.hardware)))
      continue;
    if (!meets(erratum)) continue;
    const std::size_t version = erratum.library == Library::cudnn ? on.cudnn
                                : on.cublas                       ? *on.cublas
                                                                  : installed_cublas_version();
    if (erratum.versions.has(version)) return &erratum;
  }
  return nullptr;
}

/// Throws `Unsupported` if an erratum forbids `job`.
inline void require_sound(const Platform& on, const Job& job) {
  if (const Erratum* const erratum = find_erratum(on, job))
    throw Unsupported(message("it ", erratum->fault));
}

}  // namespace safednn::detail
