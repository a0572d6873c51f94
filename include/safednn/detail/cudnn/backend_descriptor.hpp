#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "safednn/core/integers.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/descriptors/common.hpp"
#include "safednn/descriptors/error.hpp"
#include "safednn/detail/core/hash.hpp"

namespace safednn::detail {

using Attribute = cudnnBackendAttributeName_t;
using OwnedNode = Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

/// The tag that cuDNN wants beside each attribute, which must match the C type of its value.
template <class T>
constexpr cudnnBackendAttributeType_t attribute_type() noexcept {
  // clang-format off
  if constexpr (std::is_same_v<T, bool>) return CUDNN_TYPE_BOOLEAN;
  else if constexpr (std::is_same_v<T, char>) return CUDNN_TYPE_CHAR;
  else if constexpr (std::is_same_v<T, std::int32_t>) return CUDNN_TYPE_INT32;
  else if constexpr (std::is_same_v<T, std::int64_t>) return CUDNN_TYPE_INT64;
  else if constexpr (std::is_same_v<T, float>) return CUDNN_TYPE_FLOAT;
  else if constexpr (std::is_same_v<T, double>) return CUDNN_TYPE_DOUBLE;
  else if constexpr (std::is_same_v<T, void*>) return CUDNN_TYPE_VOID_PTR;
  else if constexpr (std::is_same_v<T, cudnnHandle_t>) return CUDNN_TYPE_HANDLE;
  else if constexpr (std::is_same_v<T, cudnnDataType_t>) return CUDNN_TYPE_DATA_TYPE;
  else if constexpr (std::is_same_v<T, cudnnFraction_t>) return CUDNN_TYPE_FRACTION;
  else if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>) return CUDNN_TYPE_CONVOLUTION_MODE;
  else if constexpr (std::is_same_v<T, cudnnPointwiseMode_t>) return CUDNN_TYPE_POINTWISE_MODE;
  else if constexpr (std::is_same_v<T, cudnnResampleMode_t>) return CUDNN_TYPE_RESAMPLE_MODE;
  else if constexpr (std::is_same_v<T, cudnnPaddingMode_t>) return CUDNN_TYPE_PADDING_MODE;
  else if constexpr (std::is_same_v<T, cudnnReduceTensorOp_t>) return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  else if constexpr (std::is_same_v<T, cudnnRngDistribution_t>) return CUDNN_TYPE_RNG_DISTRIBUTION;
  else if constexpr (std::is_same_v<T, cudnnBackendNormMode_t>) return CUDNN_TYPE_NORM_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendNormFwdPhase_t>) return CUDNN_TYPE_NORM_FWD_PHASE;
  else if constexpr (std::is_same_v<T, cudnnNanPropagation_t>) return nan_propagation_type;
  else if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>) return CUDNN_TYPE_HEUR_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendKnobType_t>) return CUDNN_TYPE_KNOB_TYPE;
  else if constexpr (std::is_same_v<T, cudnnBackendNumericalNote_t>) return CUDNN_TYPE_NUMERICAL_NOTE;
  else if constexpr (std::is_same_v<T, cudnnBackendBehaviorNote_t>) return CUDNN_TYPE_BEHAVIOR_NOTE;
  else static_assert(!std::is_same_v<T, T>, "no cuDNN attribute has this type");
  // clang-format on
}

inline OwnedNode create_node(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t raw = nullptr;
  safednn::check(cudnnBackendCreateDescriptor(type, &raw), "cudnnBackendCreateDescriptor");
  return OwnedNode(raw);
}

template <class T>
void set_attribute(cudnnBackendDescriptor_t node, Attribute name, const T* values,
                   std::size_t count, cudnnBackendAttributeType_t type = attribute_type<T>()) {
  safednn::check(
      cudnnBackendSetAttribute(node, name, type, static_cast<std::int64_t>(count), values),
      "cudnnBackendSetAttribute");
}

/// A descriptor of cuDNN's graph API: a tensor, an operation, an engine, a plan. cuDNN keeps raw
/// pointers between them, so each `BackendDescriptor` keeps alive those that it was given or came
/// from.
class BackendDescriptor {
 public:
  explicit BackendDescriptor(cudnnBackendDescriptorType_t type)
      : state_(std::make_shared<State>(
            State{{}, detail::create_node(type), Hash().add(&type, sizeof type)})) {}

