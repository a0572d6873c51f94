#pragma once

// What the function of an operator is given, and what it returns.

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/file.hpp"
#include "safednn/graph/graph.hpp"

namespace safednn::detail::onnx {

/// A value of the model, for one set of sizes.
struct Tensor {
  Symbol symbol;

  /// If a reshape had to copy it, what from. A later view of that may need no copy after all.
  std::optional<Symbol> source{};
  bool is_bool = false;
  bool is_constant = false;  ///< It depends on no input's values.
  bool is_extreme = false;   ///< It may not survive in 16 bits.

  const Node* node = nullptr;  ///< What made it, and from what.
  std::vector<const Tensor*> operands{};

  [[nodiscard]] const Shape& shape() const noexcept { return symbol.shape(); }

  /// Its one value, if it is a constant on the host.
  [[nodiscard]] std::optional<double> number() const {
    if (!is_constant || shape().element_count() != 1) return std::nullopt;
    const std::optional<HostConstant> constant = GraphAccess::values_of(symbol);
    return constant ? std::optional(constant->values().values()[0]) : std::nullopt;
  }

  /// The operand `i` of its node, if that has the operator `op`. Or else null.
  [[nodiscard]] const Tensor* operand_of(std::string_view op, std::size_t i = 0) const noexcept {
    return node != nullptr && node->op == op && i < operands.size() ? operands[i] : nullptr;
  }
};

inline Tensor boolean(Symbol x) { return {std::move(x), std::nullopt, /*is_bool=*/true}; }

struct Results {
  std::vector<Tensor> all;

  Results(Tensor one) : all{std::move(one)} {}
  Results(Symbol one) : all{{std::move(one)}} {}
  Results(const std::vector<Symbol>& several) {
    for (const Symbol& one : several) all.push_back({one});
  }
};

inline constexpr std::int64_t longest_range = 1 << 24;

/// One node, and its operands. Those that are left out are null.
struct Call {
  Graph& graph;
  const Node& node;
  std::int64_t opset;
  std::vector<const Tensor*> operands;

  /// The 16-bit type that a float model is run in, or else float.
  DataType lowered;

  /// Which of those two types this node takes its floats in.
  DataType real;

  [[nodiscard]] bool has(std::size_t i) const noexcept {
    return i < operands.size() && operands[i] != nullptr;
  }

  [[nodiscard]] const Tensor& tensor(std::size_t i) const {
    require(has(i),
            [&] { return message("it lacks its input ", i, ". Run onnx.checker on the model."); });
    return *operands[i];
  }
  [[nodiscard]] const Shape& shape(std::size_t i = 0) const { return tensor(i).shape(); }

  [[nodiscard]] Symbol in_real(const Symbol& x) const {
    return x.type() == DataType::float32 || x.type() == lowered ? GraphAccess::converted(x, real)
                                                                : x;
  }
  Symbol operator[](std::size_t i) const { return in_real(tensor(i).symbol); }
  [[nodiscard]] Symbol as(std::size_t i, DataType type) const {
    const Symbol& x = tensor(i).symbol;
    return is_floating_point(x.type()) && is_floating_point(type) ? GraphAccess::converted(x, type)
                                                                  : x.to(type);
  }

  /// Of an operand that the operator's rule wants on the host, and that is stored or else has at
  /// `most` so many elements.
  [[nodiscard]] HostTensor<double> values(std::size_t i, std::int64_t most = few_elements) const {
    const Symbol& x = tensor(i).symbol;
    std::optional<HostConstant> constant = GraphAccess::values_of(x);
    if (!constant) constant = GraphAccess::values_of(GraphAccess::folded(x, most).value_or(x));
    require<Unsupported>(
        constant && constant->view.element_count() <= std::max(constant->source->count, most), [&] {
          return message("the host needs its input ", i, ", but computes only values of up to ",
                         most,
                         " elements, and integers below 2^53. Store that input as a constant.");
        });
    return constant->values();
  }

  [[nodiscard]] double number(std::size_t i) const {
    require(shape(i).element_count() == 1, [&] {
      return message("its input ", i, " is ", shape(i),
                     ", but must be one number. Run onnx.checker on the model.");
    });
    return values(i).values()[0];
  }
  [[nodiscard]] std::int64_t integer(std::size_t i) const {
    return saturating_cast<std::int64_t>(number(i));
  }

  /// That operand; or else that attribute, in which older opsets have it; or else none.
  [[nodiscard]] std::vector<std::int64_t> list(std::size_t i,
                                               std::string_view attribute = "") const {
    return has(i) ? values(i).cast<std::int64_t>().values() : node.list(attribute);
  }

  /// The attribute `axis`, counted from the first of operand 0.
  [[nodiscard]] std::size_t axis(std::optional<std::int64_t> usual) const {
    return axis_of(shape(), node.integer("axis", usual));
  }

  [[nodiscard]] Symbol constant(const HostTensor<double>& all, DataType type) const {
    return GraphAccess::constant(graph, type, HostConstant::of(all, type, all.shape()), "");
  }
  [[nodiscard]] Symbol scalar(double value, DataType type) const {
    return constant({Shape(), {value}}, type);
  }

