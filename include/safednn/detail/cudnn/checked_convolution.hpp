#pragma once

// Selecting and running one pass of a convolution's descriptor.

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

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

template <class Id>
Algorithm<Id> select_algorithm(const Handle& handle, const DescribedConvolution& convolution,
                               const Policy& asked) {
  using Api = PassCalls<Id>;
  const Policy policy = strictest(convolution.policy, asked);
  const Platform on = Platform::of_device(handle.device());
  const ConvolutionJob job = job_of(Api::pass, convolution.spec);
  require_some_algorithm(on, job);
  const DeviceScope scope(handle.device());
  if (policy.is_tuned()) handle.stream().require_not_capturing("timing algorithms");
  std::vector<typename Api::Performance> results(32);  // Each algorithm, in each math type.
  int count = 0;
  safednn::check(Api::with(convolution,
                           [&](auto... descriptors) {
                             return (policy.is_tuned() ? Api::time : Api::rank)(
                                 handle.get(), descriptors..., static_cast<int>(results.size()),
                                 &count, results.data());
                           }),
                 "ranking cuDNN's algorithms");
  results.resize(static_cast<std::size_t>(count));
  std::vector<Algorithm<Id>> ranked;
  std::optional<Algorithm<Id>> faulty;  // A raw call would get no stand-in for it.
  std::string objections;
  for (const auto& result : results) {
    if (result.status != CUDNN_STATUS_SUCCESS) continue;
    if (const char* const objection = objection_to(result.algo, job.type, policy)) {
      objections += message("Algorithm ", static_cast<int>(result.algo), ' ', objection, ". ");
      continue;
    }
    // The ranking's own figure may be for another math type than the descriptor's.
    try {
      const auto bytes = workspace_with_stand_in(handle, convolution, result.algo);
      if (!bytes) continue;
      ranked.push_back({result.algo, *bytes, result.determinism == CUDNN_DETERMINISTIC});
      if (leaves_the_engine_open(result.algo) &&
          StandIn(handle, convolution, Api::pass).is_needed()) {
        faulty = ranked.back();
        ranked.pop_back();
      }
    } catch (const Unsupported& error) {
      objections += message(error.what(), ' ');
    }
  }
  if (faulty) ranked.push_back(*faulty);
  return first_admitted(ranked, policy, objections);
}

/// `operands` are in cuDNN's order.
template <class Id>
void checked_convolution(const char* call, const Handle& handle,
                         const DescribedConvolution& convolution, Id algorithm,
                         const std::array<CheckedOperand, 3>& operands,
                         const std::optional<Extra<void>>& workspace) {
  with_error_prefix(call, [&] {
    const Platform on = Platform::of_device(handle.device());
    const ConvolutionJob job = job_of(PassCalls<Id>::pass, convolution.spec);
    require_some_algorithm(on, job);
    const char* const objection = objection_to(algorithm, job.type, convolution.policy);
    require<Unsupported>(objection == nullptr, [&] {
      return message("algorithm ", static_cast<int>(algorithm), ' ', objection,
                     ". The descriptor has ", convolution.policy, ". Select an algorithm with ",
                     pass_name(job.pass), "_algorithm(), or change the builder's policy().");
    });
    // Asked again, because the algorithm may have been selected for another problem.
    const std::optional<std::size_t> bytes =
        workspace_with_stand_in(handle, convolution, algorithm);
    require<Unsupported>(bytes.has_value(), [&] {
      return message("algorithm ", static_cast<int>(algorithm), " cannot run this problem. Select ",
                     "one for it with ", pass_name(PassCalls<Id>::pass), "_algorithm().");
    });
    const DataType type = convolution.spec.type();
    checked_call(handle, type, std::make_index_sequence<3>(), operands, workspace, *bytes,
                 [&](const auto& memory, void* scratch) {
                   if (leaves_the_engine_open(algorithm) &&
                       StandIn(handle, convolution, job.pass).enqueue(memory, scratch, *bytes))
                     return;
                   PassCalls<Id>::with(convolution, [&](auto a, auto b, auto c, auto result) {
                     safednn::check(
                         PassCalls<Id>::run(handle.get(), scaling(true, type), a, memory[0], b,
                                            memory[1], c, algorithm, scratch, *bytes,
                                            scaling(false, type), result, memory[2]),
                         "cuDNN");
                   });
                 });
  });
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
