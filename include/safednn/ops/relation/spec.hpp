#pragma once

#include <ostream>

#include "safednn/specs/operator.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct RelationArguments : BinaryArguments {
  Relation kind = Relation::equal;

  [[nodiscard]] const char* name() const { return relation_name(kind); }
};

}  // namespace detail

/// A validated `y = left <relation> right` in `uint8_t`, broadcast by NumPy's rule. The output
/// follows the order in memory of an operand that has its shape. Made by
/// `relation<T>(relation)...spec()`.
class RelationSpec : public detail::BinarySpec {
 public:
  RelationSpec(DataType type, const detail::RelationArguments& arguments)
      : BinarySpec(type, arguments, /*takes_integers=*/true), kind_(arguments.kind) {
    detail::require(!trains(), [] { return "a boolean has no gradient. Leave out training()."; });
    place_output(arguments, detail::layout_like(Shape(common_extents(0)), {&left(), &right()}));
  }

  [[nodiscard]] Relation kind() const noexcept { return kind_; }

  friend std::ostream& operator<<(std::ostream& out, const RelationSpec& spec) {
    return out << spec.describe(detail::relation_name(spec.kind_));
  }

 private:
  Relation kind_;
};

}  // namespace safednn
