#pragma once

// One entry of the errata, and the limits and words that entries share.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <variant>

#include "safednn/detail/cudnn/jobs.hpp"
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

}  // namespace errata

}  // namespace safednn::detail
