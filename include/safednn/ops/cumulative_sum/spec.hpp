#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct CumulativeSumArguments : UnaryArguments {
  std::optional<std::int64_t> axis;
  bool exclusive = false, reverse = false;

  [[nodiscard]] static const char* name() noexcept { return "cumulative_sum"; }
};

}  // namespace detail

/// A validated running sum along one axis, in any element type. Integers wrap. Unless given, the
/// output has its axes in the input's order. Made by `cumulative_sum<T>()...spec()`.
class CumulativeSumSpec : public detail::UnarySpec {
 public:
  CumulativeSumSpec(DataType type, const detail::CumulativeSumArguments& arguments)
      : UnarySpec(type, arguments, /*takes_integers=*/true),
        axis_(detail::axis_of(input().shape(), detail::given(arguments.axis, "axis"))),
        exclusive_(arguments.exclusive),
        reverse_(arguments.reverse) {
    place_output(arguments, input().dense());
  }

  [[nodiscard]] std::size_t axis() const noexcept { return axis_; }
  [[nodiscard]] bool is_exclusive() const noexcept { return exclusive_; }
  [[nodiscard]] bool is_reversed() const noexcept { return reverse_; }

  friend std::ostream& operator<<(std::ostream& out, const CumulativeSumSpec& spec) {
    return out << spec.describe(
               detail::CumulativeSumArguments::name(),
               detail::message(", axis ", spec.axis_, spec.exclusive_ ? ", exclusive" : "",
                               spec.reverse_ ? ", reverse" : ""));
  }

 private:
  std::size_t axis_;
  bool exclusive_, reverse_;
};

}  // namespace safednn
