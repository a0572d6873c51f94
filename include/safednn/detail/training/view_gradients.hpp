#pragma once

// From the gradients of a tensor's views to its own.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/shape_inference.hpp"
#include "safednn/detail/training/derived.hpp"
#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::detail {

/// `id` itself if it has that type and that layout, or else a copy that has.
inline ValueId conformed(GraphNodes& graph, ValueId id, DataType type, const Layout& layout,
                         SourceLocation where) {
  return graph[id].type == type && graph[id].layout == layout
             ? id
             : add_conversion(graph, id, type, Layout(layout), where);
}

/// `gradient`, summed over the axes along which `shape` was broadcast to it. A sum is of `type`.
inline ValueId summed_to(GraphNodes& graph, ValueId gradient, const Shape& shape, DataType type,
                         SourceLocation where) {
  const Layout all = graph[gradient].layout;
  if (all.shape() == shape) return gradient;
  if (!shape.empty() && all.element_count() == shape.element_count())
    return graph.add_alias(gradient, *reshaped(all, shape));
  const auto describe = [=, from = graph[gradient].type](std::int64_t alignment) {
    CallDefinition call({Call::backward}, from, static_cast<std::size_t>(alignment));
    const TensorRef x = call.input("x", all);
    const TensorRef y = call.operand({"y", Access::write, type, shape, x.alignment});
    call.totals = sum_into(y.as(of_rank(shape, all.rank())), x);
    add_row_reduction_route(call, *call.totals);
    return call;
  };
  const auto compute = [=](const HostOperands& given) {
    HostTensor<double> sums(shape);
    const double* term = given[0].values().data();
    for (const std::size_t at : offsets_in(shape, all.shape())) sums.values()[at] += *term++;
    return only_result(std::move(sums));
  };
  Node node = derived_node(graph[gradient].type,
                           {"sum", "the sum over a broadcast", describe, compute}, where);
  node.operands = {{"x", gradient}};
  const ValueId sum = add_result(graph, node, "y", type, shape);
  graph.add(std::move(node));
  return sum;
}

/// The gradient of a dense tensor, which lies as `whole`, from that of a `view` of all its
/// elements.
inline ValueId seen_as_whole(GraphNodes& graph, ValueId gradient, const Layout& view,
                             const Layout& whole, SourceLocation where) {
  const Integers order = whole.axis_order();
  const std::optional<Layout> in_order =
      reshaped(graph[gradient].layout.permuted(view.axis_order()), whole.permuted(order).shape());
  if (!in_order)
    return graph.add_alias(conformed(graph, gradient, graph[gradient].type, view, where), whole);

  return graph.add_alias(gradient, in_order->permuted(inverse_of(order)));
}

/// The node that puts the gradients of views, of which none is a broadcast, into zeros.
class Assembly {
 public:
  struct Part {
    ValueId gradient;
    Slice view;
    bool is_in_place = false;
  };

  /// Adds the node. It is complete after `finish`.
  Assembly(GraphNodes& graph, std::vector<Part> parts, DataType type, const Layout& whole,
           SourceLocation where)
      : parts_(std::move(parts)), node_(graph.nodes.size()) {
    Node node = derived_node(type, {}, where);
    for (const Part& part : parts_) node.operands.push_back({"a part", part.gradient});
    result_ = add_result(graph, node, "y", type, whole);
    graph.add(std::move(node));
  }

  [[nodiscard]] ValueId result() const noexcept { return result_; }

  /// If the views tile the tensor, a part that has its view's strides, and no other reader, is
  /// written into its place to begin with. So are the query, the key and the value of one
  /// projection.
  void finish(GraphNodes& graph, const std::vector<std::size_t>& reads) {
    const Value whole = graph[result_];
    const bool is_tiled = tiles(whole.layout);
    std::vector<std::pair<DataType, Layout>> given;
    std::string text = "the gradients of views";
    for (Part& part : parts_) {
      Value& value = graph.values[part.gradient];
      part.is_in_place = is_tiled && value.as<Result>() != nullptr && reads[part.gradient] == 1 &&
                         value.type == whole.type && value.layout == part.view.layout &&
                         !value.is_output;
      if (part.is_in_place) value.lies_in = Alias{result_, part.view.offset};
      given.emplace_back(value.type, value.layout);
      text += message(", ", part.view.layout, part.is_in_place ? " in place at " : " at ",
                      part.view.offset);
    }
    const auto describe = [=, parts = parts_, type = whole.type,
                           layout = whole.layout](std::int64_t alignment) {
      CallDefinition call({Call::backward}, type, static_cast<std::size_t>(alignment));
      const TensorRef y = call.result("y", layout);
      std::vector<TensorRef> sources;
      sources.reserve(given.size());
      for (const auto& [its_type, its_layout] : given)
        sources.push_back(call.operand(
            {"a part", Access::read, its_type, its_layout, static_cast<std::size_t>(alignment)}));
      call.route("elementwise", [=](Route& route) { write(route, parts, sources, y, is_tiled); });
      return call;
    };
    const auto compute = [parts = parts_, layout = whole.layout](const HostOperands& values) {
      return only_result(on_host(parts, values, layout));
    };
    Node& node = graph.nodes[node_];
    Node complete =
        derived_node(whole.type, {"the gradients of views", text, describe, compute}, node.where);
    complete.operands = std::move(node.operands);
    complete.results = std::move(node.results);
    node = std::move(complete);
  }

 private:
  [[nodiscard]] bool tiles(const Layout& whole) const {
    std::int64_t covered = 0;
    for (const Part& part : parts_) covered += part.view.layout.element_count();
    if (covered != whole.element_count()) return false;
    for (auto a = parts_.begin(); a != parts_.end(); ++a) {
      const auto meets = [&](const Part& b) {
        return overlap(a->view.layout, 1, b.view.layout, 1, b.view.offset - a->view.offset);
      };
      if (std::any_of(parts_.begin(), a, meets)) return false;
    }
    return true;
  }

  static void write(Route& route, const std::vector<Part>& parts,
                    const std::vector<TensorRef>& sources, const TensorRef& y, bool is_tiled) {
    if (y.shape().empty()) return;
    if (!is_tiled) route.add(kernel_step("clear", zero_kernel(y)));
    std::vector<KernelCall> copies;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Slice& view = parts[i].view;
      if (parts[i].is_in_place || view.layout.shape().empty()) continue;
      const TensorRef to = y.as({y.layout.span()}).narrowed(0, view.offset, 1).as(view.layout);
      if (is_tiled) {
        copies.push_back(copy_kernel(sources[i], to));
      } else {
        route.add(kernel_step("add", map_kernel(to, "x0 + x1", {sources[i], to})));
      }
    }
    for (const KernelCall& launch : in_few_launches(copies)) route.add(kernel_step("copy", launch));
  }

  static HostTensor<double> on_host(const std::vector<Part>& parts, const HostOperands& values,
                                    const Layout& whole) {
    std::vector<double> memory(static_cast<std::size_t>(whole.span())), sums;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const double* term = values[i].values().data();
      const auto start = static_cast<std::size_t>(parts[i].view.offset);
      for_each_offset(parts[i].view.layout, [&](std::size_t at) { memory[start + at] += *term++; });
    }
    for_each_offset(whole, [&](std::size_t at) { sums.push_back(memory[at]); });
    return {whole.shape(), std::move(sums)};
  }

  std::vector<Part> parts_;
  NodeId node_;
  ValueId result_;
};

}  // namespace safednn::detail
