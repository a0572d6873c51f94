#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/constants.hpp"
#include "safednn/detail/graph/graphviz.hpp"
#include "safednn/detail/graph/passes/prepare.hpp"
#include "safednn/detail/graph/schedule.hpp"
#include "safednn/detail/graph/shape_inference.hpp"
#include "safednn/graph/graph.hpp"

namespace safednn {

SAFEDNN_INLINE Graph::Graph() : nodes_(std::make_shared<detail::GraphNodes>()) {}

SAFEDNN_INLINE Symbol Graph::input(DataType type, const Layout& layout, std::string name,
                                   SourceLocation where) {
  Symbol symbol =
      Symbol(nodes_, nodes().add({type, layout, detail::GraphInput{}, std::move(name), where}));
  nodes_->inputs.push_back(symbol.id_);
  return symbol;
}

SAFEDNN_INLINE Symbol Graph::constant(const AnyView& tensor, std::string name,
                                      SourceLocation where) {
  return {nodes_,
          nodes().add({tensor.type(), tensor.layout(),
                       detail::DeviceTensor{tensor.read_only(), false}, std::move(name), where})};
}

SAFEDNN_INLINE Symbol Graph::state(const AnyView& tensor, std::string name, SourceLocation where) {
  detail::with_error_location("state", where, [&] {
    detail::require(tensor.is_writable(), [] {
      return "the tensor is read-only. Pass one that is not const, or give it to constant().";
    });
    detail::require_writable("the tensor", tensor.layout());
  });
  return {nodes_, nodes().add({tensor.type(), tensor.layout(), detail::DeviceTensor{tensor, true},
                               std::move(name), where})};
}

SAFEDNN_INLINE Symbol Graph::output(const Symbol& y, SourceLocation where) {
  detail::GraphNodes& graph = nodes();
  detail::ValueId id = detail::with_error_location("output", where, [&] { return y.id_in(graph); });
  if (graph.producer(id) == nullptr || graph[id].is_output)
    id = add_conversion(graph, id, y.type(), y.layout().dense(), where);
  graph.values[id].is_output = true;
  graph.outputs.push_back(id);
  return {nodes_, id};
}

SAFEDNN_INLINE void Graph::upload(const Context& gpu) {
  detail::GraphNodes graph = with_constants_prepared(nodes(), policy_);
  detail::with_error_prefix("graph", [&] { upload_constants(graph, gpu); });
  nodes() = std::move(graph);
}

SAFEDNN_INLINE FusedGraph Graph::build(const Context& gpu, SourceLocation where) const {
  return detail::with_error_location("graph", where, [&] {
    detail::GraphNodes graph = prepared(nodes(), policy_);
    std::vector<detail::KeptTensor> kept = upload_constants(graph, gpu);
    const detail::Schedule schedule(graph, alignment_);
    std::vector<std::pair<DataType, Layout>> outputs;
    for (const detail::ValueId id : graph.outputs)
      outputs.emplace_back(graph[id].type, graph[id].layout);
    const auto plan = [&](const detail::Request& whole) {
      return schedule.plan(*gpu.state(), whole);
    };
    return FusedGraph(std::make_shared<detail::OperationState>(
                          gpu.state(), schedule.request(policy_), plan, std::move(kept)),
                      graph.inputs.size(), std::move(outputs));
  });
}

SAFEDNN_INLINE Report Graph::check(const Context& gpu, SourceLocation where) const {
  return detail::report_of("graph", where, [&] {
    const detail::GraphNodes graph = prepared(nodes(), policy_);
    checked_tensors(graph, gpu);
    return detail::try_planning(graph, alignment_, *gpu.state(), policy_);
  });
}

SAFEDNN_INLINE Report Graph::check(const GpuProfile& profile, SourceLocation where) const {
  return detail::report_of("graph", where, [&] {
    return detail::try_planning(prepared(nodes(), policy_), alignment_, profile, policy_);
  });
}

SAFEDNN_INLINE std::string Graph::to_graphviz() const {
  return detail::to_graphviz(prepared(nodes(), policy_));
}

SAFEDNN_INLINE Symbol Graph::add_constant(DataType type, const Shape& shape,
                                          std::function<HostTensor<double>()> values,
                                          std::string name) {
  return {nodes_,
          nodes().add({type, shape, detail::HostConstant{std::move(values)}, std::move(name)})};
}

SAFEDNN_INLINE std::vector<Symbol> Graph::add_node(std::unique_ptr<detail::Definition> definition,
                                                   const std::vector<Symbol>& operands,
                                                   const Named& named, SourceLocation where) {
  return detail::with_error_location(definition->name(), where, [&] {
    std::vector<detail::Edge> edges;
    edges.reserve(operands.size() + named.size());
    for (const Symbol& operand : operands) edges.push_back({"", operand.id_in(nodes())});
    for (const NamedSymbol& one : named) edges.push_back({one.name, one.symbol.id_in(nodes())});
    std::vector<Symbol> results;
    for (const detail::ValueId id :
         detail::NodeWriter::add(nodes(), std::move(definition), std::move(edges), where))
      results.push_back({nodes_, id});
    return results;
  });
}

SAFEDNN_INLINE Symbol Graph::only(const std::vector<Symbol>& results, const char* operation,
                                  SourceLocation where) {
  if (results.size() == 1) return results[0];
  nodes().nodes.back().updates_state = false;
  return detail::with_error_location(operation, where, [&]() -> Symbol {
    throw InvalidArgument(detail::message(
        "it has ", results.size(),
        " results, but apply() gives one. Call apply_all(operation, {operands...})."));
  });
}

SAFEDNN_INLINE void Graph::require_no_own(const char* operation, const Policy& policy,
                                          std::int64_t alignment, SourceLocation where) {
  const bool aligns = alignment != detail::default_alignment;
  if (!aligns && detail::message(policy) == detail::message(Policy())) return;
  const char* const setter = aligns ? "alignment" : "policy";
  detail::with_error_location(operation, where, [&] {
    throw InvalidArgument(detail::message(
        "its builder has its own ", setter,
        ", but a graph has one for all its nodes. Give it as graph.", setter, "(...).build(gpu)."));
  });
}

}  // namespace safednn
