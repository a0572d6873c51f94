#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/core/narrowing.hpp"
#include "safednn/detail/graph/shape_inference.hpp"
#include "safednn/ops/activation.hpp"
#include "safednn/ops/arithmetic.hpp"

namespace safednn {

class Symbol;

namespace detail {

/// A side of an operator: a symbol or a number. An operator cannot have a default argument, so
/// this notes the caller's line for it.
struct Term {
  Term(const Symbol& its_symbol, SourceLocation its_line = SourceLocation::current()) noexcept
      : symbol(&its_symbol), where(its_line) {}
  Term(double its_number, SourceLocation its_line = SourceLocation::current()) noexcept
      : number(its_number), where(its_line) {}

  const Symbol* symbol = nullptr;
  double number = 0;
  SourceLocation where;
};

inline Symbol combine(Operator kind, const Term& left, const Term& right);

}  // namespace detail

/// `function` of each element. The commonest have names of their own, such as `relu(x)`.
[[nodiscard]] inline Symbol activate(const Activation& function, const Symbol& x,
                                     SourceLocation where = SourceLocation::current());

/// A tensor of a `Graph`: a type and a layout, but no values. A cheap, copyable handle. Whatever
/// makes a new one throws `InvalidArgument` at that line if the shapes or the types do not fit.
class Symbol {
 public:
  using value_type = void;  ///< It is known at run time.

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] const Layout& layout() const& noexcept { return layout_; }
  [[nodiscard]] Layout layout() const&& noexcept { return layout_; }
  [[nodiscard]] const Shape& shape() const& noexcept { return layout_.shape(); }
  [[nodiscard]] Shape shape() const&& noexcept { return layout_.shape(); }

  /// The same elements in row-major order. It is a copy only if the strides leave no other way.
  [[nodiscard]] Symbol reshaped(const Shape& to,
                                SourceLocation where = SourceLocation::current()) const {
    return derive("reshaped", where, [&](detail::GraphNodes& graph) {
      if (const std::optional<Layout> same = detail::reshaped(layout_, to))
        return add_alias(graph, id_, *same);
      return add_alias(graph, add_conversion(graph, id_, type_, shape(), where), to);
    });
  }

  /// Axis `i` of the result is axis `axes[i]` of this one. Like the next three, it copies nothing.
  [[nodiscard]] Symbol permuted(const Integers& axes,
                                SourceLocation where = SourceLocation::current()) const {
    return derive("permuted", where, [&](detail::GraphNodes& graph) {
      return add_alias(graph, id_, layout_.permuted(axes));
    });
  }

  /// The last two axes exchanged.
  [[nodiscard]] Symbol transposed() const {
    return {graph_, add_alias(nodes(), id_, layout_.transposed())};
  }

  /// The indices from `begin` up to `end` along `axis`.
  [[nodiscard]] Symbol slice(std::size_t axis, Integer begin, Integer end,
                             SourceLocation where = SourceLocation::current()) const {
    return derive("slice", where, [&](detail::GraphNodes& graph) {
      const detail::Slice part = detail::slice_of(layout_, axis, begin, end);
      return add_alias(graph, id_, part.layout, part.offset);
    });
  }

  [[nodiscard]] Symbol broadcast_to(const Shape& to,
                                    SourceLocation where = SourceLocation::current()) const {
    return derive("broadcast_to", where, [&](detail::GraphNodes& graph) {
      return add_alias(graph, id_, layout_.broadcast_to(to));
    });
  }

  /// Converted as by `conversion()`.
  template <class T>
  [[nodiscard]] Symbol to(SourceLocation where = SourceLocation::current()) const {
    return to(data_type_of<T>, where);
  }

  [[nodiscard]] Symbol to(DataType type, SourceLocation where = SourceLocation::current()) const {
    return type == type_ ? *this : converted(type, layout_.dense(), where);
  }

  /// The same values in another layout of this shape.
  [[nodiscard]] Symbol laid_out(const Layout& layout,
                                SourceLocation where = SourceLocation::current()) const {
    return layout == layout_ ? *this : converted(type_, layout, where);
  }

  // Either side may be a number. They broadcast as in NumPy.
  friend Symbol operator+(const detail::Term& a, const detail::Term& b) {
    return combine(Operator::add, a, b);
  }
  friend Symbol operator-(const detail::Term& a, const detail::Term& b) {
    return combine(Operator::subtract, a, b);
  }
  friend Symbol operator*(const detail::Term& a, const detail::Term& b) {
    return combine(Operator::multiply, a, b);
  }
  friend Symbol operator/(const detail::Term& a, const detail::Term& b) {
    return combine(Operator::divide, a, b);
  }
  friend Symbol operator-(const detail::Term& a) { return combine(Operator::multiply, a, -1); }

  // These name the result, and leave other copies of this symbol as they are.
  Symbol& operator+=(const detail::Term& b) { return update(Operator::add, b); }
  Symbol& operator-=(const detail::Term& b) { return update(Operator::subtract, b); }
  Symbol& operator*=(const detail::Term& b) { return update(Operator::multiply, b); }
  Symbol& operator/=(const detail::Term& b) { return update(Operator::divide, b); }

 private:
  friend class Graph;
  friend Symbol detail::combine(Operator, const detail::Term&, const detail::Term&);
  friend Symbol activate(const Activation&, const Symbol&, SourceLocation);

