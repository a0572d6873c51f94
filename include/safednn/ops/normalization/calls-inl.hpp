#pragma once

#include <cstddef>
#include <utility>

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
}

SAFEDNN_INLINE HostResults on_host(const NormSpec& spec, const HostOperands& given) {
  const reference::NormParameters parameters{given.named("scale"), given.named("bias"),
                                             given.named("running_mean"),
                                             given.named("running_variance")};
  HostResults results = only_result(reference::forward(spec, given[0], parameters));
  if (spec.measures() && spec.has_running_statistics()) {
    const reference::NormParameters after = reference::updated(spec, given[0], parameters);
    results.insert(results.end(), {*after.running_mean, *after.running_variance});
  }
  return results;
}

SAFEDNN_INLINE std::size_t saved_bytes_for(const NormSpec& spec) {
  return NormCalls::saved_bytes(spec);
}

SAFEDNN_INLINE std::pair<AnyView, AnyView> statistics_in(const AnyView& memory,
                                                         const NormSpec& spec) {
  Arena arena(0, 0);
  const auto [mean, inverse] = take_statistics(arena, spec);
  return {ViewAccess::reinterpret(memory, mean.offset, mean.type, mean.layout),
          ViewAccess::reinterpret(memory, inverse.offset, inverse.type, inverse.layout)};
}

}  // namespace safednn::detail
