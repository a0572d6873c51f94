#pragma once

// Adds one node to a graph: chooses its precision, calls its operator's function, and folds what
// the host can.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/rules.hpp"

namespace safednn::detail::onnx {

struct Precision {
  DataType lowered = DataType::float32;
  std::set<std::string> in_float{};  ///< The names of nodes and of operators.

  [[nodiscard]] bool names(const Node& node) const {
    return in_float.count(node.name) > 0 || in_float.count(node.op) > 0;
  }

  /// A tiny number is an epsilon, which must not vanish. Small weights may lose digits.
  [[nodiscard]] bool is_extreme(const HostConstant& constant) const {
    if (lowered == DataType::float32 || !is_floating_point(constant.source->type)) return false;
    const HostConstant all{constant.source, Layout{constant.source->count}};
    const double largest = all.largest();
    if (all.source->count == 1) return !is_in_range(lowered, largest);
    constexpr double tiny = 0x1p-20, always_exact = 256;
    return !is_in_range(lowered, largest < tiny ? largest : std::max(largest, 1.0)) ||
           (largest > always_exact && holds_positions(all));
  }

 private:
  /// Whole numbers, some of which the type would round.
  [[nodiscard]] bool holds_positions(const HostConstant& all) const {
    bool are_whole = true, are_kept = true;
    all.for_each_block<double>([&](gsl::span<const double> block) {
      for (const double value : block) {
        are_whole = are_whole && value == std::floor(value);
        const double kept = lowered == DataType::float16
                                ? element_cast<double>(element_cast<half>(value))
                                : element_cast<double>(element_cast<bfloat16>(value));
        are_kept = are_kept && kept == value;
      }
    });
    return are_whole && !are_kept;
  }
};

using Operands = std::vector<const Tensor*>;

class Writer {
 public:
  Writer(Graph& graph, std::int64_t opset, const Precision& precision)
      : graph_(graph), opset_(opset), precision_(precision) {}

  [[nodiscard]] const Precision& precision() const noexcept { return precision_; }

  /// These last as long as the writer.
  const Tensor* keep(Tensor tensor) { return &tensors_.emplace_back(std::move(tensor)); }
  const Node& keep(Node node) { return nodes_.emplace_back(std::move(node)); }

  const Tensor* constant(const StoredTensor& stored, bool is_extreme) {
    const HostConstant& values = *stored.values;
    const Symbol x = GraphAccess::constant(graph_, values.source->type, values, stored.name);
    return keep({collapsed(x, values), std::nullopt, stored.element.is_bool(), /*is_constant=*/true,
                 is_extreme});
  }

  /// Returns its results.
  Operands write(const Node& node, const Operands& operands) {
    const Rule& rule = *rule_of(node);
    Call call = call_for(node, rule, operands);
    Results results = rule.input(0) == 'e' ? elementwise(rule, call) : rule.function(call);

    const Range range = range_of(rule, operands);
    bool is_constant = true, is_known = true,
         is_extreme = range == Range::grown || precision_.names(node);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] == nullptr || rule.input(i) == 't') continue;
      is_constant = is_constant && operands[i]->is_constant;
      is_known = is_known && is_constant && GraphAccess::values_of(operands[i]->symbol);
      is_extreme = is_extreme || (range == Range::kept && operands[i]->is_extreme);
    }
    Operands kept;
    for (Tensor& y : results.all) {
      const bool keeps_bool =
          rule.input(0) == 'x' && operands[0]->is_bool && y.symbol.type() == DataType::uint8;
      y.is_bool = y.is_bool || keeps_bool;
      y.is_constant = is_constant;
      y.is_extreme = y.symbol.type() == DataType::float32 && (y.is_extreme || is_extreme);
      if (is_known) fold(y);
      y.node = &node;
      y.operands = operands;
      kept.push_back(keep(std::move(y)));
    }
    return kept;
  }

  [[nodiscard]] Call call_for(const Node& node, const Rule& rule, const Operands& operands) const {
    const Range range = range_of(rule, operands);
    bool needs_float = range == Range::grown || range == Range::precise || precision_.names(node);
    bool varies = false;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Tensor* const x = operands[i];
      if (x == nullptr || (rule.input(i) != 'x' && rule.input(i) != 'e')) continue;
      varies = varies || !x->is_constant;
      needs_float =
          needs_float || x->is_extreme ||
          (range != Range::product && !x->is_constant && x->symbol.type() == DataType::float32);
    }
    // What follows from constants alone is computed as the model says.
    const bool lowers =
        varies ? !needs_float : std::any_of(operands.begin(), operands.end(), [&](const Tensor* x) {
          return x != nullptr && x->symbol.type() == precision_.lowered;
        });
    return {graph_,
            node,
            opset_,
            operands,
            precision_.lowered,
            lowers ? precision_.lowered : DataType::float32};
  }

 private:
  static Range range_of(const Rule& rule, const Operands& operands) {
    if (operands.size() != 2 || operands[1] == nullptr) return rule.range;
    const std::string_view op = rule.op;
    if (op == "Mul" && operands[0] == operands[1]) return Range::grown;
    return op == "Div" && operands[1]->is_constant ? Range::kept : rule.range;
  }

  void fold(Tensor& y) const {
    std::optional<HostConstant> values = GraphAccess::values_of(y.symbol);
    if (!values) {
      const std::optional<Symbol> folded = GraphAccess::folded(y.symbol, few_elements);
      if (!folded) return;
      y.symbol = *folded;
      values = GraphAccess::values_of(y.symbol);
    }
    y.source.reset();
    if (values->source->count <= few_elements) y.is_extreme = precision_.is_extreme(*values);
    y.symbol = collapsed(y.symbol, *values);
  }

  /// A mask that hides nothing, or a token type for each position, is one value.
  [[nodiscard]] Symbol collapsed(const Symbol& x, const HostConstant& values) const {
    const std::int64_t count = x.shape().element_count();
    if (is_floating_point(x.type()) || count <= std::int64_t{max_rank} ||
        count > std::min(few_elements, values.source->count))
      return x;
    const std::vector<double> all = values.values().values();
    if (std::count(all.begin(), all.end(), all[0]) < count ||
        std::abs(all[0]) >= first_inexact_integer)
      return x;
    return GraphAccess::constant(graph_, x.type(),
                                 HostConstant::of({Shape(), {all[0]}}, x.type(), Shape()), "")
        .broadcast_to(x.shape());
  }

  /// Computes each value once, even if it is broadcast.
  static Results elementwise(const Rule& rule, Call& call) {
    std::deque<Tensor> copies;
    Shape shape;
    for (std::size_t i = 0; i < call.operands.size(); ++i) {
      if (!call.has(i) || rule.input(i) != 'e') continue;
      shape = common_shape(shape, call.shape(i));
      Tensor& x = copies.emplace_back(call.tensor(i));
      x.symbol = without_repeats(x.symbol);
      call.operands[i] = &x;
    }
    Tensor y = std::move(rule.function(call).all[0]);
    y.symbol = expanded(y.symbol, shape);
    return y;
  }

  Graph& graph_;
  std::int64_t opset_;
  const Precision& precision_;
  std::deque<Tensor> tensors_;
  std::deque<Node> nodes_;
};

}  // namespace safednn::detail::onnx
