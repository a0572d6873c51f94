#pragma once

#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/conversion.hpp"
#include "safednn/ops/conversion/reference.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const ConversionSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add({{Call::forward}, spec.input_type(), spec.alignment()});
  const TensorRef x = call.input("x", spec.input(), "input");
  const TensorRef y = call.operand(
      {"y", Access::write, spec.output_type(), spec.output(), spec.alignment(), "output"});
  add_map_route(call, y, "x0", {x});
}

SAFEDNN_INLINE void bind_operands(ConversionArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
}

SAFEDNN_INLINE HostResults on_host(const ConversionSpec& spec, const HostOperands& given) {
  const DataType type = spec.output_type();
  return only_result(type == spec.input_type() ? given[0] : converted(given[0], type));
}

SAFEDNN_INLINE void describe_pointwise(const ConversionSpec& spec, Pointwise& into) {
  into = {"conversion",
          [from = spec.input_type(), to = spec.output_type()](const std::vector<std::string>& x) {
            return from == to ? x[0] : message("widen(narrow<", to, ">(", x[0], "))");
          }};
}

}  // namespace safednn::detail
