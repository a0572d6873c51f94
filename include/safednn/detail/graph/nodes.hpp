#pragma once

// What a `Graph` holds: values, which are its tensors, and nodes, which compute them.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "safednn/core/overlap.hpp"
#include "safednn/detail/graph/host_constant.hpp"
#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/ops/common/definition.hpp"

namespace safednn::detail {

using ValueId = std::size_t;
using NodeId = std::size_t;

// Where a value comes from.

struct GraphInput {};

/// A constant, or else state, which nodes may update in place.
struct DeviceTensor {
  AnyView view;
  bool is_state;
  bool is_held = false;  ///< It was a `Held`.
};

/// State that is not on the device yet. Without `initial` values it starts as zeros.
struct NewState {
  std::optional<HostConstant> initial;
};

/// Weights or a generator that its one reader holds, and has not yet put on the device.
struct Held {
  bool is_state;
};

/// A side of an operator, which goes into the kernel and is never rounded to 16 bits.
struct Number {
  double value;
};

/// Other strides over the memory of a value that is no alias itself.
struct Alias {
  ValueId of;
  std::int64_t offset;  ///< In elements.
};

struct Result {
  NodeId node;
};

struct Value {
  DataType type;
  Layout layout;
  std::variant<GraphInput, HostConstant, DeviceTensor, NewState, Held, Number, Alias, Result>
      source;
  std::string name{};  ///< The user's, if it has one.
  SourceLocation where{};
  bool is_output = false;
  bool keeps_layout = false;       ///< The user has asked for it.
  std::optional<Alias> lies_in{};  ///< For a result that is written into a part of another value.
  bool is_parameter = false;
  bool is_detached = false;          ///< For an alias, through which no gradient passes.
  std::optional<ValueId> rounded{};  ///< A parameter's latest copy in 16 bits.

  [[nodiscard]] const Shape& shape() const noexcept { return layout.shape(); }

  /// Null unless it is that kind of source.
  template <class Source>
  [[nodiscard]] const Source* as() const noexcept {
    return std::get_if<Source>(&source);
  }

  /// By its reader, whether or not it is on the device yet.
  [[nodiscard]] bool is_held() const noexcept {
    return as<Held>() != nullptr || (as<DeviceTensor>() != nullptr && as<DeviceTensor>()->is_held);
  }

  [[nodiscard]] bool is_state() const noexcept {
    if (const auto* const tensor = as<DeviceTensor>()) return tensor->is_state;
    return as<NewState>() != nullptr || (as<Held>() != nullptr && as<Held>()->is_state);
  }

  [[nodiscard]] bool is_generator() const noexcept { return is_held() && is_state(); }
};

/// A node's value for one parameter of its call.
struct Edge {
  std::string name;
  ValueId value;
};

inline std::optional<ValueId> find_edge(const std::vector<Edge>& edges, std::string_view name) {
  for (const Edge& edge : edges) {
    if (name == edge.name) return edge.value;
  }
  return std::nullopt;
}

/// The call of an operation that a graph runs.
inline std::vector<CallDefinition> all_calls_of(const Definition& operation) {
  CallList calls;
  operation.describe(calls);
  return calls.take();
}

inline CallDefinition first_call_of(const Definition& operation) {
  return std::move(all_calls_of(operation).front());
}

/// The first call of one operation.
struct Node {
  std::shared_ptr<const Definition> definition;
  std::string label;  ///< What it does, in a word or two.
  SourceLocation where;
  std::optional<Pointwise> pointwise{};
  std::vector<Edge> operands{};  ///< What it reads or updates, in the order of its parameters.
  std::vector<Edge> results{};
  bool updates_state = false;  ///< The user's, and so it runs even if nothing reads its results.
  std::size_t positional = 0;  ///< Its first operands, which were given without a name.

  /// Set for a node that the pass for gradients made: the operation whose `call` this is, or else
  /// its own definition.
  std::shared_ptr<const Definition> origin{};
  Call call = Call::forward;

  /// Null unless the operation has such arguments.
  template <class Arguments>
  [[nodiscard]] const Arguments* as() const noexcept {
    return definition->as<Arguments>();
  }
};

/// The operands that `node` updates in place, short of those that it holds.
inline std::vector<ValueId> updated_operands(const Node& node) {
  std::vector<ValueId> updated;
  if (!node.updates_state) return updated;
  const CallDefinition call = first_call_of(*node.definition);
  auto edge = node.operands.begin();
  for (const Parameter& parameter : call.parameters()) {
    if (parameter.role == Role::result) continue;
    if (parameter.role == Role::state && !parameter.is_held) updated.push_back(edge->value);
    ++edge;
  }
  return updated;
}

/// What the outputs and the state need of a graph.
struct Usage {
  std::vector<bool> runs;  ///< For each node.

