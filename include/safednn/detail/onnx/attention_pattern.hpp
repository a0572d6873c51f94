#pragma once

// Recognises `softmax(scale * q k^T + masks) v`, looking back from the last product.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/patterns.hpp"

namespace safednn::detail::onnx {

class AttentionPattern {
 public:
  /// `y` again, from one attention. Or else null.
  static const Tensor* simplified(Writer& writer, const Tensor& y) {
    if (y.is_constant || y.operand_of("MatMul", 1) == nullptr || y.shape().rank() < 3 ||
        y.shape().empty())
      return nullptr;
    AttentionPattern pattern(writer, y);
    return pattern.find() ? pattern.write() : nullptr;
  }

 private:
  /// Something that is added to scores of that shape. With a `condition`, it is added only where
  /// that is `when`.
  struct Addend {
    const Tensor* values;
    double factor;
    Shape scores;
    const Tensor* condition = nullptr;
    bool when = true;
    bool swamps_all = true;  ///< Or else it swamps only the scores.
  };

  AttentionPattern(Writer& writer, const Tensor& y) : writer_(writer), y_(y) {}

  static Shape matrix_of(const Shape& shape) {
    return Shape(extents_between(shape, shape.rank() - std::min<std::size_t>(shape.rank(), 2),
                                 shape.rank()));
  }

  /// What `x` is a copy of, if each of its matrices is unchanged. Or else null.
  static const Tensor* copied(const Tensor* x) {
    const Tensor* const from = x->operands.empty() ? nullptr : x->operands[0];
    if (from == nullptr || matrix_of(from->shape()) != matrix_of(x->shape())) return nullptr;
    const std::string& op = x->node->op;
    const bool loses_nothing =
        is_floating_point(from->symbol.type()) && is_floating_point(x->symbol.type());
    return op == "Reshape" || op == "Dropout" ||
                   ((op == "Cast" || op == "CastLike") && loses_nothing)
               ? from
               : nullptr;
  }

  static const Tensor* original(const Tensor* x) {
    while (const Tensor* const from = copied(x)) x = from;
    return x;
  }

  bool find() {
    const Tensor* weights = original(y_.operands[0]);
    // Exporters turn the NaN of a row that sees nothing into zeros, as the operation does.
    if (weights->operand_of("Where", 2) != nullptr && weights->operands[1]->number() == 0 &&
        weights->operands[2]->shape() == weights->shape() &&
        (weights->operands[0]->operand_of("IsNaN") == weights->operands[2] ||
         is_all(weights->operands[0], 0)))
      weights = original(weights->operands[2]);
    const Tensor* const scores = weights->operand_of("Softmax");
    if (scores == nullptr || scores->shape().rank() < 3) return false;
    const Call softmax = writer_.call_for(*weights->node, *rule_of("Softmax"), weights->operands);
    if (softmax.axis(softmax.opset < 13 ? 1 : -1) + 1 != scores->shape().rank() ||
        !find_product(scores, 8) || (addends_.size() > 1 && !addends_[0].swamps_all))
      return false;
    in_float_ = in_float_ || writer_.precision().names(*weights->node);
    const auto matrices = [](const Shape& shape) {
      return count_between(shape, 0, shape.rank() - 2);
    };
    return y_.operands[1]->shape().rank() >= 2 &&
           matrices(product_->shape()) == matrices(y_.shape()) &&
           matrices(scores->shape()) == matrices(y_.shape());
  }

  /// Collects the scale and the addends on the way from `scores` to a product.
  // NOLINTNEXTLINE(misc-no-recursion): `steps` ends it.
  bool find_product(const Tensor* scores, int steps) {
    const auto [x, factor] = unscaled(original(scores));
    if (steps == 0 || x->is_constant) return false;
    in_float_ = in_float_ || (x->node != nullptr && writer_.precision().names(*x->node));
    const double outer = std::exchange(scale_, scale_ * factor);
    if (x != scores && copied(x) != nullptr && find_product(x, steps - 1)) return true;
    if (x->operand_of("MatMul", 1) != nullptr && x->shape().rank() >= 3 &&
        x->operands[0]->shape().rank() >= 2 && x->operands[1]->shape().rank() >= 2) {
      product_ = x;
      return true;
    }
    for (std::size_t i = 0; i < 2; ++i) {
      const std::optional<Addend> addend = addend_in(*x, i);
      const Tensor* const rest =
          addend ? x->operands[addend->condition != nullptr ? 1 + i : i] : nullptr;
      if (rest == nullptr || rest->shape() != x->shape()) continue;
      addends_.push_back(*addend);
      if (find_product(rest, steps - 1)) return true;
      addends_.pop_back();
    }
    scale_ = outer;
    return false;
  }

  /// If side `i` of `x` is the scores, what the other does to them.
  [[nodiscard]] std::optional<Addend> addend_in(const Tensor& x, std::size_t i) const {
    if (x.operand_of("Add", 1) != nullptr) return Addend{x.operands[1 - i], scale_, x.shape()};
    if (x.operand_of("Where", 2) == nullptr) return std::nullopt;
    // Replacing a score is adding a number that swamps it, unless other addends would still show.
    const double value = x.operands[2 - i]->number().value_or(0) * scale_;
    if (value > (addends_.empty() ? -1e4 : -1e30)) return std::nullopt;
    const double lowest = std::numeric_limits<float>::lowest();
    return Addend{nullptr,         is_finite(value) ? std::clamp(value, lowest, -1e30) : value,
                  x.shape(),       x.operands[0],
                  /*when=*/i == 1, /*swamps_all=*/value <= -1e30};
  }

