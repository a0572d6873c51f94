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
#include "safednn/detail/graph/small_values.hpp"
#include "safednn/detail/graph/variables.hpp"
#include "safednn/graph/graph.hpp"

namespace safednn {

struct detail::VariableGraph {
  Variables variables;
  Graph::Description describe;
  SourceLocation where;
};

SAFEDNN_INLINE Graph::Graph() : nodes_(std::make_shared<detail::GraphNodes>()) {}

SAFEDNN_INLINE Graph::Graph(std::vector<VariableInput> inputs, Description describe,
                            SourceLocation where)
    : variable_(detail::with_error_location("graph", where, [&] {
        detail::require(describe != nullptr,
                        [] { return "its function is empty. Give one that adds the operations."; });
        return std::make_shared<const detail::VariableGraph>(detail::VariableGraph{
            detail::Variables(std::move(inputs)), std::move(describe), where});
      })) {
  if (variable_->variables.names().empty()) *this = at({});
}

SAFEDNN_INLINE std::vector<VariableInput> Graph::inputs() const {
  if (variable_) return variable_->variables.inputs();
  std::vector<VariableInput> all;
  for (const detail::ValueId id : nodes().inputs) {
    const detail::Value& input = nodes()[id];
    all.push_back({input.name,
                   input.type,
                   {input.shape().begin(), input.shape().end()},
                   input.layout.is_channels_last() && !input.layout.is_packed()});
  }
  return all;
}

SAFEDNN_INLINE Graph Graph::at(const Sizes& sizes) const {
  const detail::Variables none({});
  const detail::Variables& variables = variable_ ? variable_->variables : none;
  const detail::Extents extents =
      detail::with_error_prefix("graph", [&] { return variables.extents_for(sizes); });
  if (!variable_) return *this;

  Graph graph = Graph().policy(policy_).alignment(alignment_);
  const auto describe = [&] {
    std::vector<Symbol> symbols;
    for (const VariableInput& one : variables.inputs())
      symbols.push_back(graph.input(one.type, variables.layout_of(symbols.size(), extents),
                                    one.name, variable_->where));
    variable_->describe(graph, symbols);
    detail::require(graph.nodes().inputs.size() == symbols.size(), [] {
      return "graph: its function calls input(). Declare every input in the constructor's list.";
    });
  };
  sizes.empty()
      ? describe()
      : detail::with_error_prefix(("at " + variables.describe(extents)).c_str(), describe);
  return graph;
}

SAFEDNN_INLINE detail::GraphNodes& Graph::nodes() const {
  detail::require(!variable_, [&] {
    const std::vector<std::string>& names = variable_->variables.names();
    return detail::message(
        "the graph has variable dimensions: ", detail::join(names, ", "),
        ". Give it to sd::dynamic(gpu, graph), or choose their sizes with at({{\"", names[0],
        "\", 8}}).");
  });
  return *detail::alive(nodes_, "Graph");
}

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

SAFEDNN_INLINE void Graph::require_new_name(const char* kind, const std::string& name,
                                            SourceLocation where) const {
  detail::with_error_location(kind, where, [&] {
    detail::require(!name.empty(),
                    [] { return "its name is empty. Give one, by which a checkpoint knows it."; });
    detail::require(nodes().names.count(name) == 0, [&] {
      return detail::message(
          "the graph has a \"", name,
          "\" already. Give each a name of its own; to share one, use its symbol again.");
    });
  });
}

SAFEDNN_INLINE Symbol Graph::named_tensor(Symbol initial, bool is_parameter, SourceLocation where) {
  detail::Value& value = nodes().values[initial.id_];
  value.where = where;
  value.is_parameter = is_parameter;
  if (!is_parameter) value.source = detail::NewState{*value.as<detail::HostConstant>()};
  nodes().names.emplace(value.name, initial.id_);
  return initial;
}

SAFEDNN_INLINE Symbol Graph::output(const Symbol& y, SourceLocation where) {
  detail::GraphNodes& graph = nodes();
  const detail::ValueId id =
      detail::with_error_location("output", where, [&] { return y.id_in(graph); });
  return {nodes_, add_output(graph, id, where)};
}

SAFEDNN_INLINE void Graph::upload(const Context& gpu) {
  detail::require(nodes().names.empty(), [&] {
    return detail::message("graph: upload() is for constants, but \"", nodes().names.begin()->first,
                           "\" is a parameter or state from the host. Leave it out: "
                           "trainer.evaluation(graph) shares those.");
  });
  detail::ConstantCache constants;
  detail::GraphNodes graph = with_constants_prepared(nodes(), policy_, constants);
  detail::with_error_prefix("graph", [&] { upload_constants(graph, gpu, constants); });
  nodes() = std::move(graph);
}

SAFEDNN_INLINE FusedGraph Graph::build(const Context& gpu, SourceLocation where) const {
  detail::ConstantCache constants;
  return detail::GraphAccess::build(*this, gpu, constants, nullptr, where);
}

SAFEDNN_INLINE Report Graph::check(const Context& gpu, SourceLocation where) const {
  return detail::report_of("graph", where, [&] {
    const detail::GraphNodes graph = prepared(nodes(), policy_, alignment_);
    checked_tensors(graph, gpu);
    return detail::try_planning(graph, alignment_, *gpu.state(), policy_);
  });
}

SAFEDNN_INLINE Report Graph::check(const GpuProfile& profile, SourceLocation where) const {
  return detail::report_of("graph", where, [&] {
    return detail::try_planning(prepared(nodes(), policy_, alignment_), alignment_, profile,
                                policy_);
  });
}

SAFEDNN_INLINE std::string Graph::to_graphviz() const {
  return detail::to_graphviz(prepared(nodes(), policy_, alignment_));
}

SAFEDNN_INLINE Symbol Graph::add_constant(DataType type, DataType stored, const Shape& shape,
                                          std::shared_ptr<const void> values, std::string name) {
  return detail::GraphAccess::constant(
      *this, type, detail::HostConstant::stored(stored, shape, std::move(values)), std::move(name));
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

namespace detail {

SAFEDNN_INLINE Symbol GraphAccess::constant(Graph& graph, DataType type, const HostConstant& values,
                                            std::string name) {
  return {graph.nodes_, graph.nodes().add({type, values.view, values, std::move(name)})};
}

SAFEDNN_INLINE Symbol GraphAccess::converted(const Symbol& x, DataType type) {
  GraphNodes& graph = x.nodes();
  if (x.type() == type || !host_constant_of(graph, x.id_)) return x.to(type);
  Value owner = graph[graph.owner(x.id_)];
  owner.type = type;
  return with_owner(x, graph.add(std::move(owner)));
}

SAFEDNN_INLINE std::optional<HostConstant> GraphAccess::values_of(const Symbol& x) {
  return host_constant_of(x.nodes(), x.id_);
}

SAFEDNN_INLINE std::optional<Symbol> GraphAccess::folded(const Symbol& x, std::int64_t most) {
  GraphNodes& graph = x.nodes();
  const std::optional<HostTensor<double>> values = SmallValues(graph, most).of(graph.owner(x.id_));
  if (!values) return std::nullopt;
  const Layout layout = graph[graph.owner(x.id_)].layout;
  return with_owner(x, graph.add({x.type(), layout, HostConstant::of(*values, x.type(), layout)}));
}

SAFEDNN_INLINE Symbol GraphAccess::with_owner(const Symbol& x, std::size_t owner) {
  GraphNodes& graph = x.nodes();
  const auto* const alias = graph[x.id_].as<Alias>();
  return {x.graph_, alias != nullptr ? graph.add_alias(owner, x.layout(), alias->offset) : owner};
}

SAFEDNN_INLINE FusedGraph GraphAccess::build(const Graph& written, const Context& gpu,
                                             ConstantCache& constants, const DynamicHints* hints,
                                             SourceLocation where) {
  return with_error_location("graph", where, [&] {
    GraphNodes graph = prepared(written.nodes(), written.policy_, written.alignment_, constants);
    return build(graph, written.policy_, written.alignment_, gpu, constants, hints);
  });
}

SAFEDNN_INLINE FusedGraph GraphAccess::build(GraphNodes& graph, const Policy& policy,
                                             std::size_t alignment, const Context& gpu,
                                             ConstantCache& constants, const DynamicHints* hints) {
  std::vector<KeptTensor> kept = upload_constants(graph, gpu, constants);
  const Schedule schedule(graph, alignment);
  std::vector<std::pair<DataType, Layout>> outputs;
  for (const ValueId id : graph.outputs) outputs.emplace_back(graph[id].type, graph[id].layout);
  const auto plan = [&](const Request& whole) { return schedule.plan(*gpu.state(), whole); };
  return {std::make_shared<OperationState>(gpu.state(), schedule.request(policy, hints), plan,
                                           std::move(kept)),
          graph.inputs.size(), std::move(outputs)};
}

}  // namespace detail
}  // namespace safednn
