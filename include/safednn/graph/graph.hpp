#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/detail/graph/constants.hpp"
#include "safednn/detail/graph/graphviz.hpp"
#include "safednn/graph/fused_graph.hpp"
#include "safednn/graph/symbol.hpp"

namespace safednn {

namespace detail {
struct GraphAccess;
}

/// A forward computation on symbolic tensors, which `build()` cuts into fused pieces. Writing it
/// needs no GPU, and a mistake throws `InvalidArgument` at its line. Copies share their nodes, and
/// serve one thread at a time.
class Graph {
 public:
  using Named = std::vector<NamedSymbol>;

  /// A tensor that each call brings. `name` is for messages and pictures.
  template <class T>
  [[nodiscard]] Symbol input(const Layout& layout, std::string name = "",
                             SourceLocation where = SourceLocation::current()) {
    return input(data_type_of<T>, layout, std::move(name), where);
  }

  [[nodiscard]] Symbol input(DataType type, const Layout& layout, std::string name = "",
                             SourceLocation where = SourceLocation::current()) {
    require_room(where);
    Symbol symbol = add({type, layout, detail::GraphInput{}, std::move(name), {}, where});
    nodes_->inputs.push_back(symbol.id_);
    return symbol;
  }

  /// Values that `build()` uploads, as `T` if that is given. Since the graph owns them, it can fold
  /// a batch norm into them and choose a filter's layout.
  template <class T = void, class Stored>
  [[nodiscard]] Symbol constant(HostTensor<Stored> values, std::string name = "") {
    using Element = std::conditional_t<std::is_void_v<T>, Stored, T>;
    static_assert(
        std::is_same_v<Element, Stored> || is_floating_point(data_type_of<Element>),
        "safednn: constant<T>() converts only to floating-point types. Use values.as<T>().");
    return host_constant(data_type_of<Element>, std::move(values), std::move(name));
  }

  /// The same for a floating-point `type` that is chosen at run time.
  template <class Stored>
  [[nodiscard]] Symbol constant(DataType type, HostTensor<Stored> values, std::string name = "") {
    detail::require(is_floating_point(type), [&] {
      return detail::message("constant: it converts only to floating-point types, not to ", type,
                             ". Leave the type out, and give values.as<", type, ">().");
    });
    return host_constant(type, std::move(values), std::move(name));
  }

  /// A tensor that is already on the device. It is shared, not copied, so each call reads what it
  /// holds then.
  [[nodiscard]] Symbol constant(const AnyView& tensor, std::string name = "",
                                SourceLocation where = SourceLocation::current()) {
    return add({tensor.type(),
                tensor.layout(),
                detail::DeviceConstant{tensor.read_only()},
                std::move(name),
                {},
                where});
  }

  /// The result of an operation, from its builder and the operands of its forward call. The
  /// builder needs no layouts, and a named operand needs no setter.
  template <class Derived, class Built>
  [[nodiscard]] Symbol apply(const detail::Builder<Derived, Built>& operation, const Symbol& x,
                             const Named& named = {},
                             SourceLocation where = SourceLocation::current()) {
    return add(operation, {&x}, named, where);
  }

  template <class Derived, class Built>
  [[nodiscard]] Symbol apply(const detail::Builder<Derived, Built>& operation, const Symbol& x,
                             const Symbol& w, const Named& named = {},
                             SourceLocation where = SourceLocation::current()) {
    return add(operation, {&x, &w}, named, where);
  }

  template <class Derived, class Built>
  [[nodiscard]] Symbol apply(const detail::Builder<Derived, Built>& operation, const Symbol& q,
                             const Symbol& k, const Symbol& v, const Named& named = {},
                             SourceLocation where = SourceLocation::current()) {
    return add(operation, {&q, &k, &v}, named, where);
  }

  /// Has each call write `y` to a tensor of the caller's. Returns the symbol with that tensor's
  /// layout: `y` itself, unless it is a view, an input, a constant or an output, which is copied.
  Symbol output(const Symbol& y, SourceLocation where = SourceLocation::current()) {
    require_room(where);
    detail::GraphNodes& graph = nodes();
    detail::NodeId id =
        detail::with_error_location("output", where, [&] { return y.id_in(graph); });
    if (graph[id].as<detail::Computation>() == nullptr || graph[id].is_output)
      id = add_conversion(graph, id, y.type(), y.layout().dense(), where);
    graph.all[id].is_output = true;
    graph.outputs.push_back(id);
    return {nodes_, id};
  }

  /// It holds for each piece, but a workspace limit for all of them and the intermediates.
  [[nodiscard]] Graph policy(const Policy& policy) const {
    return detail::changed(*this, &Graph::policy_, policy);
  }

  /// What the address of every input and output is a multiple of, in bytes: 16 unless told.
  [[nodiscard]] Graph alignment(Integer bytes) const {
    return detail::changed(*this, &Graph::alignment_, detail::valid_alignment(bytes));
  }

