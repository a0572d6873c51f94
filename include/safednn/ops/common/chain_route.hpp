#pragma once

// cuDNN's route for a product and the whole pointwise chain after it, in a graph.

#include <cstddef>
#include <functional>
#include <utility>

#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/detail/planner/graph_step.hpp"
#include "safednn/specs/fusion.hpp"

namespace safednn::detail {

struct ChainSequel {
  /// The chain, for a result with its channels on `axis`, and on `cudnn_axis` in cuDNN's tensor.
  /// What it returns borrows this.
  std::function<CudnnGraph::Sequel(std::size_t axis, std::size_t cudnn_axis)> on_axes;
};

/// That of a forward `call` whose result has its channels on `axis`.
inline Epilogue epilogue_of(const CallDefinition& call, const Fusion& fusion, std::size_t axis) {
  Epilogue then;
  if (fusion.bias())
    then.bias = call.tensor_named("bias").as(along_axis(call.tensor_named("y").shape(), axis));
  if (fusion.residual()) then.residual = call.tensor_named("residual");
  then.activation = fusion.activation();
  return then;
}

/// cuDNN has to compile this one, and it does not always win, so it is left to the tuner.
inline void add_whole_chain_route(CallDefinition& call, const Epilogue& then,
                                  std::function<CudnnGraph()> describe) {
  if (!CudnnGraph::has(then.activation)) return;
  const auto write = [describe = std::move(describe)](Route& route) {
    require<Unsupported>(route.policy().is_tuned(),
                         [] { return "only Policy().tuned() tries it"; });
    route.add(graph_step("forward, fused", describe()));
  };
  call.routes().insert(call.routes().begin() + 1, {"cuDNN, with the whole chain", write});
}

}  // namespace safednn::detail
