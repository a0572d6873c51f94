#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string_view>

#include "safednn/ops/rotary/rotation_spec.hpp"
#include "safednn/specs/result_spec.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {
namespace detail {

struct RotaryArguments : UnaryArguments, RotationArguments {
  std::optional<Layout> positions;

  [[nodiscard]] static const char* name() noexcept { return "rotary"; }
};

template <>
inline constexpr std::string_view tag_of<RotaryArguments> = "rotary";

}  // namespace detail

/// A validated rotary position embedding of (batch, heads, tokens, width). The output's axes are in
/// the input's order unless it is given. Made by `rotary<T>()...spec()`.
class RotarySpec : public detail::UnarySpec {
 public:
  RotarySpec(DataType type, const detail::RotaryArguments& arguments)
      : UnarySpec(type, arguments),
        rotation_(arguments, width_of(input().shape())),
        positions_(arguments.positions) {
    if (positions_) check_positions(positions_->shape());
    place_output(arguments, input().dense());
  }

  [[nodiscard]] const Rotation& rotation() const noexcept { return rotation_; }

  /// At rank 1, of each sequence's first token; at rank 2, of every token. Without them, each
  /// sequence starts at 0.
  [[nodiscard]] const std::optional<Layout>& positions() const noexcept { return positions_; }

  friend std::ostream& operator<<(std::ostream& out, const RotarySpec& spec) {
    out << spec.describe("rotary", "") << ", " << spec.rotation_;
    return spec.positions_ ? out << ", positions " << *spec.positions_ : out;
  }

 private:
  static std::int64_t width_of(const Shape& x) {
    detail::require(x.rank() == 4, [&] {
      return detail::message("input is ", x, ". Give (batch,heads,tokens,width), with permuted() ",
                             "if it lies in another order.");
    });
    return x[3];
  }

  void check_positions(const Shape& given) const {
    const Shape firsts{input().shape()[0]}, all{firsts[0], input().shape()[2]};
    detail::require(given == firsts || given == all || given == all.with(0, 1), [&] {
      return detail::message(
          "positions is ", given, ", but the input is ", input().shape(), ". Give ", firsts,
          " for each sequence's first token, or ", all,
          " for every token; its first axis may be 1. The input is (batch,heads,tokens,width), ",
          "with permuted() if it lies in another order.");
    });
  }

  Rotation rotation_;
  std::optional<Layout> positions_;
};

}  // namespace safednn
