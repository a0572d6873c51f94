#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/backend/node.hpp"
#include "safednn/cuda/tensor_ref.hpp"

namespace safednn::detail {

/// The tensors and operations of a cuDNN graph, as plain data. cuDNN hears of them only in
/// `finalize()`, so that writing down a route costs nothing until it is tried.
class GraphRecorder {
 public:
  /// A tensor of this graph.
  enum class Value : std::size_t {};

  /// A tensor that lies in memory, and the id by which cuDNN knows it.
  struct Binding {
    std::int64_t id;
    TensorRef tensor;
  };

  [[nodiscard]] Value input(const TensorRef& tensor) {
    tensors_.push_back({tensor.type, tensor.layout, tensor});
    return Value{tensors_.size() - 1};
  }

  /// Stores `value`, which would otherwise live only in registers.
  void output(Value value, const TensorRef& tensor) {
    tensors_[index(value)] = {tensor.type, tensor.layout, tensor};
  }

  [[nodiscard]] std::vector<Binding> bindings() const {
    std::vector<Binding> result;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i].memory) result.push_back({id(i), *tensors_[i].memory});
    }
    return result;
  }

  /// With no `handle`, the graph can still be planned for a profile.
  [[nodiscard]] Node finalize(cudnnHandle_t handle) const {
    std::vector<Node> tensors;
    for (std::size_t i = 0; i < tensors_.size(); ++i) tensors.push_back(tensor_node(i));
    std::vector<Node> operations;
    for (const Operation& operation : operations_) {
      Node node(operation.type);
      for (const auto& [name, value] : operation.tensors) node.set(name, tensors[index(value)]);
      operation.configure(node);
      operations.push_back(node.finalize("describing an operation"));
    }
    Node graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
    if (handle != nullptr) graph.set(graph_handle_attribute, handle);
    return graph.finalize("describing the graph");
  }

 protected:
  struct Operation {
    cudnnBackendDescriptorType_t type;
    std::vector<std::pair<Attribute, Value>> tensors;
    std::function<void(Node&)> configure;  ///< Sets its other attributes.
  };

  [[nodiscard]] const Layout& layout(Value value) const { return tensors_[index(value)].layout; }
  [[nodiscard]] DataType type(Value value) const { return tensors_[index(value)].type; }

  /// Adds `operation`, with a new tensor as its attribute `result`.
  Value record(Operation operation, Attribute result, DataType type, const Layout& layout) {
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
  };

  static std::size_t index(Value value) noexcept { return static_cast<std::size_t>(value); }
  static std::int64_t id(std::size_t index) noexcept {
    return static_cast<std::int64_t>(index) + 1;
  }

  [[nodiscard]] Node tensor_node(std::size_t i) const {
    const Tensor& tensor = tensors_[i];
    const std::size_t alignment = tensor.memory ? tensor.memory->alignment : 16;
    return Node(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id(i))
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, tensor.type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.layout.shape().extents())
        .set(CUDNN_ATTR_TENSOR_STRIDES, tensor.layout.strides())
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, static_cast<std::int64_t>(alignment))
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, !tensor.memory)
        .finalize("describing a tensor");
  }

  std::vector<Tensor> tensors_;
  std::vector<Operation> operations_;
};

}  // namespace safednn::detail
