#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/transfer.hpp"
#include "safednn/ops/normalization.hpp"
#include "safednn/ops/normalization/calls.hpp"
#include "safednn/ops/normalization/reference.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void describe_calls(const NormSpec& spec, CallList& calls) {
  NormCalls::describe(spec, calls);
}

SAFEDNN_INLINE void bind_operands(NormArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.input}, "the input");
  if (given.named("bias") != nullptr) arguments.bias = true;
  for (const GivenOperands::One* const one : {given.named("scale"), given.named("bias")}) {
    if (one != nullptr && one->type == DataType::float32) arguments.float_parameters = true;
  }
}

inline reference::NormParameters norm_parameters(const HostOperands& given) {
  return {given.named("scale"), given.named("bias"), given.named("running_mean"),
          given.named("running_variance")};
}

SAFEDNN_INLINE HostResults on_host(const NormSpec& spec, const HostOperands& given) {
  const reference::NormParameters parameters = norm_parameters(given);
  HostResults results = only_result(reference::forward(spec, given[0], parameters));
  if (spec.measures() && spec.has_running_statistics()) {
    const reference::NormParameters after = reference::updated(spec, given[0], parameters);
    results.insert(results.end(), {*after.running_mean, *after.running_variance});
  }
  return results;
}

SAFEDNN_INLINE HostResults training_on_host(const NormSpec& spec, Call call,
                                            const HostOperands& given) {
  if (call == Call::forward_saving) {
    const auto [mean, inverse] = reference::statistics(spec, given[0], norm_parameters(given));
    HostResults results = on_host(spec, given);
    results.insert(results.begin() + 1, inverse);
    if (spec.kind() != NormKind::rms) results.insert(results.begin() + 1, mean);
    return results;
  }
  reference::NormParameters parameters{given.named("scale")};
  if (spec.has_bias()) parameters.bias.emplace(spec.parameters());
  if (spec.has_running_statistics()) {  // They count only if the norm is frozen.
    std::vector<double> means, variances;
    for (const double mean : given[1].values()) means.push_back(mean);
    for (const double inverse : given[2].values())
      variances.push_back(1 / (inverse * inverse) - spec.epsilon());
    parameters.running_mean.emplace(spec.parameters(), std::move(means));
    parameters.running_variance.emplace(spec.parameters(), std::move(variances));
  }
  auto d = reference::backward(spec, given[0], *given.named("dy"), parameters);
  HostResults gradients = only_result(std::move(d.input));
  if (spec.has_scale()) gradients.push_back(std::move(d.scale));
  if (spec.has_bias()) gradients.push_back(std::move(d.bias));
  return gradients;
}

SAFEDNN_INLINE std::pair<AnyView, AnyView> statistics_in(const SavedParts& saved,
                                                         const NormSpec& spec,
                                                         const Allocator& allocator) {
  const DataType type = accumulator_of(spec.type());
  const auto part = [&](std::size_t i) {
    return ViewAccess::reinterpret(saved.views.at(i), 0, type, spec.grouped_statistics())
        .read_only();
  };
  if (spec.kind() != NormKind::rms) return {part(0), part(1)};
  const AnyView zeros = ViewAccess::allocate(allocator, type, spec.grouped_statistics());
  fill_with_zeros(allocator.stream(), zeros);
  return {zeros.read_only(), part(0)};
}

}  // namespace safednn::detail
