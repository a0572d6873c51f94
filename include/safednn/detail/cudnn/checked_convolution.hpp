#pragma once

// Running one pass of a convolution's descriptor.

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>

#include "safednn/detail/cudnn/algorithms.hpp"
#include "safednn/detail/cudnn/checked_call.hpp"
#include "safednn/detail/cudnn/stand_in.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

/// Algorithm 1 of each pass is no one method: cuDNN chooses an engine for it.
template <class Id>
bool leaves_the_engine_open(Id algorithm) noexcept {
  return static_cast<int>(algorithm) == 1;
}

/// Enough both for a checked call and for a raw one.
template <class Id>
std::optional<std::size_t> workspace_with_stand_in(const Handle& handle,
                                                   const DescribedConvolution& convolution,
                                                   Id algorithm) {
  const std::optional<std::size_t> bytes = workspace_of(handle, convolution, algorithm);
  if (!bytes || !leaves_the_engine_open(algorithm)) return bytes;
  return std::max(*bytes, StandIn(handle, convolution, PassCalls<Id>::pass).workspace_bytes());
}

/// The workspace of a checked call. Throws `Unsupported` unless `algorithm` can run the problem,
/// and `policy` lets it: it may have been selected for another.
template <class Id>
std::size_t require_usable(const Handle& handle, const DescribedConvolution& convolution,
                           const Algorithm<Id>& algorithm, const Policy& policy,
                           const Blend& blend = {}) {
  constexpr Pass pass = PassCalls<Id>::pass;
  const auto select = [] { return message("Select one with ", pass_name(pass), "_algorithm()"); };
  require_some_algorithm(Platform::of_device(handle.device()), job_of(pass, convolution.spec));
  if (!algorithm.engine.empty())
    return StandIn(handle, convolution, pass, algorithm.engine).workspace_bytes(blend);

  const char* const objection = has_engine_rules(policy, pass)
                                    ? "names no engine, though the policy pins or excludes some"
                                    : objection_to(algorithm.id, convolution.spec.type(), policy);
  require<Unsupported>(objection == nullptr, [&] {
    return message("algorithm ", static_cast<int>(algorithm.id), ' ', objection,
                   ". The descriptor has ", policy, ". ", select(),
                   ", or change the builder's policy().");
  });
  const std::optional<std::size_t> bytes =
      workspace_with_stand_in(handle, convolution, algorithm.id);
  require<Unsupported>(bytes.has_value(), [&] {
    return message("algorithm ", static_cast<int>(algorithm.id), " cannot run this problem. ",
                   select(), '.');
  });
  return *bytes;
}

/// `operands` are in cuDNN's order.
template <class Id>
void checked_convolution(const char* name, const Handle& handle,
                         const DescribedConvolution& convolution, const Algorithm<Id>& algorithm,
                         const std::array<CheckedOperand, 3>& operands, const NamedValues& extras) {
  using Api = PassCalls<Id>;
  with_error_prefix(name, [&] {
    const CheckedCall call(handle, convolution.spec.type(), extras, CheckedCall::Factors::both);
    const std::size_t bytes =
        require_usable(handle, convolution, algorithm, convolution.policy, call.blend());
    const auto enqueue = [&](const CheckedCall::Launch& on) {
      if ((!algorithm.engine.empty() || leaves_the_engine_open(algorithm.id)) &&
          StandIn(handle, convolution, Api::pass, algorithm.engine)
              .enqueue(on, call.blend(), bytes))
        return;
      Api::with(convolution, [&](auto a, auto b, auto c, auto result) {
        safednn::check(
            Api::run(handle.get(), call.alpha().get(), a, on.memory[0], b, on.memory[1], c,
                     algorithm.id, on.workspace, bytes, call.beta().get(), result, on.memory[2]),
            "cuDNN");
      });
    };
    call.run(bytes, enqueue, operands[0], operands[1], operands[2]);
  });
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
