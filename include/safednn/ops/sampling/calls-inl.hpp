#pragma once

#include <cstdint>
#include <optional>

#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/sampling.hpp"
#include "safednn/ops/sampling/kernels.hpp"
#include "safednn/ops/sampling/reference.hpp"

namespace safednn::detail {

inline void add_split_sampling(Route& route, const SamplingKernels& kernels) {
  const SamplingKernels::Scratch scratch = kernels.scratch_in(route.arena());
  const auto add = [&](const char* name, std::int64_t stage) {
    route.add(kernel_step(name, kernels.split_rows(stage, scratch)));
  };
  if (kernels.passes() > 0) add("find the largest logits", SamplingKernels::prepare);
  for (std::int64_t pass = 0; pass < kernels.passes(); ++pass) add("select by one digit", pass);
  add("choose in each part", SamplingKernels::offer);
  add("choose among the parts", SamplingKernels::choose);
}

SAFEDNN_INLINE void describe_calls(const SamplingSpec& spec, CallList& calls) {
  CallDefinition& call = calls.add(Call::forward, spec);
  const TensorRef x = call.input("logits", spec.input(), "input");
  const TensorRef ids =
      call.operand({"ids", Access::write, DataType::int32, spec.output(), 1, "output"});
  const auto generator = spec.draws() ? std::optional(declare_generator(call)) : std::nullopt;
  if (ids.shape().empty()) return add_empty_route(call, ids);

  const SamplingKernels kernels(spec, x, ids, generator);
  const auto advance = [generator,
                        draws = ids.layout.element_count() * spec.draws_per_row()](Route& route) {
    if (generator)
      route.add(
          kernel_step("move the generator on", advance_kernel(*generator, std::nullopt, draws)));
  };
  if (kernels.parts() > 1) {
    call.route("split rows", [=](Route& route) {
      add_split_sampling(route, kernels);
      advance(route);
    });
  }
  call.route("whole rows", [=](Route& route) {
    route.add(kernel_step("choose", kernels.whole_rows()));
    advance(route);
  });
}

SAFEDNN_INLINE HostResults on_host(const SamplingSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0]).as<double>());
}

}  // namespace safednn::detail
