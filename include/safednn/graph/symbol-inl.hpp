#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/shape_inference.hpp"
#include "safednn/graph/symbol.hpp"
#include "safednn/ops/activation.hpp"
#include "safednn/ops/arithmetic.hpp"
#include "safednn/ops/relation.hpp"
#include "safednn/ops/unary.hpp"

namespace safednn {

SAFEDNN_INLINE Symbol Symbol::reshaped(const Shape& to, SourceLocation where) const {
  return derive("reshaped", where, [&](detail::GraphNodes& graph) {
    if (const std::optional<Layout> same = detail::reshaped(layout_, to))
      return graph.add_alias(id_, *same);
    return graph.add_alias(add_conversion(graph, id_, type_, shape(), where), to);
  });
}

SAFEDNN_INLINE Symbol Symbol::permuted(const Integers& axes, SourceLocation where) const {
  return derive("permuted", where, [&](detail::GraphNodes& graph) {
    return graph.add_alias(id_, layout_.permuted(axes));
  });
}

SAFEDNN_INLINE Symbol Symbol::laid_out(const Layout& layout, SourceLocation where) const {
  if (layout != layout_) return converted(type_, layout, where);
  return derive("laid_out", where, [&](detail::GraphNodes& graph) {
    graph.values[graph.owner(id_)].keeps_layout = true;
    return id_;
  });
}

SAFEDNN_INLINE Symbol Symbol::detached() const {
  const detail::ValueId view = nodes().add_alias(id_, layout_);
  nodes().values[view].is_detached = true;
  return {graph_, view};
}

SAFEDNN_INLINE Symbol Symbol::transposed() const {
  return {graph_, nodes().add_alias(id_, layout_.transposed())};
}

SAFEDNN_INLINE Symbol Symbol::slice(std::size_t axis, Integer begin, Integer end,
                                    SourceLocation where) const {
  return slice(axis, begin, end, 1, where);
}

SAFEDNN_INLINE Symbol Symbol::slice(std::size_t axis, Integer begin, Integer end, Integer step,
                                    SourceLocation where) const {
  return derive("slice", where, [&](detail::GraphNodes& graph) {
    detail::require(step >= 1, [&] {
      return detail::message("a view cannot have the step ", +step,
                             ". Give 1 or more, or apply sd::slice(), which copies.");
    });
    const detail::Slice part = detail::slice_of(layout_, axis, begin, end);
    const auto extent = detail::divide_up<std::int64_t>(end - begin, step);
    Integers strides = part.layout.strides();
    if (extent > 1) strides[axis] *= step;
    return graph.add_alias(id_, Layout::strided(shape().with(axis, extent), strides), part.offset);
  });
}

SAFEDNN_INLINE Symbol Symbol::broadcast_to(const Shape& to, SourceLocation where) const {
  return derive("broadcast_to", where, [&](detail::GraphNodes& graph) {
    return graph.add_alias(id_, layout_.broadcast_to(to));
  });
}

SAFEDNN_INLINE Symbol::Symbol(std::shared_ptr<detail::GraphNodes> graph, std::size_t id)
    : graph_(std::move(graph)), id_(id), type_(nodes()[id].type), layout_(nodes()[id].layout) {}

SAFEDNN_INLINE bool Symbol::is_parameter() const {
  return nodes()[nodes().owner(id_)].is_parameter;
}

SAFEDNN_INLINE std::size_t Symbol::id_in(const detail::GraphNodes& graph) const {
  detail::require(&nodes() == &graph, [&] {
    return detail::message("the symbol ", shape(),
                           " belongs to another graph. Make all operands with one Graph.");
  });
  return id_;
}

SAFEDNN_INLINE Symbol Symbol::converted(DataType type, const Layout& layout,
                                        SourceLocation where) const {
  return derive("conversion", where, [&](detail::GraphNodes& graph) {
    detail::require(layout.shape() == shape(), [&] {
      return detail::message("the symbol is ", shape(), ", but the layout ", layout.shape(),
                             ". Give one of its shape, or use reshaped().");
    });
    detail::require_writable("output", layout);
    return add_conversion(graph, id_, type, layout, where);
  });
}

namespace detail {

/// Adds `number` as an operand of `type`.
inline ValueId add_number(GraphNodes& graph, ExactValue number, DataType type) {
  const auto kept = static_cast<double>(number);
  require(
      is_floating_point(type) || !can_hold(type, number) || static_cast<ExactValue>(kept) == number,
      [&] {
        return message("the number ", static_cast<std::int64_t>(number),
                       " is beyond 2^53, and a double would round it. ",
                       "Upload it, and give constant() the tensor.");
      });
  require_fits("the number", kept, accumulator_of(type));
  return graph.add({type, Shape(), Number{kept}});
}

SAFEDNN_INLINE DataType type_of_sides(const char* operation, const Term& left, const Term& right) {
  require(left.symbol != nullptr || right.symbol != nullptr,
          [&] { return message(operation, ": both sides are numbers. Make one a Symbol."); });
  if (left.symbol == nullptr || right.symbol == nullptr)
    return (left.symbol != nullptr ? left : right).symbol->type();
  return left.symbol->is_parameter() && is_16_bit_float(right.symbol->type()) ? right.symbol->type()
                                                                              : left.symbol->type();
}

SAFEDNN_INLINE Symbol apply_elementwise(std::unique_ptr<Definition> operation,
                                        std::initializer_list<Term> operands,
                                        SourceLocation where) {
  const auto is_symbol = [](const Term& term) { return term.symbol != nullptr; };
  const Symbol& any = *std::find_if(operands.begin(), operands.end(), is_symbol)->symbol;
  return any.derive(operation->name(), where, [&](GraphNodes& graph) {
    std::vector<Edge> edges;
    for (const Term& term : operands) {
      edges.push_back({"", is_symbol(term) ? term.symbol->id_in(graph)
                                           : add_number(graph, term.number, operation->type())});
    }
    return NodeWriter::add(graph, std::move(operation), std::move(edges), where)[0];
  });
}

SAFEDNN_INLINE Symbol combine(Operator kind, const Term& left, const Term& right) {
  const DataType type = type_of_sides(operator_name(kind), left, right);
  return apply_elementwise(definition_of(arithmetic(type, kind)), {left, right}, left.where);
}

SAFEDNN_INLINE Symbol relate(Relation kind, const Term& left, const Term& right) {
  const DataType type = type_of_sides(relation_name(kind), left, right);
  return apply_elementwise(definition_of(relation(type, kind)), {left, right}, left.where);
}

}  // namespace detail

SAFEDNN_INLINE Symbol activate(const Activation& function, const Symbol& x, SourceLocation where) {
  return detail::apply_elementwise(definition_of(activation(x.type(), function)), {x}, where);
}

SAFEDNN_INLINE Symbol evaluate(Function function, const Symbol& x, SourceLocation where) {
  return detail::apply_elementwise(definition_of(unary(x.type(), function)), {x}, where);
}

}  // namespace safednn
