#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/graph/functions.hpp"
#include "safednn/graph/fused_graph.hpp"
#include "safednn/graph/symbol.hpp"
#include "safednn/graph/variable.hpp"
#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/definition.hpp"

namespace safednn {

namespace detail {

class ConstantCache;
struct GraphAccess;
struct HostConstant;
struct VariableGraph;

/// A constant passes through a double, and is then rounded to `type`.
template <class Stored>
void require_constant_fits(DataType type, const HostTensor<Stored>& values, std::string_view name) {
  const auto subject = [&] { return message("constant", name.empty() ? "" : " ", name, ": "); };
  double extreme = 0;
  for (const Stored value : values.values()) {
    if constexpr (std::is_same_v<Stored, std::int64_t>) {
      constexpr std::int64_t exact = std::int64_t{1} << 53;
      require(value >= -exact && value <= exact, [&] {
        return message(subject(), value, " is beyond 2^53, the limit for one on the host. ",
                       "Upload it, and give constant() the tensor.");
      });
    }
    const auto wide = element_cast<double>(value);
    if (std::abs(wide) > std::abs(extreme) && is_finite(wide)) extreme = wide;
  }
  require(can_hold(type, extreme), [&] {
    return message(subject(), "it has the value ", extreme, ", but ", type, " holds ",
                   facts_of(type).range, ". Give a type that holds it, or change the values.");
  });
}

}  // namespace detail

/// A computation on symbolic tensors, which `build()` cuts into fused pieces. Writing it
/// needs no GPU, and a mistake throws `InvalidArgument` at its line. Copies share their nodes, and
/// serve one thread at a time.
class Graph {
 public:
  using Named = std::vector<NamedSymbol>;

  /// Adds the constants, the operations and the outputs to a graph that has these inputs.
  using Description = std::function<void(Graph&, const std::vector<Symbol>&)>;

  Graph();

  /// A graph whose inputs may have variable dimensions, for `dynamic()`. It keeps `describe`, and
  /// calls it for each set of sizes; or once and at once, if none varies.
  Graph(std::vector<VariableInput> inputs, Description describe,
        SourceLocation where = SourceLocation::current());

  /// As they were declared.
  [[nodiscard]] std::vector<VariableInput> inputs() const;

  /// The graph for a size of each variable dimension.
  [[nodiscard]] Graph at(const Sizes& sizes) const;

  /// A tensor that each call brings. `name` is for messages and pictures.
  template <class T>
  [[nodiscard]] Symbol input(const Layout& layout, std::string name = "",
                             SourceLocation where = SourceLocation::current()) {
    return input(data_type_of<T>, layout, std::move(name), where);
  }

  [[nodiscard]] Symbol input(DataType type, const Layout& layout, std::string name = "",
                             SourceLocation where = SourceLocation::current());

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
                                SourceLocation where = SourceLocation::current());

  /// A tensor on the device that operations may update in place, such as running statistics or a
  /// parameter of `sgd`. It is shared, not copied. An operation sees the updates of those that were
  /// applied before it.
  [[nodiscard]] Symbol state(const AnyView& tensor, std::string name = "",
                             SourceLocation where = SourceLocation::current());

  /// State that starts with these values, such as the running statistics of a network that is
  /// trained. Each build has its own. Its `name` is unique, and is its name in a checkpoint.
  template <class Stored>
  [[nodiscard]] Symbol state(HostTensor<Stored> values, std::string name,
                             SourceLocation where = SourceLocation::current()) {
    require_new_name("state", name, where);
    return named_tensor(constant(std::move(values), std::move(name)), /*is_parameter=*/false,
                        where);
  }

  /// What a `Trainer` learns, starting from these values; to `build()` it is a constant. It is
  /// float, unless the values are double. An operation in 16 bits reads a rounded copy, but a norm
  /// does not.
  template <class Stored>
  [[nodiscard]] Symbol parameter(HostTensor<Stored> values, std::string name,
                                 SourceLocation where = SourceLocation::current()) {
    static_assert(is_floating_point(data_type_of<Stored>),
                  "safednn: a parameter has floating-point values. Use values.as<float>().");
    require_new_name("parameter", name, where);
    return named_tensor(constant<Accumulator<Stored>>(std::move(values), std::move(name)),
                        /*is_parameter=*/true, where);
  }

