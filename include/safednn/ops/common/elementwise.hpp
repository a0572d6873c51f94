#pragma once

// What the elementwise operations' calls share.

#include <cstddef>
#include <string>
#include <vector>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"

namespace safednn::detail {

/// `formula`, over `x0`, `x1`..., applied to `arguments`. They have the arithmetic's type for
/// `type`, and the result has that for `result`: a small integer does not stay promoted to `int`.
/// An integer formula also has an `Unsigned` of at least 32 bits, in which to wrap around.
inline std::string typed_formula(const char* formula, DataType type, DataType result,
                                 const std::vector<std::string>& arguments) {
  std::vector<std::string> parameters;
  for (std::size_t i = 0; i < arguments.size(); ++i)
    parameters.push_back(message(accumulator_of(type), " x", i));
  const char* const alias = is_floating_point(type) ? ""
                            : size_of(type) > 4     ? "using Unsigned = unsigned long long; "
                                                    : "using Unsigned = unsigned; ";
  return message("[](", join(parameters, ", "), ") { ", alias, "return ", accumulator_of(result),
                 '(', formula, "); }(", join(arguments, ", "), ')');
}

/// A `uint8_t` operand. It may be at any address if the others may be at any element's.
inline TensorRef declare_booleans(CallDefinition& call, const ResultSpec& spec, const char* name,
                                  Access access, const Layout& layout, const char* setter) {
  const std::size_t alignment = spec.alignment() > size_of(spec.type()) ? spec.alignment() : 1;
  return call.operand({name, access, DataType::uint8, layout, alignment, setter});
}

/// The route for the gradient of an operand that was broadcast: `formula` over the `inputs`, of
/// which the last is the output's gradient, summed over the axes that `gradient` lacks.
inline void add_broadcast_gradient_route(CallDefinition& call, const TensorRef& gradient,
                                         const char* formula,
                                         const std::vector<TensorRef>& inputs) {
  const Shape& all = inputs.back().shape();
  const TensorRef result = gradient.as(of_rank(gradient.layout, all.rank()));
  if (result.shape() == all) return add_map_route(call, result, formula, inputs);
  call.formula = {formula, inputs};
  RowReduction sum(all, result.shape());
  sum.input(message('x', inputs.size() - 1), inputs.back());  // The threads follow the first.
  for (std::size_t i = 0; i + 1 < inputs.size(); ++i) sum.input(message('x', i), inputs[i]);
  add_row_reduction_route(
      call, sum.total("all", totals::sum, formula).result(result, "all.value", call.accumulates()));
}

}  // namespace safednn::detail
