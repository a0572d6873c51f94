#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "safednn/ops/common/elementwise.hpp"
#include "safednn/ops/relation.hpp"
#include "safednn/ops/relation/reference.hpp"

namespace safednn::detail {

inline std::string related(Relation kind, DataType type, const std::vector<std::string>& sides) {
  constexpr std::array formulas{"x0 == x1",
                                "x0 != x1",
                                "x0 < x1",
                                "x0 <= x1",
                                "x0 > x1",
                                "x0 >= x1",
                                "x0 != 0 && x1 != 0",
                                "x0 != 0 || x1 != 0",
                                "(x0 != 0) != (x1 != 0)"};
  return typed_formula(formulas.at(static_cast<std::size_t>(kind)), type, DataType::uint8, sides);
}

SAFEDNN_INLINE void describe_calls(const RelationSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::forward, spec);
  const std::vector inputs{call.input_or_result("left", spec.left(), "left"),
                           call.input_or_result("right", spec.right(), "right")};
  add_map_route(call, declare_booleans(call, spec, "y", Access::write, spec.output(), "output"),
                related(spec.kind(), spec.type(), {"x0", "x1"}), inputs);
}

/// It compares what a kernel would, in which the number 0.1 equals the float 0.1.
SAFEDNN_INLINE HostResults on_host(const RelationSpec& spec, const HostOperands& given) {
  const DataType type = accumulator_of(spec.type());
  return only_result(
      reference::forward(spec, converted(given[0], type), converted(given[1], type)).as<double>());
}

SAFEDNN_INLINE void describe_pointwise(const RelationSpec& spec, Pointwise& into) {
  into = {relation_name(spec.kind()),
          [kind = spec.kind(), type = spec.type()](const std::vector<std::string>& x) {
            return related(kind, type, x);
          }};
  into.number_type = spec.type();
}

}  // namespace safednn::detail
