#pragma once

// Recognises the activations and the norms that exporters take apart. Each function looks back from
// the last node of its pattern. The nodes before are in the graph already, which drops those that
// nothing else reads.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/writer.hpp"

namespace safednn::detail::onnx {

/// Exporters write their constants as floats, or with as few digits.
inline bool is_near(std::optional<double> value, double expected) {
  return value && std::abs(*value - expected) <= 1e-6 * std::abs(expected);
}

/// Whether the host knows that each element of `x` is `value`.
inline bool is_all(const Tensor* x, double value) {
  const std::optional<HostConstant> known = GraphAccess::values_of(without_repeats(x->symbol));
  const std::vector<double> all = known ? known->values().values() : std::vector<double>();
  return known && std::all_of(all.begin(), all.end(), [&](double one) { return one == value; });
}

/// If `y` is `op` of a number and a tensor of its own shape, in either order: those two.
inline std::pair<const Tensor*, double> with_number(const Tensor* y, std::string_view op) {
  for (std::size_t i = 0;
       y != nullptr && y->operand_of(op, 0) != nullptr && y->operand_of(op, 1) != nullptr &&
       i < (op == "Div" || op == "Pow" ? 1U : 2U);
       ++i) {
    const std::optional<double> number = y->operands[1 - i]->number();
    if (number && y->operands[i]->shape() == y->shape()) return {y->operands[i], *number};
  }
  return {nullptr, 0};
}

/// A tensor as a number times other tensors.
struct Product {
  double factor = 1;
  Operands terms;

  /// It does not look into `whole`.
  explicit Product(const Tensor* y, const Tensor* whole = nullptr) {
    constexpr std::size_t most_steps = 16;
    Operands open{y};
    for (std::size_t steps = 0; !open.empty(); ++steps) {
      const Tensor* const x = open.back();
      open.pop_back();
      const auto [dividend, divisor] = with_number(x, "Div");
      const auto [base, exponent] = with_number(x, "Pow");
      const bool opens = x != whole && steps < most_steps;
      if (const std::optional<double> number = x->number(); number && x != whole) {
        factor *= *number;
      } else if (opens && x->operand_of("Mul", 1) != nullptr) {
        open.insert(open.end(), x->operands.begin(), x->operands.end());
      } else if (opens && dividend != nullptr) {
        factor /= divisor;
        open.push_back(dividend);
      } else if (opens && (exponent == 2 || exponent == 3)) {
        open.insert(open.end(), static_cast<std::size_t>(exponent), base);
      } else {
        terms.push_back(x);
      }
    }
  }

  [[nodiscard]] bool is(double expected, Operands all) const {
    return is_near(factor, expected) &&
           std::is_permutation(terms.begin(), terms.end(), all.begin(), all.end());
  }
};

/// The tensor that `y` is a multiple of, and that multiple. It goes on for as long as it can.
inline std::pair<const Tensor*, double> unscaled(const Tensor* y) {
  double factor = 1;
  while (is_floating_point(y->symbol.type())) {
    const auto [x, times] = with_number(y, "Mul");
    const auto [dividend, divisor] = with_number(y, "Div");
    if (x == nullptr && dividend == nullptr) break;
    factor *= x != nullptr ? times : 1 / divisor;
    y = x != nullptr ? x : dividend;
  }
  return {y, factor};
}

class Patterns {
 public:
  /// `y` again, from one operator. Or else null.
  static const Tensor* simplified(Writer& writer, const Tensor& y) {
    if (y.is_constant || !is_floating_point(y.symbol.type()) || y.shape().empty()) return nullptr;
    Patterns patterns(writer, y);
    for (const auto pattern : {&Patterns::activation, &Patterns::norm, &Patterns::norm_parameter,
                               &Patterns::group_norm, &Patterns::softmax}) {
      if (const Tensor* const found = (patterns.*pattern)()) return found;
    }
    return nullptr;
  }

 private:
  Patterns(Writer& writer, const Tensor& y) : writer_(writer), y_(y) {}

  [[nodiscard]] const Tensor* write(const char* op, const Operands& operands,
                                    std::vector<Attribute> attributes = {}) const {
    if (operands[0]->shape() != y_.shape()) return nullptr;
    return writer_.write(writer_.keep(Node{op, y_.node->name, std::move(attributes)}), operands)[0];
  }

