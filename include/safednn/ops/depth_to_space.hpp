#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/resampling_operation.hpp"
#include "safednn/ops/depth_to_space/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const DepthToSpaceSpec& spec, CallList& calls);

HostResults on_host(const DepthToSpaceSpec& spec, const HostOperands& given);
HostResults training_on_host(const DepthToSpaceSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned move of channels into blocks of pixels, or back.
template <class T>
class DepthToSpace : public detail::ResamplingOperation<T, DepthToSpaceSpec> {
 public:
  using Arguments = detail::DepthToSpaceArguments;
  using detail::ResamplingOperation<T, DepthToSpaceSpec>::ResamplingOperation;
};

template <class T>
class DepthToSpaceBuilder : public detail::UnaryBuilder<DepthToSpaceBuilder<T>, DepthToSpace<T>> {
 public:
  using Arguments = detail::DepthToSpaceArguments;
  using detail::UnaryBuilder<DepthToSpaceBuilder, DepthToSpace<T>>::UnaryBuilder;

  /// The side of a block of pixels.
  [[nodiscard]] DepthToSpaceBuilder block(Integer side) const {
    return this->with(&Arguments::block, +side);
  }

  /// `DepthOrder::channel_first` by default.
  [[nodiscard]] DepthToSpaceBuilder order(DepthOrder which) const {
    return this->with(&Arguments::order, which);
  }
};

/// Starts a move from (N, C * b * b, H, W) to (N, C, H * b, W * b), in any element type. It needs
/// `input()` and `block(b)`.
template <class T = void>
[[nodiscard]] DepthToSpaceBuilder<T> depth_to_space(DataType type = data_type_of<T>) {
  return DepthToSpaceBuilder<T>(type);
}

/// Starts its inverse.
template <class T = void>
[[nodiscard]] DepthToSpaceBuilder<T> space_to_depth(DataType type = data_type_of<T>) {
  return detail::builder_with<DepthToSpaceBuilder<T>>(type, &detail::DepthToSpaceArguments::inverse,
                                                      true);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/depth_to_space/calls-inl.hpp"
#endif
