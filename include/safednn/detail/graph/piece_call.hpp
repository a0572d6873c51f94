#pragma once

// A piece as a problem for the planner. It has the routes of its first operation, each followed by
// one kernel for the part of the chain that the operation cannot take in.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "safednn/detail/graph/chain.hpp"
#include "safednn/detail/graph/cutting.hpp"
#include "safednn/ops/common/cudnn_convolution.hpp"
#include "safednn/ops/common/product_routes.hpp"

namespace safednn::detail {

struct PieceCall {
  CallDefinition problem;
  std::string description;       ///< Tells any two problems apart, for the cache.
  std::vector<NodeId> operands;  ///< One for each of the problem's parameters.
};

class PieceWriter {
 public:
  /// `alignment` is that of the graph's inputs and outputs.
  [[nodiscard]] static PieceCall write(const GraphNodes& graph, const Piece& piece,
                                       std::size_t alignment) {
    PieceWriter writer(graph, piece, alignment);
    const GraphNode& first = graph[piece.front()];
    if (first.is_pointwise()) {
      writer.write_map();
    } else {
      std::visit([&](const auto& applied) { writer.write_heavy(applied); },
                 *first.as<Computation>());
    }
    return std::move(writer.call_);
  }

 private:
  PieceWriter(const GraphNodes& graph, const Piece& piece, std::size_t alignment)
      : graph_(graph),
        piece_(piece),
        result_(graph[piece.back()]),
        alignment_(alignment),
        edges_(graph[piece.front()].operands),
        call_{{"forward", result_.type, default_alignment}, {}, {}} {}

  void write_map() {
    const TensorRef y = declare(piece_.back(), Access::write);
    add_links(0);
    add_map_route(call_.problem, y, chain_.expression(), chain_.inputs());
    call_.description = "map: " + chain_.expression();
  }

  template <class Arguments, class Spec>
  void write_heavy(Applied<Arguments, Spec> head) {
    constexpr bool is_product = std::is_base_of_v<FusionArguments, Arguments>;
    std::size_t taken = 1;
    if constexpr (is_product) {
      while (taken < piece_.size() && absorb(head.arguments, channel_axis(head.arguments), taken))
        ++taken;
    }
    head.arguments.alignment = common_alignment();
    const Spec spec = head.spec();
    adopt(std::move(head.calls_of(spec)[0]), message(std::setprecision(17), spec), taken);
    if constexpr (is_product) {
      if (!chain_.empty() && size_of(result_.type) == 2) add_whole_chain_route(spec);
    }
  }

  /// Makes the call of the first operation the piece's, followed by the links from `next` on.
  void adopt(CallDefinition problem, std::string description, std::size_t next) {
    call_ = {std::move(problem), std::move(description), {}};
    for (const Parameter& parameter : call_.problem.parameters()) {
      call_.operands.push_back(parameter.access == Access::read ? *find_edge(edges_, parameter.name)
                                                                : piece_.back());
    }
    if (next == piece_.size() || result_.shape().empty()) return;

    const TensorRef y = ref_to(piece_.back());
    chain_.start_from(y);
    add_links(next);
    call_.description += ", then " + chain_.expression();
    for (RouteOption& option : call_.problem.routes()) {
      option.write = [head = std::move(option.write), y, chain = chain_](Route& route) {
        head(route);
        route.add(kernel_step("the chain", map_kernel(y, chain.expression(), chain.inputs())));
      };
    }
  }

  void add_links(std::size_t first) {
    for (std::size_t i = first; i < piece_.size(); ++i) {
      std::vector<Chain::Side> sides;
      for (const Edge& edge : graph_[piece_[i]].operands) {
        if (i > 0 && edge.node == piece_[i - 1]) {
          sides.emplace_back();
        } else if (const auto* const number = graph_[edge.node].as<Number>()) {
          sides.push_back({number->value});
        } else {
          sides.push_back(chain_.side_for(declare(edge.node, Access::read)));
        }
      }
      chain_.add(graph_[piece_[i]], sides);
    }
  }

  /// Makes the piece's node `i` a part of `activation(sums + bias + residual)`, if it can be one.
  bool absorb(FusionArguments& fusion, std::size_t axis, std::size_t i) {
    const GraphNode& node = graph_[piece_[i]];
    if (!fusion.activation.is_identity()) return false;
    if (const auto* const activation = node.as<AppliedActivation>()) {
      fusion.activation = activation->arguments.function;
      return true;
    }
    const auto* const arithmetic = node.as<AppliedArithmetic>();
    if (arithmetic == nullptr || arithmetic->arguments.kind != Operator::add) return false;
    const NodeId other = node.operands[node.operands[0].node == piece_[i - 1] ? 1 : 0].node;
    const Layout& layout = graph_[other].layout;
    if (other == piece_[i - 1] || graph_[other].as<Number>() != nullptr) return false;

    if (!fusion.bias && is_per_channel(layout, node.shape(), axis)) {
      fusion.bias = true;
      edges_.push_back({"bias", other});
    } else if (!fusion.residual && layout.shape() == node.shape()) {
      fusion.residual = true;
      fusion.residual_layout = layout;
      edges_.push_back({"residual", other});
    } else {
      return false;
    }
    return true;
  }