  /// SiLU, Mish and both GELUs are their input times a gate.
  [[nodiscard]] const Tensor* activation() const {
    if (y_.node->op != "Mul" && y_.node->op != "Div") return nullptr;
    for (const Tensor* const gate : Product(&y_).terms) {
      const auto is_gated = [&](double factor, const Tensor* x) {
        return x != nullptr && Product(&y_, x).is(factor, {x, gate});
      };
      if (const Tensor* const x = gate->operand_of("Sigmoid"); is_gated(1, x))
        return write("Swish", {x});
      if (const Tensor* const soft = gate->operand_of("Tanh");
          soft != nullptr && is_gated(1, soft->operand_of("Softplus")))
        return write("Mish", {soft->operands[0]});

      const auto [curve, one] = with_number(gate, "Add");
      if (one != 1) continue;
      if (const Tensor* const inner = curve->operand_of("Erf")) {
        const auto [x, factor] = unscaled(inner);
        if (is_near(factor, 0.70710678118654752) && is_gated(0.5, x)) return write("Gelu", {x});
      } else if (const Tensor* const x = cubic_in(curve->operand_of("Tanh")); is_gated(0.5, x)) {
        return write("Gelu", {x}, {{"approximate", {}, {}, {"tanh"}}});
      }
    }
    return nullptr;
  }

  /// The `x` of `sqrt(2 / pi) * (x + 0.044715 x^3)`.
  static const Tensor* cubic_in(const Tensor* inner) {
    if (inner == nullptr) return nullptr;
    const auto [sum, factor] = unscaled(inner);
    for (std::size_t i = 0;
         i < 2 && is_near(factor, 0.79788456080286536) && sum->operand_of("Add", 1) != nullptr;
         ++i) {
      const Tensor* const x = sum->operands[i];
      if (Product(sum->operands[1 - i], x).is(0.044715, {x, x, x})) return x;
    }
    return nullptr;
  }

  /// If `y` is the reduction `op`, and keeps its axes: those.
  [[nodiscard]] std::optional<Integers> axes_of(const Tensor* y, const char* op) const {
    const Tensor* const x = y != nullptr ? y->operand_of(op) : nullptr;
    if (x == nullptr || x->shape().rank() != y->shape().rank()) return std::nullopt;
    return reduced_axes(writer_.call_for(*y->node, *rule_of(op), y->operands));
  }

  /// The `x` of `x - op(x)`, for a reduction along `axes`.
  [[nodiscard]] const Tensor* shifted_in(const Tensor* y, const char* op,
                                         const Integers& axes) const {
    const Tensor* const shift = y != nullptr ? y->operand_of("Sub", 1) : nullptr;
    return axes_of(shift, op) == axes && shift->operands[0] == y->operands[0] ? y->operands[0]
                                                                              : nullptr;
  }

  /// With `d = x - max(x)`, it is `exp(d) / sum(exp(d))`, and its logarithm `d - log(sum(exp(d)))`.
  [[nodiscard]] const Tensor* softmax() const {
    const Tensor* const logarithm = y_.operand_of("Sub", 1);
    const Tensor* const sum =
        logarithm != nullptr ? logarithm->operand_of("Log") : y_.operand_of("Div", 1);
    const std::optional<Integers> axes = axes_of(sum, "ReduceSum");
    if (!axes || axes->size() != 1) return nullptr;
    const Tensor* const d = sum->operands[0]->operand_of("Exp");
    const Tensor* const x = shifted_in(d, "ReduceMax", *axes);
    if (x == nullptr || y_.operands[0] != (logarithm != nullptr ? d : sum->operands[0]))
      return nullptr;
    return write(logarithm != nullptr ? "LogSoftmax" : "Softmax", {x}, {{"axis", {(*axes)[0]}}});
  }

  /// Without the casts that change nothing.
  static const Tensor* uncast(const Tensor* x) {
    while (x->operand_of("Cast") != nullptr && x->operands[0]->symbol.type() == x->symbol.type())
      x = x->operands[0];
    return x;
  }

  /// What `y` is divided by the root of, and its dividend.
  [[nodiscard]] std::pair<const Tensor*, const Tensor*> divided_by_root() const {
    if (const Tensor* const root = y_.operand_of("Div", 1))
      return {root->operand_of("Sqrt"), y_.operands[0]};
    for (std::size_t i = 0; i < 2 && y_.operand_of("Mul", 1) != nullptr; ++i) {
      const Tensor* const inverse = y_.operands[i];
      const Tensor* root = inverse->operand_of("Reciprocal");
      if (inverse->operand_of("Div", 1) != nullptr && inverse->operands[0]->number() == 1)
        root = inverse->operands[1];
      if (root != nullptr) return {root->operand_of("Sqrt"), y_.operands[1 - i]};
      if (const auto power = with_number(inverse, "Pow"); power.second == -0.5)
        return {power.first, y_.operands[1 - i]};
    }
    return {nullptr, nullptr};
  }

