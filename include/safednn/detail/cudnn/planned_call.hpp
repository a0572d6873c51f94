#pragma once

// A call of the descriptor API as a route makes it: described now, and given addresses later.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "safednn/descriptors/tensor_descriptor.hpp"
#include "safednn/detail/cuda/tensor_ref.hpp"

namespace safednn::detail {

struct CudnnLaunch {
  cudnnHandle_t handle;
  Addresses addresses;
  void* workspace;
  std::size_t workspace_bytes;

  /// Null for none.
  [[nodiscard]] void* of(const std::optional<TensorRef>& tensor) const {
    return tensor ? addresses.of(*tensor) : nullptr;
  }
};

struct CudnnCall {
  const char* name;
  std::function<cudnnStatus_t(const CudnnLaunch&)> enqueue;
  std::function<cudnnStatus_t(cudnnHandle_t, std::size_t*)> ask_workspace{};
};

/// A tensor with its descriptor. These calls tell what they lack only when they run, so this
/// refuses what not all of them take.
class DescribedRef {
 public:
  explicit DescribedRef(const TensorRef& tensor) : tensor_(tensor) {
    require<Unsupported>(tensor.type != DataType::bfloat16,
                         [] { return "it is not used for bfloat16"; });
    require<Unsupported>(tensor.alignment >= default_alignment,
                         [] { return "it is given only tensors that are aligned to 16 bytes"; });
    descriptor_ = std::make_shared<const AnyTensorDescriptor>(tensor.type, tensor.layout);
  }

  [[nodiscard]] cudnnTensorDescriptor_t get() const { return descriptor_->get(); }
  [[nodiscard]] void* at(const CudnnLaunch& on) const { return on.addresses.of(tensor_); }

  /// An `alpha` or a `beta` of 1 or 0.
  [[nodiscard]] const void* factor(bool one) const noexcept { return scaling(one, tensor_.type); }

 private:
  TensorRef tensor_;
  std::shared_ptr<const AnyTensorDescriptor> descriptor_;
};

inline const TensorRef& all_packed(const TensorRef& tensor) {
  require<Unsupported>(tensor.layout.is_packed(), [] { return "it needs packed tensors"; });
  return tensor;
}

/// A packed tensor as (before the axis, along it, after it, 1).
inline DescribedRef around_axis(const TensorRef& tensor, std::size_t axis) {
  Integers extents{1, 1, 1, 1};
  for (std::size_t i = 0; i < tensor.shape().rank(); ++i)
    extents[i < axis ? 0 : i == axis ? 1 : 2] *= tensor.shape()[i];
  return DescribedRef(all_packed(tensor).as(Shape(extents)));
}

}  // namespace safednn::detail
