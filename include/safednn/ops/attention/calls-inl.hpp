#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/ops/attention.hpp"
#include "safednn/ops/attention/operands.hpp"
#include "safednn/ops/attention/reference.hpp"
#include "safednn/ops/attention/routes.hpp"
#include "safednn/ops/common/parameters.hpp"

namespace safednn::detail {

/// Declares the `Saved`, and puts its tensors into `pass`.
inline void declare_attention_memory(CallDefinition& call, Access access, const AttentionSpec& spec,
                                     AttentionPass& pass) {
  const Scores& scores = spec.scores();
  if (scores.dropout() == 0 && !scores.has_addend()) {
    pass.statistics =
        declare_statistics(call, access, "the saved statistics", spec, scores.shape().with(3, 1));
    return;
  }
  Arena trial(0, 0);
  static_cast<void>(AttentionMemory(trial, spec));
  Arena arena = declare_saved(call, access, trial.used());
  const AttentionMemory memory(arena, spec);
  pass.statistics = memory.statistics;
  pass.swamped = memory.swamped;
  pass.random = memory.random;
}

inline void describe_attention_call(CallDefinition& call, const AttentionSpec& spec) {
  const bool saving = call.variant().call != Call::forward;
  const bool backward = call.variant().call == Call::backward;
  AttentionPass pass{{},
                     spec.scores(),
                     call.operand(rows_parameter(spec, Rows::queries, "Q", spec.query(), "query")),
                     call.operand(rows_parameter(spec, Rows::keys, "K", spec.key(), "key")),
                     call.operand(rows_parameter(spec, Rows::keys, "V", spec.value(), "value")),
                     backward ? call.input("O", spec.output(), "output")
                              : call.result("O", spec.output(), "output")};
  // Scores of about 1, since a uniform softmax would hide a wrong one.
  const double gain = std::abs(spec.scores().scale()) * std::sqrt(counted(spec.query().shape()[3]));
  call.parameters()[0].largest_noise = call.parameters()[1].largest_noise =
      std::sqrt(3 / std::max(gain, 0.1));
  if (saving) declare_attention_memory(call, backward ? Access::read : Access::write, spec, pass);
  const std::optional<TensorRef> saved_random = pass.random;
  const bool draws = !backward && spec.scores().dropout() > 0;
  if (draws) pass.random = declare_generator(call);
  if (backward) {
    pass.gradients = {
        call.result_gradient("O", rows_parameter(spec, Rows::queries, "dO", spec.output_gradient(),
                                                 "output_gradient")),
        declare_gradient(call, "dQ", "Q", spec.type(), AttentionSpec::gradient_of(spec.query())),
        declare_gradient(call, "dK", "K", spec.type(), AttentionSpec::gradient_of(spec.key())),
        declare_gradient(call, "dV", "V", spec.type(), AttentionSpec::gradient_of(spec.value()))};
  }
  declare_named_operands(call, spec.scores(), pass, spec.key().shape()[0]);
  std::optional<TensorRef> of_sinks;
  if (backward && pass.scores.has_bias_gradient()) {
    const TensorRef given = declare_gradient(call, "bias_gradient", "bias", spec.type(),
                                             AttentionSpec::gradient_of(pass.bias->layout));
    pass.bias_gradient = given.as(of_rank(given.layout, 4));
  }
  if (backward && pass.sinks)
    of_sinks =
        call.operand_gradient("sinks", {"sinks_gradient", gradient_access(call.accumulates()),
                                        spec.type(), pass.sinks->layout, 1});

  if (pass.o.shape().empty()) {
    call.route(empty_route, [sums = std::array{pass.bias_gradient, of_sinks}](Route& route) {
      for (const std::optional<TensorRef>& sum : sums) {
        if (sum && !sum->shape().empty()) route.add(kernel_step("clear", zero_kernel(*sum)));
      }
    });
    return;
  }
  add_attention_routes(
      call, spec.type(), pass.scores, pass.k.shape()[3], pass.v.shape()[3],
      [=](Route& route, AttentionWriter attend) {
        attend(route, pass);
        if (of_sinks) write_sink_gradients(route, pass, *of_sinks);
        if (!draws) return;
        route.add(kernel_step("move the generator on",
                              advance_kernel(*pass.random, saved_random, pass.scores.draws())));
      });
}

SAFEDNN_INLINE void describe_calls(const AttentionSpec& spec, CallList& calls) {
  describe_attention_call(calls.add(Call::forward, spec), spec);
  if (!spec.trains()) return;
  describe_attention_call(calls.add(Call::forward_saving, spec), spec);
  describe_attention_call(calls.add(Call::backward, spec), spec);
  if (!spec.may_accumulate()) return;
  calls.add({{Call::backward, true}, spec.type(), spec.alignment()})
      .describe_through_temporaries(
          [&](CallDefinition& call) { describe_attention_call(call, spec); });
}

SAFEDNN_INLINE void bind_operands(AttentionArguments& arguments, const GivenOperands& given) {
  given.take({&arguments.query, &arguments.key, &arguments.value},
             "the query, the key and the value");
  bind_scores(arguments, given);
  const auto count = [&](const char* name, std::optional<std::int64_t>& sequences) {
    if (const auto* const offsets = given.named(name))
      sequences = offsets->layout.element_count() - 1;
  };
  count("query_offsets", arguments.packed_queries);
  count("key_offsets", arguments.packed_keys);
  if (const auto* const table = given.named("pages")) arguments.pages = table->layout;
  arguments.alibi = arguments.alibi || given.named("slopes") != nullptr;
  arguments.sinks = arguments.sinks || given.named("sinks") != nullptr;
}

SAFEDNN_INLINE HostResults on_host(const AttentionSpec& spec, const HostOperands& given) {
  return only_result(reference::forward(spec, given[0], given[1], given[2], score_operands(given)));
}

SAFEDNN_INLINE HostResults training_on_host(const AttentionSpec& spec, Call call,
                                            const HostOperands& given) {
  if (call == Call::forward_saving) return {on_host(spec, given)[0], HostTensor<double>({0})};
  auto d = reference::backward(spec, given[0], given[1], given[2], *given.named("dO"),
                               score_operands(given));
  HostResults gradients{d.query, d.key, d.value};
  if (d.bias) gradients.push_back(*d.bias);
  if (d.sinks) gradients.push_back(*d.sinks);
  return gradients;
}

}  // namespace safednn::detail