  static std::size_t channel_axis(const ConvolutionArguments& /*layer*/) noexcept { return 1; }
  static std::size_t channel_axis(const LinearArguments& layer) { return layer.input->rank() - 1; }

  void add_whole_chain_route(const ConvolutionSpec& spec) {
    if (spec.is_transposed()) return;
    const ConvolutionPass pass{Pass::forward,  {spec.window(), spec.groups(), spec.flips_filter()},
                               ref_named("x"), ref_named("w"),
                               ref_named("y"), epilogue_of(spec, 1)};
    add_whole_chain_route(pass.epilogue, [pass, chain = chain_] {
      const ImageFormat last(/*channels_last=*/true);
      require<Unsupported>(
          last.holds_all({pass.x, pass.w, pass.y, pass.epilogue.residual.value_or(pass.y)}),
          [] { return "it is given only aligned tensors with their channels last"; });
      return convolution_graph(pass, last, chain.sequel(1, 1));
    });
  }

  void add_whole_chain_route(const LinearSpec& spec) {
    const std::size_t rank = spec.input().rank();
    if (rank < 2) return;
    const TensorRef w = ref_named("w").as(of_rank(spec.weight(), rank));
    const MatrixProduct product{ref_named("x"), transposed(w), ref_named("y"),
                                epilogue_of(spec, rank - 1)};
    add_whole_chain_route(product.epilogue, [product, rank, chain = chain_] {
      return product_graph(product, chain.sequel(rank - 1, 2));
    });
  }

  /// cuDNN has to compile this one, and it does not always win, so it is left to the tuner.
  template <class Describe>
  void add_whole_chain_route(const Epilogue& then, const Describe& describe) {
    if (!CudnnGraph::has(then.activation)) return;
    const auto write = [describe](Route& route) {
      require<Unsupported>(route.policy().is_tuned(),
                           [] { return "only Policy().tuned() tries it"; });
      route.add(graph_step("forward, fused", describe()));
    };
    std::vector<RouteOption>& routes = call_.problem.routes();
    routes.insert(routes.begin() + 1, {"cuDNN, with the whole chain", write});
  }

  [[nodiscard]] Epilogue epilogue_of(const Fusion& fusion, std::size_t axis) const {
    Epilogue then;
    if (fusion.bias()) then.bias = ref_named("bias").as(along_axis(result_.shape(), axis));
    if (fusion.residual()) then.residual = ref_named("residual");
    then.activation = fusion.activation();
    return then;
  }

  /// A parameter of the chain's own: a later link may find the first operation's overwritten.
  TensorRef declare(NodeId id, Access access) {
    if (const auto known = declared_.find(id); known != declared_.end()) return known->second;
    const GraphNode& node = graph_[id];
    const bool may_be_result = access == Access::read && graph_[piece_.front()].is_pointwise();
    call_.operands.push_back(id);
    const TensorRef tensor = call_.problem.operand(
        {"a tensor", access, node.type, node.layout, alignment_of(id), nullptr, may_be_result});
    return declared_.emplace(id, tensor).first->second;
  }

  [[nodiscard]] TensorRef ref_at(std::size_t index) const {
    const Parameter& parameter = call_.problem.parameters()[index];
    return {1 + index, parameter.type, parameter.layout, parameter.alignment};
  }

  /// A parameter that the first operation has.
  [[nodiscard]] TensorRef ref_named(std::string_view name) const {
    const std::vector<Parameter>& all = call_.problem.parameters();
    const auto found = std::find_if(all.begin(), all.end(),
                                    [&](const Parameter& one) { return name == one.name; });
    return ref_at(static_cast<std::size_t>(found - all.begin()));
  }

  [[nodiscard]] TensorRef ref_to(NodeId id) const {
    const std::vector<NodeId>& all = call_.operands;
    return ref_at(static_cast<std::size_t>(std::find(all.begin(), all.end(), id) - all.begin()));
  }

  [[nodiscard]] std::size_t alignment_of(NodeId id) const {
    const GraphNode& owner = graph_[graph_.owner(id)];
    auto bits = static_cast<std::size_t>(default_alignment | graph_.offset_bytes(id));
    if (owner.is_output || owner.as<GraphInput>() != nullptr)
      bits |= std::max(alignment_, size_of(owner.type));
    if (const auto* const constant = owner.as<DeviceConstant>())
      bits |= reinterpret_cast<std::uintptr_t>(constant->view.data());
    return lowest_bit(bits);
  }

  /// An operation assumes one for all its tensors, but none for indices, lengths and masks.
  [[nodiscard]] std::int64_t common_alignment() const {
    std::size_t least = alignment_of(piece_.back());
    for (const Edge& edge : edges_) {
      if (is_floating_point(graph_[edge.node].type))
        least = std::min(least, alignment_of(edge.node));
    }
    return Integer(least);
  }

  const GraphNodes& graph_;
  const Piece& piece_;
  const GraphNode& result_;
  std::size_t alignment_;
  std::vector<Edge> edges_;  // Of the first operation, with what it took in.
  std::map<NodeId, TensorRef> declared_;
  Chain chain_;
  PieceCall call_;
};

}  // namespace safednn::detail
