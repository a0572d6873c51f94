#pragma once

#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct WhereArguments : BinaryArguments {
  std::optional<Layout> condition;

  [[nodiscard]] static const char* name() noexcept { return "where"; }
};

}  // namespace detail

/// A validated choice of `left` where the condition holds, and of `right` elsewhere. All three
/// broadcast by NumPy's rule. The output follows the order in memory of an operand that has its
/// shape. Made by `where<T>()...spec()`.
class WhereSpec : public detail::BinarySpec {
 public:
  WhereSpec(DataType type, const detail::WhereArguments& arguments)
      : BinarySpec(type, arguments, /*takes_integers=*/true),
        condition_(detail::given(arguments.condition, "condition")) {
    const Shape shape(detail::broadcast_extents("condition", condition_.shape(), "the sides",
                                                Shape(common_extents(0))));
    place_output(arguments, detail::layout_like(shape, {&left(), &right(), &condition_}));
  }

  [[nodiscard]] const Layout& condition() const noexcept { return condition_; }

  friend std::ostream& operator<<(std::ostream& out, const WhereSpec& spec) {
    return out << spec.describe("where") << ", condition " << spec.condition_;
  }

 private:
  Layout condition_;
};

}  // namespace safednn