  /// `d / sqrt(mean(d * d) + epsilon)` is an RMS norm, or a layer norm if `d` is centred.
  [[nodiscard]] const Tensor* norm() const {
    const auto [sum, dividend] = divided_by_root();
    const auto [variance, epsilon] = with_number(sum, "Add");
    const std::optional<Integers> axes = axes_of(variance, "ReduceMean");
    if (!axes || axes->empty() || !(epsilon == 0 || (epsilon > 1e-37 && epsilon < 1)))
      return nullptr;
    const Tensor* const square = variance->operands[0];
    const Tensor* const d =
        square->operand_of("Pow") != nullptr ? square->operands[0] : square->operand_of("Mul");
    if (d == nullptr || !Product(square, d).is(1, {d, d})) return nullptr;

    const std::vector<Attribute> attributes{{"axes", {axes->begin(), axes->end()}},
                                            {"epsilon", {}, {epsilon}}};
    const Tensor* const x = shifted_in(uncast(d), "ReduceMean", *axes);
    if (x != nullptr && x == shifted_in(uncast(dividend), "ReduceMean", *axes))
      return write("LayerNormalization", {x}, attributes);
    return uncast(d) == uncast(dividend) ? write("RMSNormalization", {dividend}, attributes)
                                         : nullptr;
  }

  /// The shape that a parameter of `norm` has when it is broadcast to its result.
  static std::optional<Shape> parameter_shape(const Tensor& norm) {
    const Shape& shape = norm.shape();
    if (norm.operand_of("GroupNormalization") != nullptr) return along_axis(shape, 1);
    if (norm.operand_of("LayerNormalization") == nullptr &&
        norm.operand_of("RMSNormalization") == nullptr)
      return std::nullopt;
    Integers extents = Integers::filled(shape.rank(), 1);
    for (const std::int64_t axis : normalized_axes(*norm.node, shape))
      extents[static_cast<std::size_t>(axis)] = shape[static_cast<std::size_t>(axis)];
    return Shape(extents);
  }

  /// A norm that was recognised takes in its scale, and then its bias.
  [[nodiscard]] const Tensor* norm_parameter() const {
    const bool scales = y_.node->op == "Mul";
    for (std::size_t i = 0; i < 2 && y_.operand_of(scales ? "Mul" : "Add", 1) != nullptr; ++i) {
      const Tensor& norm = *uncast(y_.operands[i]);
      const Tensor& parameter = *y_.operands[1 - i];
      const std::optional<Shape> shape = parameter_shape(norm);
      if (!shape || !parameter.is_constant || norm.operands.size() > (scales ? 1 : 2) ||
          !norm.node->outputs.empty() || (!scales && norm.node->op == "RMSNormalization") ||
          with_rank(parameter.symbol, shape->rank()).shape() != *shape)
        continue;
      Tensor row = parameter;
      Integers extents;
      if (norm.node->op == "GroupNormalization") extents.push_back(norm.shape()[1]);
      for (const std::int64_t axis : norm.node->list("axes"))
        extents.push_back(norm.shape()[static_cast<std::size_t>(axis)]);
      row.symbol = reshaped(parameter.symbol, Shape(extents));
      Operands operands = norm.operands;
      operands.resize(scales ? 1 : 2);
      operands.push_back(writer_.keep(std::move(row)));
      return writer_.write(*norm.node, operands)[0];
    }
    return nullptr;
  }

  /// PyTorch writes a group norm as an instance norm between two reshapes.
  [[nodiscard]] const Tensor* group_norm() const {
    const Tensor* const inner = y_.operand_of("Reshape");
    if (inner == nullptr || inner->operand_of("InstanceNormalization", 2) == nullptr)
      return nullptr;
    const Tensor* const x = inner->operands[0]->operand_of("Reshape");
    const std::int64_t groups = inner->shape()[1];
    if (x == nullptr || x->shape().rank() < 2 || x->shape()[0] != inner->shape()[0] ||
        x->shape()[1] % groups != 0 || !is_all(inner->operands[1], 1) ||
        !is_all(inner->operands[2], 0))
      return nullptr;
    return write(
        "GroupNormalization", {x},
        {{"num_groups", {groups}}, {"epsilon", {}, {inner->node->real("epsilon", 1e-5F)}}});
  }

  Writer& writer_;
  const Tensor& y_;
};

}  // namespace safednn::detail::onnx
