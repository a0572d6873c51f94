#pragma once

// The operators that make or rearrange tensors, and compute nothing.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "safednn/detail/onnx/call.hpp"
#include "safednn/ops/concat.hpp"
#include "safednn/ops/depth_to_space.hpp"
#include "safednn/ops/pad.hpp"
#include "safednn/ops/slice.hpp"

namespace safednn::detail::onnx {

/// The shape with the fewest axes of which both of these only join some. Nothing if there is none.
inline std::optional<Shape> finer_than(const Shape& a, const Shape& b) {
  std::set<std::int64_t> cuts{1};
  for (const Shape* const shape : {&a, &b}) {
    for (std::size_t end = 1; end <= shape->rank(); ++end)
      cuts.insert(count_between(*shape, 0, end));
  }
  Integers extents;
  for (auto before = cuts.begin(), cut = std::next(before); cut != cuts.end(); before = cut++) {
    if (*before == 0 || *cut % *before != 0 || extents.size() == max_rank) return std::nullopt;
    extents.push_back(*cut / *before);
  }
  return Shape(extents);
}

inline Tensor reshaped(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return {x.symbol, x.source};
  const Symbol& source = x.source ? *x.source : x.symbol;
  Tensor y{reshaped(source, shape)};
  if (!detail::reshaped(source.layout(), shape))
    y.source = reshaped(source, finer_than(source.shape(), shape).value_or(source.shape()));
  return y;
}

/// As Python counts and clamps it.
inline std::int64_t clamped_index(std::int64_t index, std::int64_t extent) {
  return std::clamp<std::int64_t>(index < 0 ? index + extent : index, 0, extent);
}

inline Results shape_of(const Call& c) {
  const std::int64_t rank = Integer(c.shape().rank());
  const std::int64_t first = clamped_index(c.node.integer("start", 0), rank);
  const std::int64_t end = std::max(first, clamped_index(c.node.integer("end", rank), rank));
  return c.constant({{end - first}, {c.shape().begin() + first, c.shape().begin() + end}},
                    DataType::int64);
}

inline Results constant_of_shape(const Call& c) {
  const Attribute* const value = c.node.find("value");
  const Shape shape(c.list(0));
  if (value == nullptr || !value->tensor) return expanded(c.scalar(0, DataType::float32), shape);
  const StoredTensor& one = *value->tensor;
  const Symbol x = GraphAccess::constant(c.graph, one.values->source->type, *one.values, "");
  return Tensor{expanded(reshaped(x, {}), shape), std::nullopt, one.element.is_bool()};
}

inline Results range(const Call& c) {
  const double first = c.number(0), step = c.number(2);
  const double count = std::ceil((c.number(1) - first) / step);
  require<Unsupported>(!is_nan(count) && count <= double{longest_range}, [&] {
    return message("it has ", count, " elements, over the limit of 2^24. Check its inputs.");
  });
  HostTensor<double> all({static_cast<std::int64_t>(std::max(count, 0.0))});
  double next = 0;
  for (double& value : all.values()) value = first + next++ * step;
  return c.constant(all, c.tensor(0).symbol.type());
}

/// How far above the main diagonal each element of the last two axes lies.
inline Symbol diagonals(const Call& c) {
  const std::size_t row = axis_of(c.shape(), -2);
  return c.positions(c.shape(), row + 1) - c.positions(c.shape(), row);
}

inline Results eye_like(const Call& c) {
  const Symbol ones =
      equal(diagonals(c), c.scalar(static_cast<double>(c.node.integer("k", 0)), DataType::int64));
  if (c.node.find("dtype") == nullptr) return ones.to(c.tensor(0).symbol.type());
  const ElementType type(c.node.integer("dtype"));
  return Tensor{ones.to(*type.type()), std::nullopt, type.is_bool()};
}

inline Results triangle(const Call& c) {
  const Symbol above = diagonals(c), k = c.scalar(c.has(1) ? c.number(1) : 0, DataType::int64);
  return where(c.node.flag("upper", true) ? above >= k : above <= k, c[0], 0);
}

inline Results reshape(const Call& c) {
  Integers extents = c.list(1);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 0 && !c.node.flag("allowzero")) extents[axis] = c.shape()[axis];
  }
  std::int64_t* const open = std::find(extents.begin(), extents.end(), -1);
  if (open != extents.end()) {
    *open = 1;
    *open = c.shape().element_count() / std::max<std::int64_t>(Shape(extents).element_count(), 1);
  }
  return reshaped(c.tensor(0), Shape(extents));
}

inline Shape as_matrix(const Shape& shape, std::int64_t axis) {
  const std::size_t cut = axis == Integer(shape.rank()) ? shape.rank() : axis_of(shape, axis);
  return {count_between(shape, 0, cut), count_between(shape, cut, shape.rank())};
}

