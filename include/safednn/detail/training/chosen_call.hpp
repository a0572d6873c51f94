#pragma once

// Any call of an operation as a node, where a graph otherwise has only the first.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <gsl/span>
#include <iomanip>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/training/derived.hpp"
#include "safednn/ops/common/elementwise.hpp"

namespace safednn::detail {

/// The last operand of a node whose call accumulates: what its result starts as.
inline constexpr const char* earlier_gradient = "the gradient so far";

/// Null if there is none.
inline const CallDefinition* find_call(const std::vector<CallDefinition>& calls,
                                       const CallVariant& variant) {
  const auto found = std::find_if(calls.begin(), calls.end(), [&](const CallDefinition& one) {
    return one.variant() == variant;
  });
  return found != calls.end() ? &*found : nullptr;
}

/// Each node is planned on its own, and so all take the family of the last route, which always
/// works.
inline void keep_one_family(CallDefinition& call) {
  std::vector<RouteOption>& routes = call.routes();
  if (routes.back().family == nullptr) return;
  const auto is_other = [family =
                             std::string_view(routes.back().family)](const RouteOption& route) {
    return route.family != nullptr && route.family != family;
  };
  routes.erase(std::remove_if(routes.begin(), routes.end(), is_other), routes.end());
}

/// Gives an accumulating call the `earlier_gradient`, which has no gaps. The graph as a rule puts
/// the result into that memory, and nothing is then copied.
inline void start_from_earlier(CallDefinition& call) {
  std::size_t index = 0;
  while (call.parameters()[index].role != Role::operand_gradient) ++index;
  const TensorRef sum = call.tensor_at(index);
  const TensorRef earlier = call.operand({earlier_gradient, Access::read, sum.type, sum.layout,
                                          sum.alignment, nullptr, /*may_be_output=*/true});
  const SharedStep copy = Step::make<HostStep>(
      "start from the gradient so far", "in place, or a copy", [=](const Launch& on) {
        void *const to = on.addresses.of(sum), *const from = on.addresses.of(earlier);
        if (to == from) return;
        safednn::check(cudaMemcpyAsync(to, from, span_bytes(sum.type, sum.layout),
                                       cudaMemcpyDeviceToDevice, on.stream),
                       "copying a gradient");
      });
  call.begin_routes_with([copy](Route& route) { route.add(copy); });
}

/// `operation` is planned for training, and `call` is one of its calls.
inline DerivedParts parts_of_call(const std::shared_ptr<const Definition>& operation,
                                  const CallDefinition& call, const std::string& label) {
  const CallVariant variant = call.variant();
  const auto describe = [=](std::int64_t alignment) {
    const std::unique_ptr<Definition> aligned = operation->clone();
    aligned->set_alignment(alignment);
    CallDefinition chosen = *find_call(all_calls_of(*aligned), variant);
    keep_one_family(chosen);
    if (chosen.accumulates()) start_from_earlier(chosen);
    return chosen;
  };
  const auto compute = [=](const HostOperands& given) {
    if (!variant.adds_to_first) return operation->compute_training(variant.call, given);
    HostResults results = operation->compute_training(variant.call, given.without_last());
    const gsl::span<const double> earlier = given[given.size() - 1].values();
    for (std::size_t k = 0; k < earlier.size(); ++k) results[0].values()[k] += earlier[k];
    return results;
  };
  return {variant.call == Call::forward_saving ? label : message(label, ' ', call.name()),
          message(std::setprecision(17), *operation),
          describe,
          compute,
          std::nullopt,
          operation};
}

/// For each parameter of a call with a formula, its number in that, if the formula reads it.
inline std::vector<std::optional<std::size_t>> places_in_formula(const CallDefinition& call) {
  std::vector<std::optional<std::size_t>> places(call.parameters().size());
  for (std::size_t i = 0; i < call.formula->inputs.size(); ++i) {
    if (call.formula->expression.find(message('x', i)) != std::string::npos)
      places[call.formula->inputs[i].buffer - 1] = i;
  }
  return places;
}

/// The same for such a call as a link of a chain. Its operands are only those that the formula
/// reads.
inline DerivedParts pointwise_parts_of_call(const std::shared_ptr<const Definition>& operation,
                                            const CallDefinition& call, const std::string& label) {
  DerivedParts parts = parts_of_call(operation, call, label);
  const auto places = places_in_formula(call);
  const auto formula = [places, of_call = *call.formula,
                        type = operation->type()](const std::vector<std::string>& x) {
    std::vector<std::string> all(of_call.inputs.size(), "0");
    auto next = x.begin();
    for (const std::optional<std::size_t>& place : places) {
      if (place) all[*place] = *next++;
    }
    return typed_formula(of_call.expression.c_str(), type, type, all);
  };
  parts.pointwise = {parts.name, formula};
  parts.compute = [places, parameters = call.parameters(),
                   whole = std::move(parts.compute)](const HostOperands& given) {
    std::deque<HostTensor<double>> unread;
    HostOperands all;
    std::size_t next = 0;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (parameters[i].access != Access::read) continue;
      all.add(parameters[i].name,
              places[i] ? given[next++] : unread.emplace_back(parameters[i].layout.shape()));
    }
    return whole(all);
  };
  return parts;
}

}  // namespace safednn::detail