  [[nodiscard]] cudnnBackendDescriptor_t get() const noexcept { return state_->raw.get(); }

  /// Of all that it and the nodes beneath it were set to, handles aside.
  [[nodiscard]] const Hash& fingerprint() const noexcept { return state_->fingerprint; }

  template <class T>
  BackendDescriptor& set(Attribute name, const T& value) {
    return set_all(name, &value, 1);
  }
  template <class T>
  BackendDescriptor& set(Attribute name, const std::vector<T>& values) {
    return set_all(name, values.data(), values.size());
  }
  BackendDescriptor& set(Attribute name, const Integers& values) {
    return set_all(name, values.data(), values.size());
  }
  BackendDescriptor& set(Attribute name, const std::string& text) {
    return set_all(name, text.c_str(), text.size());
  }
  BackendDescriptor& set(Attribute name, DataType type) { return set(name, to_cudnn(type)); }

  /// `what` names the node in an error.
  BackendDescriptor& finalize(const char* what) {
    safednn::check(cudnnBackendFinalize(get()), what);
    return *this;
  }

  template <class T>
  [[nodiscard]] T value(Attribute name) const {
    T result{};
    read(name, attribute_type<T>(), 1, &result);
    return result;
  }

  /// Up to `most` values.
  template <class T>
  [[nodiscard]] std::vector<T> values(Attribute name, std::size_t most) const {
    std::vector<T> result(most);
    result.resize(std::min(most, read(name, attribute_type<T>(), most, result.data())));
    return result;
  }

  [[nodiscard]] std::string text(Attribute name) const {
    std::string result(count(name, CUDNN_TYPE_CHAR), '\0');
    read(name, CUDNN_TYPE_CHAR, result.size(), result.data());
    return result.erase(result.find_last_not_of('\0') + 1);
  }

  [[nodiscard]] std::size_t count(Attribute name, cudnnBackendAttributeType_t type) const {
    return read(name, type, 0, nullptr);
  }

  /// Up to `most` nodes of `type`.
  [[nodiscard]] std::vector<BackendDescriptor> nodes(Attribute name,
                                                     cudnnBackendDescriptorType_t type,
                                                     std::size_t most) const {
    std::vector<BackendDescriptor> result;
    std::vector<cudnnBackendDescriptor_t> raw;
    while (result.size() < most) {
      result.emplace_back(type).state_->needs.push_back(state_);
      raw.push_back(result.back().get());
    }
    const std::size_t filled =
        most == 0 ? 0 : read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, raw.data());
    while (result.size() > filled) result.pop_back();
    return result;
  }

 private:
  struct State {
    std::vector<std::shared_ptr<const void>> needs;  // Outlives `raw`.
    OwnedNode raw;
    Hash fingerprint;
  };

  template <class T>
  BackendDescriptor& set_all(Attribute name, const T* values, std::size_t count) {
    detail::set_attribute(get(), name, values, count);
    if constexpr (!std::is_pointer_v<T>)
      state_->fingerprint.add(&name, sizeof name).add(values, count * sizeof(T));
    return *this;
  }

  BackendDescriptor& set_all(Attribute name, const BackendDescriptor* nodes, std::size_t count) {
    std::vector<cudnnBackendDescriptor_t> raw;
    for (std::size_t i = 0; i < count; ++i) {
      raw.push_back(nodes[i].get());
      state_->needs.push_back(nodes[i].state_);
      state_->fingerprint.add(&name, sizeof name).add(&nodes[i].fingerprint(), sizeof(Hash));
    }
    detail::set_attribute(get(), name, raw.data(), count, CUDNN_TYPE_BACKEND_DESCRIPTOR);
    return *this;
  }

  std::size_t read(Attribute name, cudnnBackendAttributeType_t type, std::size_t most,
                   void* into) const {
    std::int64_t filled = 0;
    safednn::check(
        cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(most), &filled, into),
        "cudnnBackendGetAttribute");
    return static_cast<std::size_t>(filled);
  }

  std::shared_ptr<State> state_;
};

}  // namespace safednn::detail