  /// The result of an operation, from its builder and the operands of its forward call. The
  /// builder needs no layouts, and a named operand needs no setter.
  template <class Derived, class Built>
  [[nodiscard]] Symbol apply(const detail::Builder<Derived, Built>& operation, const Symbol& x,
                             const Named& named = {},
                             SourceLocation where = SourceLocation::current()) {
    return apply(operation, std::vector{x}, named, where);
  }

  template <class Derived, class Built>
  [[nodiscard]] Symbol apply(const detail::Builder<Derived, Built>& operation, const Symbol& x,
                             const Symbol& w, const Named& named = {},
                             SourceLocation where = SourceLocation::current()) {
    return apply(operation, std::vector{x, w}, named, where);
  }

  template <class Derived, class Built>
  [[nodiscard]] Symbol apply(const detail::Builder<Derived, Built>& operation, const Symbol& q,
                             const Symbol& k, const Symbol& v, const Named& named = {},
                             SourceLocation where = SourceLocation::current()) {
    return apply(operation, std::vector{q, k, v}, named, where);
  }

  /// For any number of operands, as in `apply(sd::concat<float>().axis(1), {a, b, c, d})`.
  template <class Derived, class Built>
  [[nodiscard]] Symbol apply(const detail::Builder<Derived, Built>& operation,
                             const std::vector<Symbol>& operands, const Named& named = {},
                             SourceLocation where = SourceLocation::current()) {
    return only(apply_all(operation, operands, named, where), operation.arguments_.name(), where);
  }

  /// For an operation with several results, which come in the order of its forward call, or with
  /// none, which only updates state.
  template <class Derived, class Built>
  std::vector<Symbol> apply_all(const detail::Builder<Derived, Built>& operation,
                                const std::vector<Symbol>& operands, const Named& named = {},
                                SourceLocation where = SourceLocation::current()) {
    require_no_own(operation, where);
    return add_node(definition_of(operation), operands, named, where);
  }
  template <class Derived, class Built>
  std::vector<Symbol> apply_all(const detail::Builder<Derived, Built>& operation, const Symbol& x,
                                const Named& named = {},
                                SourceLocation where = SourceLocation::current()) {
    return apply_all(operation, std::vector{x}, named, where);
  }

  /// Has each call write `y` to a tensor of the caller's. Returns the symbol with that tensor's
  /// layout: `y` itself, unless it is a view, an input, a constant, state or an output, which is
  /// copied.
  Symbol output(const Symbol& y, SourceLocation where = SourceLocation::current());

  /// It holds for each piece, but a workspace limit for all of them and the intermediates.
  [[nodiscard]] Graph policy(const Policy& policy) const {
    return detail::changed(*this, &Graph::policy_, policy);
  }

  /// What the address of every input and output is a multiple of, in bytes: 16 by default.
  [[nodiscard]] Graph alignment(Integer bytes) const {
    return detail::changed(*this, &Graph::alignment_, detail::valid_alignment(bytes));
  }

  /// Uploads the constants that the outputs need now, so that later builds share them.
  void upload(const Context& gpu);

  /// Cuts and plans. Throws `InvalidArgument`, `Unsupported` or `OutOfMemory`.
  [[nodiscard]] FusedGraph build(const Context& gpu,
                                 SourceLocation where = SourceLocation::current()) const;

  /// Plans as `build()` would, and reports any error instead of throwing it. Uploads nothing.
  [[nodiscard]] Report check(const Context& gpu,
                             SourceLocation where = SourceLocation::current()) const;

  /// The same with no GPU. Compiles nothing and times nothing.
  [[nodiscard]] Report check(const GpuProfile& profile,
                             SourceLocation where = SourceLocation::current()) const;

