#pragma once

// What a `Graph` holds: one node for each tensor.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/activation/spec.hpp"
#include "safednn/ops/arithmetic/spec.hpp"
#include "safednn/ops/attention/spec.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/conversion/spec.hpp"
#include "safednn/ops/convolution/spec.hpp"
#include "safednn/ops/embedding/spec.hpp"
#include "safednn/ops/linear/spec.hpp"
#include "safednn/ops/local_response/spec.hpp"
#include "safednn/ops/matmul/spec.hpp"
#include "safednn/ops/normalization/spec.hpp"
#include "safednn/ops/pooling/spec.hpp"
#include "safednn/ops/reduction/spec.hpp"
#include "safednn/ops/softmax/spec.hpp"

namespace safednn::detail {

using NodeId = std::size_t;

/// A single operation, as its builder left it. The spec is made again once its piece is known.
template <class Arguments, class Spec>
struct Applied {
  DataType type;
  Arguments arguments;
  /// Through a pointer, so that a program compiles the routes of only what it applies.
  std::vector<CallDefinition> (*calls_of)(const Spec&);

  [[nodiscard]] Spec spec() const { return {type, arguments}; }
};

using AppliedActivation = Applied<ActivationArguments, ActivationSpec>;
using AppliedArithmetic = Applied<ArithmeticArguments, ArithmeticSpec>;
using AppliedConversion = Applied<ConversionArguments, ConversionSpec>;
using AppliedConvolution = Applied<ConvolutionArguments, ConvolutionSpec>;
using AppliedLinear = Applied<LinearArguments, LinearSpec>;
using AppliedMatmul = Applied<MatmulArguments, MatmulSpec>;
using AppliedNorm = Applied<NormArguments, NormSpec>;

using Computation = std::variant<
    AppliedActivation, AppliedArithmetic, AppliedConversion, AppliedConvolution, AppliedLinear,
    AppliedMatmul, AppliedNorm, Applied<WithGenerator<AttentionArguments>, AttentionSpec>,
    Applied<EmbeddingArguments, EmbeddingSpec>, Applied<LocalResponseArguments, LocalResponseSpec>,
    Applied<PoolingArguments, PoolingSpec>, Applied<ReductionArguments, ReductionSpec>,
    Applied<SoftmaxArguments, SoftmaxSpec>>;

struct GraphInput {};

/// A constant that is not yet on the device.
struct HostConstant {
  std::function<HostTensor<double>()> values;
};

struct DeviceConstant {
  AnyView view;
};

/// A side of an operator, which goes into the kernel and is never rounded to 16 bits.
struct Number {
  double value;
};

/// Other strides over the memory of its one operand, which is no alias itself.
struct Alias {
  std::int64_t offset;  ///< In elements.
};

/// An operand of a node, by the name that the operation's call has for it.
struct Edge {
  const char* name;
  NodeId node;
};

inline std::optional<NodeId> find_edge(const std::vector<Edge>& edges, std::string_view name) {
  for (const Edge& edge : edges) {
    if (edge.name != nullptr && name == edge.name) return edge.node;
  }
  return std::nullopt;
}

struct GraphNode {
  DataType type;
  Layout layout;
  std::variant<GraphInput, HostConstant, DeviceConstant, Number, Alias, Computation> source;
  std::string name{};  ///< The user's for an input or a constant, or else the operation's.
  std::vector<Edge> operands{};
  SourceLocation where{};
  bool is_output = false;

  [[nodiscard]] const Shape& shape() const noexcept { return layout.shape(); }

  /// Null unless it is that kind of source, or of computation.
  template <class Kind>
  [[nodiscard]] const Kind* as() const noexcept {
    if constexpr (std::is_constructible_v<Computation, Kind> &&
                  !std::is_same_v<Kind, Computation>) {
      return std::get_if<Kind>(as<Computation>());
    } else {
      return std::get_if<Kind>(&source);
    }
  }

  [[nodiscard]] bool is_pointwise() const noexcept {
    return as<AppliedActivation>() != nullptr || as<AppliedArithmetic>() != nullptr ||
           as<AppliedConversion>() != nullptr;
  }
};

/// Every node comes after its operands, constants aside.
struct GraphNodes {
  std::vector<GraphNode> all;
  std::vector<NodeId> inputs, outputs;

  const GraphNode& operator[](NodeId id) const { return all[id]; }

  NodeId add(GraphNode node) {
    all.push_back(std::move(node));
    return all.size() - 1;
  }

  /// The node whose memory `id` lies in.
  [[nodiscard]] NodeId owner(NodeId id) const {
    return all[id].as<Alias>() != nullptr ? all[id].operands[0].node : id;
  }

  /// From the start of its owner's memory.
  [[nodiscard]] std::int64_t offset_bytes(NodeId id) const {
    const auto* const alias = all[id].as<Alias>();
    return alias != nullptr ? alias->offset * Integer(size_of(all[id].type)) : 0;
  }

  /// For each node, how many of those that the outputs need read it; the caller reads an output.
  /// So a node with none can be left out.
  [[nodiscard]] std::vector<std::size_t> count_readers() const {
    std::vector<std::size_t> readers(all.size());
    std::vector<NodeId> last_reader(all.size(), all.size());
    for (const NodeId id : outputs) readers[id] = 1;
    for (NodeId id = all.size(); id-- > 0;) {
      if (readers[id] == 0) continue;
      for (const Edge& edge : all[id].operands) {
        if (std::exchange(last_reader[edge.node], id) != id) ++readers[edge.node];
      }
    }
    return readers;
  }
};

/// What a node does, in a word or two.
inline std::string label_of(const GraphNode& node) {
  const auto* const activation = node.as<AppliedActivation>();
  if (activation == nullptr) return node.name;
  const std::string text = message(activation->arguments.function);
  return activation->arguments.function.parameter() == 0 ? text.substr(0, text.find('(')) : text;
}

}  // namespace safednn::detail
