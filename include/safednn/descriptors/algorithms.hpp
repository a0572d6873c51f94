#pragma once

#include <cstddef>
#include <string>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/handle.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {

/// One of cuDNN's algorithms for a pass, and the workspace that it needs for one problem.
template <class Id>
struct Algorithm {
  Id id;
  std::size_t workspace_bytes;
  bool deterministic;

  /// Empty unless the policy pins or excludes engines. Then it is the one that a checked call runs
  /// in place of `id`. A raw call cannot be told an engine.
  std::string engine{};
};

using ForwardAlgorithm = Algorithm<cudnnConvolutionFwdAlgo_t>;
using BackwardDataAlgorithm = Algorithm<cudnnConvolutionBwdDataAlgo_t>;
using BackwardFilterAlgorithm = Algorithm<cudnnConvolutionBwdFilterAlgo_t>;

}  // namespace safednn
SAFEDNN_END_DEPRECATED_CALLS