  /// For Graphviz's `dot`, with a box around each piece.
  [[nodiscard]] std::string to_graphviz() const;

 private:
  friend struct detail::GraphAccess;

  [[nodiscard]] detail::GraphNodes& nodes() const;

  template <class Stored>
  Symbol host_constant(DataType type, HostTensor<Stored> values, std::string name) {
    detail::require_constant_fits(type, values, name);
    const auto kept = std::make_shared<const HostTensor<Stored>>(std::move(values));
    return add_constant(type, data_type_of<Stored>, kept->shape(), {kept, kept->values().data()},
                        std::move(name));
  }

  Symbol add_constant(DataType type, DataType stored, const Shape& shape,
                      std::shared_ptr<const void> values, std::string name);

  void require_new_name(const char* kind, const std::string& name, SourceLocation where) const;

  /// Makes a new constant a parameter, or else state.
  Symbol named_tensor(Symbol initial, bool is_parameter, SourceLocation where);

  std::vector<Symbol> add_node(std::unique_ptr<detail::Definition> definition,
                               const std::vector<Symbol>& operands, const Named& named,
                               SourceLocation where);

  /// Otherwise it takes the node back, whose updates of state would still run.
  Symbol only(const std::vector<Symbol>& results, const char* operation, SourceLocation where);

  /// A builder's policy or alignment would be ignored.
  template <class Derived, class Built>
  static void require_no_own(const detail::Builder<Derived, Built>& operation,
                             SourceLocation where) {
    require_no_own(operation.arguments_.name(), operation.policy_, operation.arguments_.alignment,
                   where);
  }
  static void require_no_own(const char* operation, const Policy& policy, std::int64_t alignment,
                             SourceLocation where);

  std::shared_ptr<detail::GraphNodes> nodes_;  // Null while it has variable dimensions.
  std::shared_ptr<const detail::VariableGraph> variable_;
  Policy policy_;
  std::size_t alignment_ = detail::default_alignment;
};

namespace detail {

/// What the library, and not its user, may do with a graph.
struct GraphAccess {
  static const GraphNodes& nodes(const Graph& graph) { return graph.nodes(); }

  static GraphNodes& nodes(const Symbol& x) { return x.nodes(); }
  static std::size_t id_in(const GraphNodes& graph, const Symbol& x) { return x.id_in(graph); }
  static Symbol beside(const Symbol& x, std::size_t id) { return {x.graph_, id}; }
  static const Policy& policy(const Graph& graph) noexcept { return graph.policy_; }
  static std::size_t alignment(const Graph& graph) noexcept { return graph.alignment_; }

  template <class Derived, class Built>
  static void require_no_own(const Builder<Derived, Built>& operation, SourceLocation where) {
    Graph::require_no_own(operation, where);
  }

  /// `values` must be packed, and fit in `type`.
  static Symbol constant(Graph& graph, DataType type, const HostConstant& values, std::string name);

  /// `x` as `type`. A view of a constant on the host stays one, and must fit.
  static Symbol converted(const Symbol& x, DataType type);

  /// Nothing unless `x` is a constant on the host, or a view of one.
  static std::optional<HostConstant> values_of(const Symbol& x);

  /// `x` as such a constant, if the host can compute it from values of up to `most` elements.
  static std::optional<Symbol> folded(const Symbol& x, std::int64_t most);

  static FusedGraph build(const Graph& written, const Context& gpu, ConstantCache& constants,
                          const DynamicHints* hints, SourceLocation where);

  /// The same for nodes that are `prepared`, which then have their tensors on the device.
  static FusedGraph build(GraphNodes& graph, const Policy& policy, std::size_t alignment,
                          const Context& gpu, ConstantCache& constants,
                          const DynamicHints* hints = nullptr);

 private:
  /// The same view of another value.
  static Symbol with_owner(const Symbol& x, std::size_t owner);
};

}  // namespace detail

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/graph/graph-inl.hpp"
#endif
