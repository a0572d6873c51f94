#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "safednn/detail/graph/shape_inference.hpp"
#include "safednn/graph/symbol.hpp"
#include "safednn/ops/activation.hpp"
#include "safednn/ops/arithmetic.hpp"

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

SAFEDNN_INLINE Symbol Symbol::transposed() const {
  return {graph_, nodes().add_alias(id_, layout_.transposed())};
}

SAFEDNN_INLINE Symbol Symbol::slice(std::size_t axis, Integer begin, Integer end,
                                    SourceLocation where) const {
  return derive("slice", where, [&](detail::GraphNodes& graph) {
    const detail::Slice part = detail::slice_of(layout_, axis, begin, end);
    return graph.add_alias(id_, part.layout, part.offset);
  });
}

SAFEDNN_INLINE Symbol Symbol::broadcast_to(const Shape& to, SourceLocation where) const {
  return derive("broadcast_to", where, [&](detail::GraphNodes& graph) {
    return graph.add_alias(id_, layout_.broadcast_to(to));
  });
}

SAFEDNN_INLINE Symbol::Symbol(std::shared_ptr<detail::GraphNodes> graph, std::size_t id)
    : graph_(std::move(graph)), id_(id), type_(nodes()[id].type), layout_(nodes()[id].layout) {}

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

SAFEDNN_INLINE Symbol detail::combine(Operator kind, const Term& left, const Term& right) {
  require(left.symbol != nullptr || right.symbol != nullptr, [&] {
    return message(operator_name(kind), ": both sides are numbers. Make one a Symbol.");
  });
  const Symbol& any = *(left.symbol != nullptr ? left : right).symbol;
  return any.derive(operator_name(kind), left.where, [&](GraphNodes& graph) {
    const auto side = [&](const Term& term) {
      if (term.symbol == nullptr && is_floating_point(any.type()))
        require_fits("the number", term.number, accumulator_of(any.type()));
      return Edge{"", term.symbol != nullptr
                          ? term.symbol->id_in(graph)
                          : graph.add({any.type(), Shape(), Number{term.number}})};
    };
    ArithmeticArguments arguments;
    arguments.kind = kind;
    return NodeWriter::add(
        graph, DefinitionOf<ArithmeticArguments, ArithmeticSpec>::make(any.type(), arguments),
        {side(left), side(right)}, left.where)[0];
  });
}

SAFEDNN_INLINE Symbol activate(const Activation& function, const Symbol& x, SourceLocation where) {
  return x.derive("activation", where, [&](detail::GraphNodes& graph) {
    detail::ActivationArguments arguments;
    arguments.function = function;
    using Definition = detail::DefinitionOf<detail::ActivationArguments, ActivationSpec>;
    return detail::NodeWriter::add(graph, Definition::make(x.type(), arguments), {{"", x.id_}},
                                   where)[0];
  });
}

}  // namespace safednn
