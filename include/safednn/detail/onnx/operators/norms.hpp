#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "safednn/detail/onnx/operators/reductions.hpp"
#include "safednn/ops/local_response.hpp"
#include "safednn/ops/normalization.hpp"

namespace safednn::detail::onnx {

/// With the operands 1 and 2, in this shape, as its scale and its bias.
template <class Builder>
Symbol normalized(const Call& c, const Builder& builder, const Symbol& x, const Shape& parameters) {
  Graph::Named named;
  const auto parameter = [&](std::size_t i) {
    return reshaped(
        expanded(with_rank(c[i], parameters.rank()), common_shape(c.shape(i), parameters)),
        parameters);
  };
  if (c.has(1)) named.push_back(scale(parameter(1)));
  if (c.has(2)) named.push_back(bias(parameter(2)));
  return c.graph.apply(
      builder.epsilon(c.node.real("epsilon", 1e-5F)).scale(c.has(1)).bias(c.has(2)), x, named);
}

/// What a norm gives is small, unless its parameters are not.
inline Symbol lowered_again(const Call& c, const Symbol& y) {
  const bool is_small = !c.tensor(0).is_constant && !(c.has(1) && c.tensor(1).is_extreme) &&
                        !(c.has(2) && c.tensor(2).is_extreme);
  return is_small && y.type() == DataType::float32 ? y.to(c.lowered) : y;
}

/// Those from `axis` on; or, for a norm that was recognised, any.
inline Integers normalized_axes(const Node& node, const Shape& shape) {
  if (node.find("axes") != nullptr) return node.list("axes");
  return counting(axis_of(shape, node.integer("axis", -1)), shape.rank());
}

template <bool centres>
Results normalize_rows(const Call& c) {
  const std::size_t rank = c.shape().rank();
  const Integers axes = normalized_axes(c.node, c.shape());
  Integers order;
  for (const std::int64_t axis : counting(0, rank)) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) order.push_back(axis);
  }
  order = joined(order, axes);

  const Symbol given = c[0], x = permuted(given, order);
  const Shape row(extents_between(x.shape(), rank - axes.size(), rank));
  const Symbol y = centres ? normalized(c, layer_norm(x.type()).last_axes(axes.size()), x, row)
                           : normalized(c, rms_norm(x.type()).last_axes(axes.size()), x, row);
  std::vector<Symbol> results{permuted(lowered_again(c, y), inverse_of(order))};
  if (c.node.outputs.size() > 1) {
    const Symbol wide = given.to(accumulator_of(given.type())),
                 mean = reduced(c, Reducer::mean, wide, axes);
    const Symbol variance = reduced(c, Reducer::mean, (wide - mean) * (wide - mean), axes);
    results.insert(results.end(), {mean, rsqrt(variance + c.node.real("epsilon", 1e-5F))});
  }
  return results;
}

inline Results normalize_groups(const Call& c) {
  const Symbol x = c[0];
  const std::int64_t channels = x.shape()[1], groups = c.node.integer("num_groups", channels);
  const auto builder = group_norm(x.type()).groups(groups);
  if (groups < 1 || !c.has(1) || c.shape(1) != Shape{groups} || groups == channels)
    return lowered_again(c, normalized(c, builder, x, {channels}));

  // Opset 18 has a parameter for each group.
  const auto each = [&](std::size_t i) {
    return c[i]
        .reshaped({groups, 1})
        .broadcast_to({groups, channels / groups})
        .reshaped({channels});
  };
  return c.graph.apply(builder.epsilon(c.node.real("epsilon", 1e-5F)), x,
                       {scale(each(1)), bias(each(2))});
}

inline Results normalize_batch(const Call& c) {
  const Symbol x = c[0];
  const auto parameter = [&](std::size_t i) { return c.as(i, accumulator_of(x.type())); };
  const auto builder = batch_norm(x.type()).epsilon(c.node.real("epsilon", 1e-5F));
  if (c.node.flag("training_mode"))
    return c.graph.apply(builder.running_statistics(false), x,
                         {scale(parameter(1)), bias(parameter(2))});
  return c.graph.apply(builder, x,
                       {scale(parameter(1)), bias(parameter(2)), running_mean(parameter(3)),
                        running_variance(parameter(4))});
}

inline Results normalize_locally(const Call& c) {
  return c.graph.apply(local_response_norm(c[0].type())
                           .size(c.node.integer("size"))
                           .alpha(c.node.real("alpha", 1e-4F))
                           .beta(c.node.real("beta", 0.75))
                           .offset(c.node.real("bias", 1)),
                       c[0]);
}

inline std::vector<Rule> norm_rules() {
  return {
      {"LayerNormalization", normalize_rows<true>, "xxx", "axis epsilon stash_type", Range::bounded,
       3},
      {"RMSNormalization", normalize_rows<false>, "xx", "axis epsilon stash_type", Range::bounded},
      {"GroupNormalization", normalize_groups, "xxx", "num_groups epsilon stash_type",
       Range::bounded},
      {"InstanceNormalization", normalize_groups, "xxx", "epsilon", Range::bounded},
      {"BatchNormalization", normalize_batch, "xmmmm", "epsilon momentum training_mode",
       Range::bounded},
      {"LRN", normalize_locally, "x", "alpha beta bias size"},
  };
}

}  // namespace safednn::detail::onnx