  /// Takes into the scale what multiplies `x`, also from before its views.
  const Tensor* without_scale(const Tensor* x, int steps) {  // NOLINT(misc-no-recursion)
    const auto [inner, factor] = unscaled(x);
    scale_ *= factor;
    if (steps == 0 ||
        (inner->operand_of("Reshape") == nullptr && inner->operand_of("Transpose") == nullptr))
      return inner;
    Operands operands = inner->operands;
    operands[0] = without_scale(operands[0], steps - 1);
    return operands == inner->operands ? inner : writer_.write(*inner->node, operands)[0];
  }

  /// `x`, broadcast to the matrices of `all`, and with its leading axes as `heads_`.
  [[nodiscard]] Symbol in_heads(const Tensor& x, const Shape& all) const {
    const Symbol own = with_rank(x.symbol, 2);
    const Integers matrix = matrix_of(own.shape()).extents();
    const Shape full(joined(extents_between(all, 0, all.rank() - 2), matrix));
    return reshaped(x.shape() == full ? x : Tensor{expanded(own, full)},
                    Shape(joined(heads_, matrix)))
        .symbol;
  }

  /// Without the heads that it repeats, if it does so as grouped-query attention does.
  [[nodiscard]] std::optional<Symbol> in_groups(const Tensor& x) const {
    const std::size_t rank = x.source ? x.source->shape().rank() : 0;
    if (rank < 4 || x.source->layout().strides()[rank - 3] != 0) return std::nullopt;
    const Shape& shape = x.source->shape();
    const std::int64_t repeats = shape[rank - 3];
    if (count_between(shape, 0, rank - 2) != heads_[0] * heads_[1] || heads_[1] % repeats != 0 ||
        matrix_of(shape) != matrix_of(x.shape()))
      return std::nullopt;
    return x.source->slice(rank - 3, 0, 1)
        .reshaped({heads_[0], heads_[1] / repeats, shape[rank - 2], shape[rank - 1]});
  }

  [[nodiscard]] std::optional<Symbol> mask_for(const Call& c, DataType type) const {
    const bool is_narrow = std::none_of(addends_.begin(), addends_.end(), [](const Addend& one) {
      return one.condition != nullptr || one.values->is_extreme;
    });
    const DataType wide = is_narrow ? type : accumulator_of(type);
    std::optional<Symbol> sum;
    for (auto addend = addends_.rbegin(); addend != addends_.rend(); ++addend) {
      const bool selects = addend->condition != nullptr;
      Symbol one =
          without_repeats(in_heads(selects ? *addend->condition : *addend->values, addend->scores));
      if (selects) {
        const Symbol rest = sum ? *sum : c.scalar(0, wide);
        sum = addend->when ? where(one, addend->factor, rest) : where(one, rest, addend->factor);
      } else {
        one = GraphAccess::converted(one, wide);
        if (addend->factor != 1) one = one * addend->factor;
        sum = sum ? *sum + one : one;
      }
    }
    return sum;
  }

  const Tensor* write() {
    const Tensor& q = *without_scale(product_->operands[0], 8);
    const Tensor& k = *without_scale(product_->operands[1], 8);
    const Tensor& v = *y_.operands[1];
    Call c = writer_.call_for(*y_.node, *rule_of("Attention"), {&q, &k, &v});
    if (in_float_) c.real = DataType::float32;
    const DataType type = c.in_real(q.symbol).type();
    if (!is_finite(scale_) || scale_ <= 0 || q.shape().empty() || k.shape().empty() ||
        !is_floating_point(type) || c.in_real(v.symbol).type() != type)
      return nullptr;
    const Shape& scores = product_->shape();
    const std::size_t last = scores.rank() - 3;
    heads_ = {count_between(scores, 0, last), scores[last]};
    if (last == 0 && q.source && q.source->shape().rank() == 4 && q.shape()[0] == scores[0] &&
        matrix_of(q.source->shape()) == matrix_of(q.shape()))
      heads_ = extents_between(q.source->shape(), 0, 2);

    std::optional<Symbol> keys = in_groups(k), values = in_groups(v);
    if (!keys || !values || keys->shape()[1] != values->shape()[1]) {
      keys = in_heads(k, scores);
      values = in_heads(v, y_.shape());
    }
    Graph::Named named;
    if (const std::optional<Symbol> sum = mask_for(c, type)) named.push_back(mask(*sum));
    const Symbol o = c.graph.apply(attention(type).scale(scale_), c.in_real(in_heads(q, scores)),
                                   c.in_real(*keys).transposed(), c.in_real(*values), named);
    return writer_.keep(reshaped(Tensor{o}, y_.shape()));
  }

  Writer& writer_;
  const Tensor& y_;
  const Tensor* product_ = nullptr;
  double scale_ = 1;
  bool in_float_ = false;
  std::vector<Addend> addends_;
  Integers heads_;  // The batch and the heads.
};

}  // namespace safednn::detail::onnx
