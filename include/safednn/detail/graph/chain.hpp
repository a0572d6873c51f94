#pragma once

// The pointwise nodes of a piece, as one expression for a kernel or as part of a cuDNN graph.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/cudnn/cudnn_graph.hpp"
#include "safednn/detail/kernels/activation.hpp"
#include "safednn/detail/kernels/sequel.hpp"
#include "safednn/ops/common/definition.hpp"

namespace safednn::detail {

/// Whether `layout` has one value for each index of `shape` along `axis`, side by side.
inline bool is_per_channel(const Layout& layout, const Shape& shape, std::size_t axis) {
  return of_rank(layout, shape.rank()) == Layout(along_axis(shape, axis));
}

class Chain {
 public:
  /// What a link reads: a number, one of `inputs()`, or the result of an earlier link.
  struct Side {
    std::optional<double> number{};
    std::optional<std::size_t> input{}, link{};
  };

  /// For the link that will read `tensor`.
  [[nodiscard]] Side side_for(const TensorRef& tensor) {
    const auto same = [&](const TensorRef& one) { return one.buffer == tensor.buffer; };
    const auto index = static_cast<std::size_t>(std::find_if(inputs_.begin(), inputs_.end(), same) -
                                                inputs_.begin());
    if (index == inputs_.size()) inputs_.push_back(tensor);
    return {std::nullopt, index};
  }

  /// `operation` has one of `sides` for each operand, and a result of `type`. Returns that.
  [[nodiscard]] Side add(const Pointwise& operation, DataType type, std::vector<Side> sides) {
    for (auto side = sides.begin(); side != sides.end(); ++side) {
      const auto is_same = [&](const Side& other) { return other.link == side->link; };
      if (side->link && std::none_of(sides.begin(), side, is_same)) ++links_[*side->link].readers;
    }
    links_.push_back({operation, type, std::move(sides)});
    return {std::nullopt, std::nullopt, links_.size() - 1};
  }

  /// Starts from the values that are in `y`.
  [[nodiscard]] Side start_from(const TensorRef& y) {
    return add({"", [](const std::vector<std::string>& x) { return x[0]; }}, y.type, {side_for(y)});
  }

  [[nodiscard]] const std::vector<TensorRef>& inputs() const noexcept { return inputs_; }

  /// For the result of the last link. One that several links read is computed first, and named.
  [[nodiscard]] std::string expression() const {
    std::vector<std::string> texts;
    for (const Link& link : links_) texts.push_back(text_of(link, texts));
    std::string whole = texts.back();
    for (std::size_t i = links_.size(); i-- > 0;) {
      if (links_[i].readers > 1) whole = with_value(message('t', i), texts[i], whole);
    }
    return whole;
  }

  /// For a chain that `start_from` began.
  [[nodiscard]] Sequel as_sequel() const {
    return {expression(), {inputs_.begin() + 1, inputs_.end()}};
  }

  /// For a chain that `start_from` began on a result with its channels on `axis`. cuDNN's `result`
  /// has them on `cudnn_axis`. What it returns borrows this chain, and throws `Unsupported` for
  /// what cuDNN cannot fuse.
  [[nodiscard]] CudnnGraph::Sequel sequel(std::size_t axis, std::size_t cudnn_axis) const {
    return [&chain = *this, axis, cudnn_axis](CudnnGraph& g, CudnnGraph::Value value,
                                              const TensorRef& result) {
      const Shape channels = along_axis(result.shape(), cudnn_axis);
      std::vector<CudnnGraph::Value> values{value};
      const auto other = [&](const Side& side) {
        require<Unsupported>(!side.link || chain.links_[*side.link].readers == 1,
                             [] { return "it is given no value with several readers"; });
        if (side.link) return values[*side.link];
        if (side.number) return g.constant(static_cast<float>(*side.number), channels.rank());
        const Layout& y = chain.inputs_[0].layout;
        const TensorRef* const tensor = &chain.inputs_[*side.input];
        require<Unsupported>(
            tensor->alignment >= default_alignment &&
                (tensor->layout == y || is_per_channel(tensor->layout, y.shape(), axis)),
            [] { return "it is given only aligned operands, per channel or like the result"; });
        return g.input(
            tensor->as(tensor->layout == y ? result.layout : result.layout.dense(channels)));
      };
      for (std::size_t i = 1; i < chain.links_.size(); ++i)
        values.push_back(fuse(g, chain.links_[i], other));
      return values.back();
    };
  }

 private:
  struct Link {
    Pointwise operation;
    DataType type;
    std::vector<Side> sides;
    std::size_t readers = 0;
  };

  static std::string with_value(const std::string& name, const std::string& value,
                                const std::string& code) {
    return message("[&](auto ", name, ") { return ", code, "; }(", value, ')');
  }

  /// `earlier` are the texts of the links before it.
  [[nodiscard]] std::string text_of(const Link& link,
                                    const std::vector<std::string>& earlier) const {
    std::optional<std::size_t> previous;
    std::vector<std::string> texts;
    for (const Side& side : link.sides) {
      if (side.number) {
        const DataType type = link.operation.number_type.value_or(link.type);
        texts.push_back(message(accumulator_of(type), '(', exact_literal(*side.number), ')'));
      } else if (side.input) {
        texts.push_back(message('x', *side.input));
      } else if (links_[*side.link].readers > 1) {
        texts.push_back(message('t', *side.link));
      } else {
        if (!previous) previous = side.link;
        texts.push_back(previous == side.link ? "v" : earlier[*side.link]);
      }
    }
    const std::string formula = link.operation.formula(texts);
    return previous ? with_value("v", earlier[*previous], formula) : formula;
  }

  /// cuDNN can be given only an activation or one of four operators, on what comes from the
  /// product. So it never sees a third operand, or another type than the product's.
  static CudnnGraph::Value fuse(CudnnGraph& g, const Link& link,
                                FunctionRef<CudnnGraph::Value(const Side&)> value_of) {
    const std::optional<Activation>& activation = link.operation.activation;
    const std::optional<Operator>& kind = link.operation.kind;
    const bool on_left = link.sides.front().link.has_value();
    const Side& own = on_left ? link.sides.front() : link.sides.back();
    const Side& other = on_left ? link.sides.back() : link.sides.front();
    if (own.link) {
      const CudnnGraph::Value value = value_of(own);
      if (activation && CudnnGraph::has(*activation)) return g.activate(*activation, value);
      if (kind == Operator::add) return g.add(value, value_of(other));
      if (kind == Operator::multiply) return g.multiply(value, value_of(other));
      if (kind == Operator::subtract && on_left) return g.subtract(value, value_of(other));
      if (kind == Operator::divide && on_left) return g.divide(value, value_of(other));
    }
    throw Unsupported("cuDNN is not given every operation of this chain");
  }

  std::vector<Link> links_;
  std::vector<TensorRef> inputs_;
};

}  // namespace safednn::detail
