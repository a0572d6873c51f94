#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/detail/cudnn/backend_descriptor.hpp"
#include "safednn/detail/cudnn/jobs.hpp"

namespace safednn::detail {

/// The tensors and operations of a cuDNN graph, as plain data. cuDNN hears of them only in
/// `finalize()`, so that writing down a route costs nothing until it is tried.
class GraphRecorder {
 public:
  /// A tensor of this graph.
  enum class Value : std::size_t {};

  /// A tensor that lies in memory, or else a constant, and the id by which cuDNN knows it.
  struct Binding {
    std::int64_t id;
    std::optional<TensorRef> tensor;
    alignas(16) std::uint32_t constant;  // Aligned as its descriptor says.
  };

  [[nodiscard]] Value input(const TensorRef& tensor) {
    tensors_.push_back({tensor.type, tensor.layout, tensor});
    return Value{tensors_.size() - 1};
  }

  /// A float or an `int32_t`, as a tensor of `rank` with one element.
  template <class T>
  [[nodiscard]] Value constant(T value, std::size_t rank) {
    static_assert(sizeof value == sizeof(std::uint32_t));
    std::uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return constant_bits(data_type_of<T>, bits, rank);
  }

  [[nodiscard]] Value constant_bits(DataType type, std::uint32_t bits, std::size_t rank) {
    tensors_.push_back({type, Shape(Integers::filled(rank, 1)), std::nullopt, bits});
    return Value{tensors_.size() - 1};
  }

  /// Has `value` kept in `type` for all that uses it.
  Value rounded_to(DataType type, Value value) {
    tensors_[index(value)].type = type;
    return value;
  }

  /// Stores `value`, which would otherwise live only in registers.
  void output(Value value, const TensorRef& tensor) {
    tensors_[index(value)] = {tensor.type, tensor.layout, tensor};
  }

  /// What the graph is for, as the errata and the policy know it. A convolution, a pooling or a
  /// norm sets it itself.
  void set_job(const Job& job) { job_ = job; }
  [[nodiscard]] const std::optional<Job>& job() const noexcept { return job_; }
  [[nodiscard]] bool is_fusion() const noexcept { return operations_.size() > 1; }
  [[nodiscard]] bool is_misaligned() const {
    return std::any_of(tensors_.begin(), tensors_.end(), [](const Tensor& tensor) {
      return tensor.memory && tensor.memory->alignment < default_alignment;
    });
  }

  [[nodiscard]] std::vector<Binding> bindings() const {
    std::vector<Binding> result;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const Tensor& tensor = tensors_[i];
      if (!tensor.is_virtual())
        result.push_back({id(i), tensor.memory, tensor.constant.value_or(0)});
    }
    return result;
  }

  /// With no `handle`, the graph can still be planned for a profile.
  [[nodiscard]] BackendDescriptor finalize(cudnnHandle_t handle) const {
    std::vector<BackendDescriptor> tensors;
    for (std::size_t i = 0; i < tensors_.size(); ++i) tensors.push_back(tensor_node(i));
    std::vector<BackendDescriptor> operations;
    for (const Operation& operation : operations_) {
      BackendDescriptor node(operation.type);
      for (const auto& [name, value] : operation.tensors) node.set(name, tensors[index(value)]);
      operation.configure(node);
      operations.push_back(node.finalize("describing an operation"));
    }
    BackendDescriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
    if (handle != nullptr) graph.set(graph_handle_attribute, handle);
    return graph.finalize("describing the graph");
  }

 protected:
  /// In a graph, the only bytes are the results of comparisons.
  static constexpr DataType boolean = DataType::uint8;
  static cudnnDataType_t graph_type(DataType type) noexcept {
    return type == boolean ? CUDNN_DATA_BOOLEAN : to_cudnn(type);
  }

  struct Operation {
    cudnnBackendDescriptorType_t type;
    std::vector<std::pair<Attribute, Value>> tensors;
    std::function<void(BackendDescriptor&)> configure;  ///< Sets its other attributes.
  };

  [[nodiscard]] const Layout& layout(Value value) const { return tensors_[index(value)].layout; }
  [[nodiscard]] const Shape& shape(Value value) const { return layout(value).shape(); }
  [[nodiscard]] DataType type(Value value) const { return tensors_[index(value)].type; }

  /// Adds `operation`, with a new tensor as its attribute `result`.
  Value record(Operation operation, Attribute result, DataType type, Layout layout) {
    tensors_.push_back({type, layout, std::nullopt});
    const Value value{tensors_.size() - 1};
    operation.tensors.emplace_back(result, value);
    operations_.push_back(std::move(operation));
    return value;
  }

 private:
  struct Tensor {
    DataType type;
    Layout layout;
    std::optional<TensorRef> memory;
    std::optional<std::uint32_t> constant{};

    [[nodiscard]] bool is_virtual() const noexcept { return !memory && !constant; }
  };

  static std::size_t index(Value value) noexcept { return static_cast<std::size_t>(value); }
  static std::int64_t id(std::size_t index) noexcept {
    return static_cast<std::int64_t>(index) + 1;
  }

  [[nodiscard]] BackendDescriptor tensor_node(std::size_t i) const {
    const Tensor& tensor = tensors_[i];
    const std::size_t alignment = tensor.memory ? tensor.memory->alignment : 16;
    return BackendDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id(i))
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, graph_type(tensor.type))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.layout.shape().extents())
        .set(CUDNN_ATTR_TENSOR_STRIDES, tensor.layout.strides())
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, static_cast<std::int64_t>(alignment))
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, tensor.is_virtual())
        .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, tensor.constant.has_value())
        .finalize("describing a tensor");
  }

  std::vector<Tensor> tensors_;
  std::vector<Operation> operations_;
  std::optional<Job> job_;
};

}  // namespace safednn::detail
