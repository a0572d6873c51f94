#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

inline const char* softmax_name(bool log) noexcept { return log ? "log_softmax" : "softmax"; }

struct SoftmaxArguments : UnaryArguments {
  bool log = false;
  std::int64_t axis = -1;

  [[nodiscard]] const char* name() const noexcept { return softmax_name(log); }
};

}  // namespace detail

/// A validated softmax along one axis, or its logarithm. Made by `softmax<T>()...spec()` or
/// `log_softmax<T>()...spec()`.
class SoftmaxSpec : public detail::UnarySpec {
 public:
  SoftmaxSpec(DataType type, const detail::SoftmaxArguments& arguments)
      : UnarySpec(type, arguments),
        log_(arguments.log),
        axis_(detail::axis_of(input().shape(), arguments.axis)) {
    place_output(arguments, input().dense());
  }

  [[nodiscard]] bool is_log() const noexcept { return log_; }
  [[nodiscard]] std::size_t axis() const noexcept { return axis_; }

  /// The input's shape, with 1 on the axis.
  [[nodiscard]] Shape rows() const { return input().shape().with(axis_, 1); }

  friend std::ostream& operator<<(std::ostream& out, const SoftmaxSpec& spec) {
    return out << spec.describe(detail::softmax_name(spec.log_),
                                detail::message(", axis ", spec.axis_));
  }

 private:
  bool log_;
  std::size_t axis_;
};

}  // namespace safednn
