#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <type_traits>

#include "safednn/core/data_type.hpp"
#include "safednn/core/function_ref.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/core/narrowing.hpp"
#include "safednn/specs/activation.hpp"
#include "safednn/specs/operator.hpp"

namespace safednn {

class Symbol;

namespace detail {

class Definition;
struct GraphAccess;
struct GraphNodes;

/// A side of an operator: a symbol or a number. An operator cannot have a default argument, so
/// this notes the caller's line for it.
struct Term {
  Term(const Symbol& its_symbol, SourceLocation its_line = SourceLocation::current()) noexcept
      : symbol(&its_symbol), where(its_line) {}
  Term(double its_number, SourceLocation its_line = SourceLocation::current()) noexcept
      : number(static_cast<ExactValue>(its_number)), where(its_line) {}
  template <class Whole, std::enable_if_t<std::is_integral_v<Whole>, int> = 0>
  Term(Whole its_number, SourceLocation its_line = SourceLocation::current()) noexcept
      : number(static_cast<ExactValue>(its_number)), where(its_line) {}

  const Symbol* symbol = nullptr;
  ExactValue number = 0;
  SourceLocation where;
};

/// That of the first side that is a symbol, but a parameter yields to 16 bits. Throws
/// `InvalidArgument` if neither is.
DataType type_of_sides(const char* operation, const Term& left, const Term& right);

/// At least one of the `operands` is a symbol. A number gets the operation's type.
Symbol apply_elementwise(std::unique_ptr<Definition> operation,
                         std::initializer_list<Term> operands, SourceLocation where);

Symbol combine(Operator kind, const Term& left, const Term& right);

Symbol relate(Relation kind, const Term& left, const Term& right);

}  // namespace detail

/// `function` of each element. The commonest have names of their own, such as `relu(x)`.
[[nodiscard]] Symbol activate(const Activation& function, const Symbol& x,
                              SourceLocation where = SourceLocation::current());

/// `function` of each element. The commonest have names of their own, such as `exp(x)`.
[[nodiscard]] Symbol evaluate(Function function, const Symbol& x,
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

  /// Whether it is a `Graph::parameter`, or a view of one.
  [[nodiscard]] bool is_parameter() const;

  /// The same elements in row-major order. It is a copy only if the strides leave no other way.
  [[nodiscard]] Symbol reshaped(const Shape& to,
                                SourceLocation where = SourceLocation::current()) const;

  /// Axis `i` of the result is axis `axes[i]` of this one. Like the next four, it copies nothing.
  [[nodiscard]] Symbol permuted(const Integers& axes,
                                SourceLocation where = SourceLocation::current()) const;

  /// The last two axes exchanged.
  [[nodiscard]] Symbol transposed() const;

  /// The indices from `begin` up to `end` along `axis`.
  [[nodiscard]] Symbol slice(std::size_t axis, Integer begin, Integer end,
                             SourceLocation where = SourceLocation::current()) const;

  /// Every `step`th of those.
  [[nodiscard]] Symbol slice(std::size_t axis, Integer begin, Integer end, Integer step,
                             SourceLocation where = SourceLocation::current()) const;

  [[nodiscard]] Symbol broadcast_to(const Shape& to,
                                    SourceLocation where = SourceLocation::current()) const;

  /// The same values, through which no gradient passes.
  [[nodiscard]] Symbol detached() const;

  /// Converted as by `conversion()`.
  template <class T>
  [[nodiscard]] Symbol to(SourceLocation where = SourceLocation::current()) const {
    return to(data_type_of<T>, where);
  }

  [[nodiscard]] Symbol to(DataType type, SourceLocation where = SourceLocation::current()) const {
    return type == type_ ? *this : converted(type, layout_.dense(), where);
  }

  /// The same values in a layout of this shape, which the graph then keeps.
  [[nodiscard]] Symbol laid_out(const Layout& layout,
                                SourceLocation where = SourceLocation::current()) const;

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
  friend Symbol operator-(const detail::Term& a) {
    // cuDNN can fuse a product.
    if (is_floating_point(type_of_sides("negate", a, a))) return combine(Operator::multiply, a, -1);
    return evaluate(Function::negate, *a.symbol, a.where);
  }

  // These give a `uint8_t` of 0 or 1.
  friend Symbol operator<(const detail::Term& a, const detail::Term& b) {
    return relate(Relation::less, a, b);
  }
  friend Symbol operator<=(const detail::Term& a, const detail::Term& b) {
    return relate(Relation::less_equal, a, b);
  }
  friend Symbol operator>(const detail::Term& a, const detail::Term& b) {
    return relate(Relation::greater, a, b);
  }
  friend Symbol operator>=(const detail::Term& a, const detail::Term& b) {
    return relate(Relation::greater_equal, a, b);
  }

  // Only a call with a symbol finds these, and so they neither hide nor overload those of <cmath>.
  friend Symbol abs(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::abs, x, where);
  }
  friend Symbol floor(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::floor, x, where);
  }
  friend Symbol exp(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::exp, x, where);
  }
  friend Symbol log(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::log, x, where);
  }
  friend Symbol sqrt(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::sqrt, x, where);
  }
  friend Symbol rsqrt(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::rsqrt, x, where);
  }
  friend Symbol erf(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::erf, x, where);
  }
  friend Symbol sin(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::sin, x, where);
  }
  friend Symbol cos(const Symbol& x, SourceLocation where = SourceLocation::current()) {
    return evaluate(Function::cos, x, where);
  }
  /// With the sign of the divisor, as in Python.
  friend Symbol remainder(const detail::Term& a, const detail::Term& b) {
    return combine(Operator::remainder, a, b);
  }

  // These name the result, and leave other copies of this symbol as they are.
  Symbol& operator+=(const detail::Term& b) { return update(Operator::add, b); }
  Symbol& operator-=(const detail::Term& b) { return update(Operator::subtract, b); }
  Symbol& operator*=(const detail::Term& b) { return update(Operator::multiply, b); }
  Symbol& operator/=(const detail::Term& b) { return update(Operator::divide, b); }

 private:
  friend class Graph;
  friend struct detail::GraphAccess;
  friend Symbol detail::apply_elementwise(std::unique_ptr<detail::Definition>,
                                          std::initializer_list<detail::Term>, SourceLocation);

  Symbol(std::shared_ptr<detail::GraphNodes> graph, std::size_t id);

  [[nodiscard]] detail::GraphNodes& nodes() const { return *detail::alive(graph_, "Symbol"); }

  [[nodiscard]] std::size_t id_in(const detail::GraphNodes& graph) const;

  [[nodiscard]] Symbol derive(const char* name, SourceLocation where,
                              detail::FunctionRef<std::size_t(detail::GraphNodes&)> add) const {
    return {graph_, detail::with_error_location(name, where, [&] { return add(nodes()); })};
  }

  [[nodiscard]] Symbol converted(DataType type, const Layout& layout, SourceLocation where) const;

  Symbol& update(Operator kind, const detail::Term& b) {
    return *this = combine(kind, detail::Term(*this, b.where), b);
  }

  std::shared_ptr<detail::GraphNodes> graph_;
  std::size_t id_;
  DataType type_;
  Layout layout_;
};

[[nodiscard]] inline Symbol minimum(const detail::Term& a, const detail::Term& b) {
  return combine(Operator::minimum, a, b);
}

[[nodiscard]] inline Symbol maximum(const detail::Term& a, const detail::Term& b) {
  return combine(Operator::maximum, a, b);
}

[[nodiscard]] inline Symbol power(const detail::Term& base, const detail::Term& exponent) {
  return combine(Operator::power, base, exponent);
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

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/graph/symbol-inl.hpp"
#endif
