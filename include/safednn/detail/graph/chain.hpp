#pragma once

// A chain of pointwise nodes, as one expression for the map kernel or as part of a cuDNN graph.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/cudnn/cudnn_graph.hpp"
#include "safednn/detail/kernels/activation.hpp"
#include "safednn/ops/common/definition.hpp"

namespace safednn::detail {

/// Whether `layout` has one value for each index of `shape` along `axis`, side by side.
inline bool is_per_channel(const Layout& layout, const Shape& shape, std::size_t axis) {
  return of_rank(layout, shape.rank()) == Layout(along_axis(shape, axis));
}

class Chain {
 public:
  /// What a link reads: the value so far, a number, or one of `inputs()`.
  struct Side {
    std::optional<double> number{};
    std::optional<std::size_t> input{};

    [[nodiscard]] bool is_previous() const noexcept { return !number && !input; }
  };

  /// For the link that will read `tensor`.
  [[nodiscard]] Side side_for(const TensorRef& tensor) {
    const auto same = [&](const TensorRef& one) { return one.buffer == tensor.buffer; };
    const auto index = static_cast<std::size_t>(std::find_if(inputs_.begin(), inputs_.end(), same) -
                                                inputs_.begin());
    if (index == inputs_.size()) inputs_.push_back(tensor);
    return {std::nullopt, index};
  }

  /// `operation` has one of `sides` for each operand, and a result of `type`.
  void add(const Pointwise& operation, DataType type, const std::vector<Side>& sides) {
    std::vector<std::string> texts;
    texts.reserve(sides.size());
    for (const Side& side : sides) texts.push_back(text_of(side, type));
    const std::string formula = operation.formula(texts);
    expression_ = expression_.empty()
                      ? formula
                      : message("[&](auto v) { return ", formula, "; }(", expression_, ')');
    links_.push_back({sides, operation.activation, operation.kind});
  }

  /// Starts from the values that are in `y`.
  void start_from(const TensorRef& y) { expression_ = text_of(side_for(y), y.type); }

  [[nodiscard]] bool empty() const noexcept { return links_.empty(); }
  [[nodiscard]] const std::string& expression() const noexcept { return expression_; }
  [[nodiscard]] const std::vector<TensorRef>& inputs() const noexcept { return inputs_; }

  /// For a chain that `start_from` began on a result with its channels on `axis`. cuDNN's `result`
  /// has them on `cudnn_axis`. What it returns borrows this chain, and throws `Unsupported` for
  /// what cuDNN cannot fuse.
  [[nodiscard]] CudnnGraph::Sequel sequel(std::size_t axis, std::size_t cudnn_axis) const {
    return [&chain = *this, axis, cudnn_axis](CudnnGraph& g, CudnnGraph::Value value,
                                              const TensorRef& result) {
      const Shape channels = along_axis(result.shape(), cudnn_axis);
      const auto other = [&](const Side& side) {
        if (side.number) return g.constant(static_cast<float>(*side.number), channels.rank());
        const Layout& y = chain.inputs_[0].layout;
        const TensorRef* const tensor = side.input ? &chain.inputs_[*side.input] : nullptr;
        require<Unsupported>(
            tensor != nullptr && tensor->alignment >= default_alignment &&
                (tensor->layout == y || is_per_channel(tensor->layout, y.shape(), axis)),
            [] { return "it is given only aligned operands, per channel or like the result"; });
        return g.input(
            tensor->as(tensor->layout == y ? result.layout : result.layout.dense(channels)));
      };
      for (const Link& link : chain.links_) value = fuse(g, link, value, other);
      return value;
    };
  }

 private:
  /// cuDNN can be given only an activation or an operator.
  struct Link {
    std::vector<Side> sides;
    std::optional<Activation> activation{};
    std::optional<Operator> kind{};
  };

  static std::string text_of(const Side& side, DataType type) {
    if (side.number) return message(accumulator_of(type), '(', exact_literal(*side.number), ')');
    return side.input ? message('x', *side.input) : "v";
  }

  static CudnnGraph::Value fuse(CudnnGraph& g, const Link& link, CudnnGraph::Value value,
                                FunctionRef<CudnnGraph::Value(const Side&)> other) {
    if (link.activation && CudnnGraph::has(*link.activation))
      return g.activate(*link.activation, value);
    const bool on_left = link.sides[0].is_previous();
    const Side& side = on_left ? link.sides.back() : link.sides.front();
    if (link.kind == Operator::add) return g.add(value, other(side));
    if (link.kind == Operator::multiply) return g.multiply(value, other(side));
    if (link.kind == Operator::subtract && on_left) return g.subtract(value, other(side));
    if (link.kind == Operator::divide && on_left) return g.divide(value, other(side));
    throw Unsupported("cuDNN is not given every operation of this chain");
  }

  std::vector<Link> links_;
  std::vector<TensorRef> inputs_;
  std::string expression_;
};

}  // namespace safednn::detail