  /// 0, 1, 2... along `axis`, in a shape that broadcasts to `all`.
  [[nodiscard]] Symbol positions(const Shape& all, std::size_t axis) const {
    require<Unsupported>(all[axis] <= longest_range, [&] {
      return message("an axis has ", all[axis],
                     " elements, over the limit of 2^24. Check its inputs.");
    });
    HostTensor<double> counted(along_axis(all, axis));
    std::iota(counted.values().begin(), counted.values().end(), 0.0);
    return constant(counted, DataType::int64);
  }
};

/// What an operator does to the size of its values, which tells where 16 bits are safe.
enum class Range : std::uint8_t {
  kept,     ///< It works in float if an operand is.
  product,  ///< It works in 16 bits, unless an operand is extreme.
  grown,    ///< It works in float, and its result is extreme.
  bounded,  ///< As `kept`, but its result is not extreme.
  precise,  ///< It works in float, but its result is not extreme.
};

struct Rule {
  const char* op;
  Results (*function)(const Call&);

  /// A letter for each: `x` for a tensor, `e` for one that it takes element by element, `m` for
  /// one that keeps its own precision, `h` for values on the host, `t` for a shape or a type alone,
  /// `-` for one that it cannot take. A `*` repeats the letter before it.
  std::string_view inputs;

  /// Those that it knows. One that may have only some values is `name=value|value`.
  std::string_view attributes{};
  Range range = Range::kept;
  std::size_t outputs = 1;

  /// What else it cannot do about a node, or null.
  const char* (*objection)(const Node&) = nullptr;

  [[nodiscard]] char input(std::size_t i) const noexcept {
    if (!inputs.empty() && inputs.back() == '*') return inputs[std::min(i, inputs.size() - 2)];
    return i < inputs.size() ? inputs[i] : '-';
  }
};

// Views, and other things that several operators need.

inline Integers extents_between(const Shape& shape, std::size_t first, std::size_t end) {
  return gsl::span(shape.begin() + first, shape.begin() + end);
}

inline std::int64_t count_between(const Shape& shape, std::size_t first, std::size_t end) {
  return Shape(extents_between(shape, first, end)).element_count();
}

inline Integers joined(Integers first, const Integers& second) {
  for (const std::int64_t value : second) first.push_back(value);
  return first;
}

/// `shape`, with `extents` in the place of `axis`.
inline Shape replaced(const Shape& shape, std::size_t axis, const Integers& extents) {
  return Shape(joined(joined(extents_between(shape, 0, axis), extents),
                      extents_between(shape, axis + 1, shape.rank())));
}

inline Integers counting(std::size_t first, std::size_t end) {
  Integers all;
  for (std::size_t i = first; i < end; ++i) all.push_back(Integer(i));
  return all;
}

// A chain ends at a view, so these make none that is not needed.

inline Symbol reshaped(const Symbol& x, const Shape& shape) {
  return x.shape() == shape ? x : x.reshaped(shape);
}
inline Symbol expanded(const Symbol& x, const Shape& shape) {
  return x.shape() == shape ? x : x.broadcast_to(shape);
}
inline Symbol permuted(const Symbol& x, const Integers& axes) {
  return axes == counting(0, x.shape().rank()) ? x : x.permuted(axes);
}

inline Symbol with_rank(const Symbol& x, std::size_t rank) {
  return reshaped(x, Shape(joined(Integers::filled(rank - std::min(rank, x.shape().rank()), 1),
                                  x.shape().extents())));
}

/// With extent 1 on the axes along which it repeats.
inline Symbol without_repeats(Symbol x) {
  for (std::size_t axis = 0; axis < x.shape().rank() && !x.shape().empty(); ++axis) {
    if (x.shape()[axis] > 1 && x.layout().strides()[axis] == 0) x = x.slice(axis, 0, 1);
  }
  return x;
}

/// By NumPy's rule.
inline Shape common_shape(const Shape& a, const Shape& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  Integers all = (a_is_longer ? a : b).extents();
  const Shape& other = a_is_longer ? b : a;
  for (std::size_t i = 0; i < other.rank(); ++i) {
    std::int64_t& extent = all[all.size() - other.rank() + i];
    require(extent == other[i] || extent == 1 || other[i] == 1, [&] {
      return message(a, " and ", b, " do not broadcast. Check the sizes of the model's inputs.");
    });
    if (extent == 1) extent = other[i];
  }
  return Shape(all);
}

/// For the operations that take no integers.
inline Symbol floating(const Symbol& x) {
  return is_floating_point(x.type()) ? x : x.to(DataType::float64);
}

/// Where `value` is among `names`, which the rule has checked.
inline std::size_t index_in(std::initializer_list<std::string_view> names, std::string_view value) {
  return static_cast<std::size_t>(std::find(names.begin(), names.end(), value) - names.begin());
}

}  // namespace safednn::detail::onnx