  /// For each value, how many of those nodes and of the aliases that they use read it. The caller
  /// reads an output.
  std::vector<std::size_t> readers;
};

/// The nodes are in the order of the program, which is the order in which they see the state.
struct GraphNodes {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs, outputs;
  std::map<std::string, ValueId>
      names;  ///< Of the parameters, and the state that came from the host.

  const Value& operator[](ValueId id) const { return values[id]; }

  ValueId add(Value value) {
    values.push_back(std::move(value));
    return values.size() - 1;
  }

  ValueId add_alias(ValueId of, const Layout& layout, std::int64_t offset = 0) {
    if (const auto* const earlier = values[of].as<Alias>()) offset += earlier->offset;
    Value alias{values[of].type, layout, Alias{owner(of), offset}};
    alias.is_detached = values[of].is_detached;
    return add(std::move(alias));
  }

  /// Appends `node`, which becomes the source of its results.
  void add(Node node) {
    for (const Edge& result : node.results) values[result.value].source = Result{nodes.size()};
    nodes.push_back(std::move(node));
  }

  /// Moves each node from `first` on to just before the earlier one that `places` names for it.
  void move_nodes(NodeId first, const std::vector<NodeId>& places) {
    std::vector<std::vector<NodeId>> before(first + 1);
    for (NodeId id = first; id < nodes.size(); ++id) before[places.at(id - first)].push_back(id);
    std::vector<Node> old = std::exchange(nodes, {});
    for (NodeId id = 0; id <= first; ++id) {
      for (const NodeId moved : before[id]) add(std::move(old[moved]));
      if (id < first) add(std::move(old[id]));
    }
  }

  /// For each value, the aliases of it.
  [[nodiscard]] std::vector<std::vector<ValueId>> aliases() const {
    std::vector<std::vector<ValueId>> all(values.size());
    for (ValueId id = 0; id < values.size(); ++id) {
      if (owner(id) != id) all[owner(id)].push_back(id);
    }
    return all;
  }

  /// The value whose memory `id` lies in.
  [[nodiscard]] ValueId owner(ValueId id) const {
    const auto* const alias = values[id].as<Alias>();
    return alias != nullptr ? alias->of : id;
  }

  /// From the start of its owner's memory.
  [[nodiscard]] std::int64_t offset_bytes(ValueId id) const {
    const auto* const alias = values[id].as<Alias>();
    return alias != nullptr ? alias->offset * Integer(size_of(values[id].type)) : 0;
  }

  /// The value whose allocation `id` lies in, and how many bytes into that.
  [[nodiscard]] std::pair<ValueId, std::int64_t> allocation(ValueId id) const {
    std::pair place{owner(id), offset_bytes(id)};
    while (const std::optional<Alias>& outer = values[place.first].lies_in)
      place = {outer->of, place.second + outer->offset * Integer(size_of(values[id].type))};
    return place;
  }

  /// What its address is a multiple of, if those of the inputs and outputs are of `given`.
  [[nodiscard]] std::size_t alignment_of(ValueId id, std::size_t given) const {
    const auto [whole, offset] = allocation(id);
    auto bits = static_cast<std::size_t>(default_alignment | offset);
    if (values[whole].is_output || values[whole].as<GraphInput>() != nullptr)
      bits |= std::max(given, size_of(values[whole].type));
    if (const auto* const tensor = values[whole].as<DeviceTensor>())
      bits |= reinterpret_cast<std::uintptr_t>(ViewAccess::address(tensor->view));
    return lowest_bit(bits);
  }

  /// Whether two views of one value share an element.
  [[nodiscard]] bool overlap(ValueId a, ValueId b) const {
    const std::size_t size = size_of(values[a].type);
    return owner(a) == owner(b) && detail::overlap(values[a].layout, size, values[b].layout, size,
                                                   offset_bytes(b) - offset_bytes(a));
  }

  /// Null unless `id` is a result.
  [[nodiscard]] const Node* producer(ValueId id) const {
    const auto* const result = values[id].as<Result>();
    return result != nullptr ? &nodes[result->node] : nullptr;
  }

  [[nodiscard]] Usage usage() const {
    Usage use{std::vector<bool>(nodes.size()), std::vector<std::size_t>(values.size())};
    std::vector<NodeId> last_reader(values.size(), nodes.size());
    for (const ValueId id : outputs) use.readers[id] = 1;
    for (NodeId id = nodes.size(); id-- > 0;) {
      bool runs = nodes[id].updates_state;
      for (const Edge& result : nodes[id].results) runs = runs || use.readers[result.value] > 0;
      if (!(use.runs[id] = runs)) continue;
      for (const Edge& edge : nodes[id].operands) {
        if (std::exchange(last_reader[edge.value], id) == id) continue;
        if (++use.readers[edge.value] == 1 && owner(edge.value) != edge.value)
          ++use.readers[owner(edge.value)];
      }
    }
    return use;
  }
};

}  // namespace safednn::detail