/// For each axis of `shape`, whether it is among `axes`.
inline std::vector<bool> marked(const Shape& shape, const std::vector<std::int64_t>& axes) {
  std::vector<bool> marks(shape.rank());
  for (const std::int64_t axis : axes) marks[axis_of(shape, axis)] = true;
  return marks;
}

inline Results squeeze(const Call& c) {
  const std::vector<std::int64_t> axes = c.list(1, "axes");
  const std::vector<bool> goes = marked(c.shape(), axes);
  Integers extents;
  for (std::size_t axis = 0; axis < goes.size(); ++axis) {
    if (axes.empty() ? c.shape()[axis] != 1 : !goes[axis]) extents.push_back(c.shape()[axis]);
  }
  return reshaped(c.tensor(0), Shape(extents));
}

inline Results unsqueeze(const Call& c) {
  const std::vector<std::int64_t> axes = c.list(1, "axes");
  const std::vector<bool> is_new =
      marked(Shape(Integers::filled(c.shape().rank() + axes.size(), 1)), axes);
  Integers extents;
  std::size_t next = 0;
  for (const bool added : is_new) extents.push_back(added ? 1 : c.shape()[next++]);
  return reshaped(c.tensor(0), Shape(extents));
}

/// Where a reshape has only joined axes, the order that moves them together. Or else nothing.
inline std::optional<Integers> order_of_source(const Shape& source, const Shape& shape,
                                               const Integers& order) {
  std::vector<Integers> groups;
  std::size_t next = 0;
  for (const std::int64_t extent : shape) {
    const std::size_t first = next;
    while (next < source.rank() &&
           (count_between(source, first, next) < extent || source[next] == 1))
      ++next;
    if (count_between(source, first, next) != extent) return std::nullopt;
    groups.push_back(counting(first, next));
  }
  Integers all;
  for (const std::int64_t axis : order) all = joined(all, groups[static_cast<std::size_t>(axis)]);
  return all.size() == source.rank() ? std::optional(all) : std::nullopt;
}

inline Results transpose(const Call& c) {
  const Tensor& x = c.tensor(0);
  Integers order = c.node.list("perm");
  if (order.empty()) {
    order = counting(0, x.shape().rank());
    std::reverse(order.begin(), order.end());
  }
  Tensor y{permuted(x.symbol, order)};
  if (x.source) {
    if (const auto moved = order_of_source(x.source->shape(), x.shape(), order))
      y.source = permuted(*x.source, *moved);
  }
  return y;
}

inline Results tile(const Call& c) {
  const Integers repeats = c.list(1);
  Tensor x{c.tensor(0).symbol};
  for (std::size_t axis = 0; axis < c.shape().rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Shape shape = x.shape();
    const Symbol all = x.symbol.reshaped(replaced(shape, axis, {1, shape[axis]}))
                           .broadcast_to(replaced(shape, axis, {repeats[axis], shape[axis]}));
    x = reshaped(Tensor{all}, shape.with(axis, repeats[axis] * shape[axis]));
  }
  return x;
}

inline Symbol concatenated(const Call& c, const std::vector<Symbol>& all, std::size_t axis) {
  std::vector<Symbol> parts;
  std::copy_if(all.begin(), all.end(), std::back_inserter(parts), [&](const Symbol& x) {
    return !x.shape().empty() || (x.shape().rank() > axis && x.shape()[axis] > 0);
  });
  if (parts.size() <= 1) return parts.empty() ? all[0] : parts[0];
  return c.graph.apply(concat(parts[0].type()).axis(axis), parts);
}

inline Results concatenate(const Call& c) {
  std::vector<Symbol> all{c[0]};
  Shape longest = c.shape();  // PyTorch joins an empty vector to a tensor of any rank.
  for (std::size_t i = 1; i < c.operands.size(); ++i) {
    all.push_back(c[i]);
    if (c.shape(i).rank() > longest.rank()) longest = c.shape(i);
  }
  return concatenated(c, all, axis_of(longest, c.node.integer("axis")));
}

inline Results split_up(const Call& c) {
  const std::size_t axis = c.axis(0);
  const std::int64_t extent = c.shape()[axis], count = Integer(c.node.outputs.size());
  std::vector<std::int64_t> sizes = c.list(1, "split");
  for (std::int64_t left = extent; !c.has(1) && Integer(sizes.size()) < count; left -= sizes.back())
    sizes.push_back(std::min(left, divide_up(extent, count)));
  std::vector<Symbol> parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    parts.push_back(c.tensor(0).symbol.slice(axis, start, start + std::min(size, extent + 1)));
    start += size;
  }
  require(start == extent, [&] {
    return message("its parts add up to ", start, ", but the axis has ", extent,
                   ". Check the sizes of the model's inputs.");
  });
  return parts;
}

