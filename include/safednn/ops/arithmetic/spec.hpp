#pragma once

#include <ostream>

#include "safednn/specs/operator.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {

namespace detail {

struct ArithmeticArguments : BinaryArguments {
  Operator kind = Operator::add;

  [[nodiscard]] const char* name() const { return operator_name(kind); }
};

}  // namespace detail

/// A validated `y = left <operator> right`, broadcast by NumPy's rule. The output follows the
/// order in memory of an operand that has its shape. Made by `arithmetic<T>(operator)...spec()`.
class ArithmeticSpec : public detail::BinarySpec {
 public:
  ArithmeticSpec(DataType type, const detail::ArithmeticArguments& arguments)
      : BinarySpec(type, arguments, detail::takes_integers(arguments.kind)), kind_(arguments.kind) {
    if (!detail::takes_floats(kind_)) detail::require_integer_type(type);
    place_output(arguments, detail::layout_like(Shape(common_extents(0)), {&left(), &right()}));
  }

  [[nodiscard]] Operator kind() const noexcept { return kind_; }

  friend std::ostream& operator<<(std::ostream& out, const ArithmeticSpec& spec) {
    return out << spec.describe(detail::operator_name(spec.kind_));
  }

 private:
  Operator kind_;
};

}  // namespace safednn
