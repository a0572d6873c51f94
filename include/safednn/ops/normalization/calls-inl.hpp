#pragma once

#include <cstddef>
#include <utility>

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