  /// Uploads the constants that the outputs need now, so that later builds share them.
  void upload(const Context& gpu) {
    detail::GraphNodes graph = prepared(nodes());
    detail::with_error_prefix("graph", [&] { upload_constants(graph, gpu); });
    nodes() = std::move(graph);
  }

  /// Cuts and plans. Throws `InvalidArgument`, `Unsupported` or `OutOfMemory`.
  [[nodiscard]] FusedGraph build(const Context& gpu,
                                 SourceLocation where = SourceLocation::current()) const {
    return detail::with_error_location("graph", where, [&] {
      detail::GraphNodes graph = prepared(nodes());
      std::vector<AnyView> constants = upload_constants(graph, gpu);
      return FusedGraph(gpu, graph, detail::Schedule(graph, alignment_), policy_,
                        std::move(constants));
    });
  }

  /// Plans as `build()` would, and reports any error instead of throwing it. Uploads nothing.
  [[nodiscard]] Report check(const Context& gpu,
                             SourceLocation where = SourceLocation::current()) const {
    return report(where, [&](const detail::Schedule& schedule) {
      return schedule.plan(*gpu.state(), schedule.request(policy_));
    });
  }

  /// The same with no GPU. Compiles nothing and times nothing.
  [[nodiscard]] Report check(const GpuProfile& profile,
                             SourceLocation where = SourceLocation::current()) const {
    return report(where, [&](const detail::Schedule& schedule) {
      return schedule.plan(profile, schedule.request(policy_));
    });
  }

  /// For Graphviz's `dot`, with a box around each piece.
  [[nodiscard]] std::string to_graphviz() const { return detail::to_graphviz(prepared(nodes())); }

 private:
  friend struct detail::GraphAccess;

  [[nodiscard]] detail::GraphNodes& nodes() const { return *detail::alive(nodes_, "Graph"); }

  Symbol add(detail::GraphNode node) { return {nodes_, nodes().add(std::move(node))}; }

  template <class Stored>
  Symbol host_constant(DataType type, HostTensor<Stored> values, std::string name) {
    detail::require_constant_fits(type, values, name);
    const auto kept = std::make_shared<const HostTensor<Stored>>(std::move(values));
    return add({type, kept->shape(),
                detail::HostConstant{[kept] { return kept->template as<double>(); }},
                std::move(name)});
  }

  template <class Derived, class Built>
  Symbol add(const detail::Builder<Derived, Built>& operation,
             std::initializer_list<const Symbol*> operands, const Named& named,
             SourceLocation where) {
    using Applied = detail::Applied<typename Built::Arguments, typename Built::Spec>;
    static_assert(std::is_constructible_v<detail::Computation, Applied>,
                  "safednn: a Graph takes no operation that has state or is only for training. "
                  "Write an attention layer as linear() and attention().");
    const Applied applied{operation.type_, operation.arguments_, Built::calls_of};
    return {nodes_, detail::with_error_location(applied.arguments.name(), where, [&] {
              require_no_own(operation.policy_, applied.arguments.alignment);
              return add_computation(nodes(), applied, edges(operands, named), where);
            })};
  }

  static void require_no_own(const Policy& policy, std::int64_t alignment) {
    const bool aligns = alignment != detail::default_alignment;
    detail::require(!aligns && detail::message(policy) == detail::message(Policy()), [&] {
      const char* const setter = aligns ? "alignment" : "policy";
      return detail::message("its builder has its own ", setter,
                             ", but a graph has one for all its ", "nodes. Give it as graph.",
                             setter, "(...).build(gpu).");
    });
  }

  [[nodiscard]] std::vector<detail::Edge> edges(std::initializer_list<const Symbol*> operands,
                                                const Named& named) const {
    std::vector<detail::Edge> all;
    for (const Symbol* operand : operands) all.push_back({nullptr, operand->id_in(nodes())});
    for (const NamedSymbol& one : named) all.push_back({one.name, one.symbol.id_in(nodes())});
    return all;
  }

  void require_room(SourceLocation where) const {
    detail::with_error_location("graph", where, [&] {
      detail::require(nodes().inputs.size() + nodes().outputs.size() < detail::most_operands, [] {
        return detail::message("it has more than ", detail::most_operands,
                               " inputs and outputs. Give the tensors that are the same in every "
                               "call, such as weights, with constant().");
      });
    });
  }

  [[nodiscard]] Report report(
      SourceLocation where,
      detail::FunctionRef<detail::Plans(const detail::Schedule&)> plan) const {
    return detail::report_of("graph", where, [&] {
      const detail::GraphNodes graph = prepared(nodes());
      return plan(detail::Schedule(graph, alignment_));
    });
  }

  std::shared_ptr<detail::GraphNodes> nodes_ = std::make_shared<detail::GraphNodes>();
  Policy policy_;
  std::size_t alignment_ = detail::default_alignment;
};

/// What the library, and not its user, may do with a graph.
struct detail::GraphAccess {
  static const GraphNodes& nodes(const Graph& graph) { return graph.nodes(); }
};

}  // namespace safednn