inline Results sliced(const Call& c) {
  const Integers starts = c.list(1), ends = c.list(2);
  const Integers axes = c.has(3) ? Integers(c.list(3)) : counting(0, starts.size());
  const Integers steps = c.has(4) ? Integers(c.list(4)) : Integers::filled(starts.size(), 1);
  Symbol x = c.tensor(0).symbol;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::size_t axis = axis_of(x.shape(), axes[i]);
    const std::int64_t extent = x.shape()[axis], begin = clamped_index(starts[i], extent);
    const std::int64_t end = std::max(begin, clamped_index(ends[i], extent));
    if (steps[i] <= 0) {
      x = c.graph.apply(slice(x.type()).range(axis, begin, ends[i], steps[i]), x);
    } else if (end - begin < extent || steps[i] > 1) {
      x = x.slice(axis, begin, end, steps[i]);
    }
  }
  return x;
}

inline Results padded(const Call& c) {
  const std::size_t rank = c.shape().rank();
  const std::vector<std::int64_t> pads = c.list(1);
  const Integers axes = c.has(3) ? Integers(c.list(3)) : counting(0, rank);
  require(pads.size() == 2 * axes.size(), [&] {
    return message("it has ", pads.size(), " pads for ", axes.size(),
                   " axes. Run onnx.checker on the model.");
  });
  Integers before = Integers::filled(rank, 0), after = before;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axis_of(c.shape(), axes[i])] = pads[i];
    after[axis_of(c.shape(), axes[i])] = pads[axes.size() + i];
  }
  if (before == after && before == Integers::filled(rank, 0)) return c.tensor(0).symbol;

  constexpr std::array modes{PadMode::constant, PadMode::reflect, PadMode::edge, PadMode::wrap};
  const PadMode mode =
      modes.at(index_in({"constant", "reflect", "edge", "wrap"}, c.node.text("mode", "constant")));
  const bool has_value = mode == PadMode::constant && c.has(2) && !c.shape(2).empty();
  const Symbol x = has_value && c.tensor(2).is_extreme ? c.as(0, c.tensor(2).symbol.type()) : c[0];
  const auto builder = pad(x.type()).before(before).after(after).mode(mode);
  return c.graph.apply(has_value ? builder.value(c.number(2)) : builder, x);
}

template <bool to_space>
Results move_blocks(const Call& c) {
  const Symbol x = c[0];
  return c.graph.apply((to_space ? depth_to_space(x.type()) : space_to_depth(x.type()))
                           .block(c.node.integer("blocksize"))
                           .order(c.node.text("mode", "DCR") == "DCR" ? DepthOrder::block_first
                                                                      : DepthOrder::channel_first),
                       x);
}

/// The operands are the condition, the results of one branch, and those of the other.
inline Results taken_branch(const Call& c) {
  const std::size_t count = c.node.outputs.size(), first = c.number(0) != 0 ? 1 : 1 + count;
  Results results(std::vector<Symbol>{});
  for (std::size_t i = first; i < first + count; ++i)
    results.all.push_back({c.tensor(i).symbol, c.tensor(i).source, c.tensor(i).is_bool});
  return results;
}

inline std::vector<Rule> shape_rules() {
  using C = const Call&;
  using R = Results;
  constexpr std::size_t any = SIZE_MAX;
  return {
      {"Shape", shape_of, "t", "start end"},
      {"Size",
       [](C c) -> R {
         return c.scalar(static_cast<double>(c.shape().element_count()), DataType::int64);
       },
       "t"},
      {"ConstantOfShape", constant_of_shape, "h", "value"},
      {"Range", range, "hhh", "stash_type"},
      {"EyeLike", eye_like, "t", "dtype k"},
      {"Trilu", triangle, "xh", "upper"},
      {"Identity", [](C c) -> R { return reshaped(c.tensor(0), c.shape()); }, "x"},
      {"If", taken_branch, "hx*", "", Range::kept, any},
      {"Reshape", reshape, "xh", "allowzero"},
      {"Flatten",
       [](C c) -> R {
         return reshaped(c.tensor(0), as_matrix(c.shape(), c.node.integer("axis", 1)));
       },
       "x", "axis"},
      {"Squeeze", squeeze, "xh", "axes"},
      {"Unsqueeze", unsqueeze, "xh", "axes"},
      {"Transpose", transpose, "x", "perm"},
      {"Expand",
       [](C c) -> R {
         return expanded(c.tensor(0).symbol, common_shape(c.shape(), Shape(c.list(1))));
       },
       "xh"},
      {"Tile", tile, "xh"},
      {"Concat", concatenate, "x*", "axis"},
      {"Split", split_up, "xh", "axis split num_outputs", Range::kept, any},
      {"Slice", sliced, "xhhhh"},
      {"Pad", padded, "xhhh", "mode=constant|reflect|edge|wrap"},
      {"DepthToSpace", move_blocks<true>, "x", "blocksize mode=DCR|CRD"},
      {"SpaceToDepth", move_blocks<false>, "x", "blocksize mode=DCR|CRD"},
  };
}

}  // namespace safednn::detail::onnx