  Symbol(std::shared_ptr<detail::GraphNodes> graph, detail::NodeId id)
      : graph_(std::move(graph)), id_(id), type_(nodes()[id].type), layout_(nodes()[id].layout) {}

  [[nodiscard]] detail::GraphNodes& nodes() const { return *detail::alive(graph_, "Symbol"); }

  [[nodiscard]] detail::NodeId id_in(const detail::GraphNodes& graph) const {
    detail::require(&nodes() == &graph, [&] {
      return detail::message("the symbol ", shape(),
                             " belongs to another graph. Make all operands with one Graph.");
    });
    return id_;
  }

  [[nodiscard]] Symbol derive(const char* name, SourceLocation where,
                              detail::FunctionRef<detail::NodeId(detail::GraphNodes&)> add) const {
    return {graph_, detail::with_error_location(name, where, [&] { return add(nodes()); })};
  }

  [[nodiscard]] Symbol converted(DataType type, const Layout& layout, SourceLocation where) const {
    return derive("conversion", where, [&](detail::GraphNodes& graph) {
      detail::require(layout.shape() == shape(), [&] {
        return detail::message("the symbol is ", shape(), ", but the layout ", layout.shape(),
                               ". Give one of its shape, or use reshaped().");
      });
      return add_conversion(graph, id_, type, layout, where);
    });
  }

  Symbol& update(Operator kind, const detail::Term& b) {
    return *this = combine(kind, detail::Term(*this, b.where), b);
  }

  std::shared_ptr<detail::GraphNodes> graph_;
  detail::NodeId id_;
  DataType type_;
  Layout layout_;
};

inline Symbol detail::combine(Operator kind, const Term& left, const Term& right) {
  require(left.symbol != nullptr || right.symbol != nullptr, [&] {
    return message(operator_name(kind), ": both sides are numbers. Make one a Symbol.");
  });
  const Symbol& any = *(left.symbol != nullptr ? left : right).symbol;
  return any.derive(operator_name(kind), left.where, [&](GraphNodes& graph) {
    const auto side = [&](const Term& term) {
      if (term.symbol == nullptr && is_floating_point(any.type()))
        require_fits("the number", term.number, accumulator_of(any.type()));
      return Edge{nullptr, term.symbol != nullptr
                               ? term.symbol->id_in(graph)
                               : graph.add({any.type(), Shape(), Number{term.number}})};
    };
    AppliedArithmetic applied{any.type(), {}, arithmetic_calls};
    applied.arguments.kind = kind;
    return add_computation(graph, applied, {side(left), side(right)}, left.where);
  });
}

[[nodiscard]] inline Symbol minimum(const detail::Term& a, const detail::Term& b) {
  return combine(Operator::minimum, a, b);
}

[[nodiscard]] inline Symbol maximum(const detail::Term& a, const detail::Term& b) {
  return combine(Operator::maximum, a, b);
}

[[nodiscard]] inline Symbol power(const detail::Term& base, const detail::Term& exponent) {
  return combine(Operator::power, base, exponent);
}

inline Symbol activate(const Activation& function, const Symbol& x, SourceLocation where) {
  return x.derive("activation", where, [&](detail::GraphNodes& graph) {
    detail::AppliedActivation applied{x.type(), {}, detail::activation_calls};
    applied.arguments.function = function;
    return add_computation(graph, applied, {{nullptr, x.id_}}, where);
  });
}

[[nodiscard]] inline Symbol relu(const Symbol& x,
                                 SourceLocation where = SourceLocation::current()) {
  return activate(Activation::relu(), x, where);
}

[[nodiscard]] inline Symbol gelu(const Symbol& x,
                                 SourceLocation where = SourceLocation::current()) {
  return activate(Activation::gelu(), x, where);
}

[[nodiscard]] inline Symbol sigmoid(const Symbol& x,
                                    SourceLocation where = SourceLocation::current()) {
  return activate(Activation::sigmoid(), x, where);
}

[[nodiscard]] inline Symbol tanh(const Symbol& x,
                                 SourceLocation where = SourceLocation::current()) {
  return activate(Activation::tanh(), x, where);
}

/// An operand that is named in `Graph::apply`, as it would be in a call.
struct NamedSymbol {
  const char* name;
  Symbol symbol;
};

// By value, so that they win over the templates for tensors.
[[nodiscard]] inline NamedSymbol bias(Symbol x) { return {"bias", std::move(x)}; }
[[nodiscard]] inline NamedSymbol residual(Symbol x) { return {"residual", std::move(x)}; }
[[nodiscard]] inline NamedSymbol scale(Symbol x) { return {"scale", std::move(x)}; }
[[nodiscard]] inline NamedSymbol running_mean(Symbol x) { return {"running_mean", std::move(x)}; }
[[nodiscard]] inline NamedSymbol running_variance(Symbol x) {
  return {"running_variance", std::move(x)};
}
[[nodiscard]] inline NamedSymbol mask(Symbol x) { return {"mask", std::move(x)}; }
[[nodiscard]] inline NamedSymbol query_lengths(Symbol x) { return {"query_lengths", std::move(x)}; }
[[nodiscard]] inline NamedSymbol key_lengths(Symbol x) { return {"key_lengths", std::move(x)}; }

}  // namespace safednn
