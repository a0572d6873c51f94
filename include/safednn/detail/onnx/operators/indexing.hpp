#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/detail/onnx/operators/shapes.hpp"
#include "safednn/ops/cumulative_sum.hpp"
#include "safednn/ops/gather.hpp"
#include "safednn/ops/scatter_elements.hpp"
#include "safednn/ops/top_k.hpp"

namespace safednn::detail::onnx {

/// If the host knows that the indices count up by one within `extent`, the first of them.
inline std::optional<std::int64_t> start_of_run(const Symbol& indices, std::int64_t extent) {
  const std::optional<HostConstant> known = GraphAccess::values_of(indices);
  const std::int64_t count = indices.shape().element_count();
  if (!known || count == 0 || count > std::min(extent, known->source->count)) return std::nullopt;
  const std::vector<std::int64_t> all = known->values().cast<std::int64_t>().values();
  const std::int64_t first = all[0] < 0 ? all[0] + extent : all[0];
  if (first < 0 || first > extent - count) return std::nullopt;
  std::int64_t next = all[0];
  return std::all_of(all.begin(), all.end(), [&](std::int64_t one) { return one == next++; })
             ? std::optional(first)
             : std::nullopt;
}

inline Results gathered(const Call& c) {
  const std::size_t axis = c.axis(0);
  const Symbol x = c[0], indices = without_repeats(c[1]);
  const std::optional<std::int64_t> first = start_of_run(indices, x.shape()[axis]);
  const Symbol y = first ? reshaped(x.slice(axis, *first, *first + indices.shape().element_count()),
                                    replaced(x.shape(), axis, indices.shape().extents()))
                         : c.graph.apply(gather(x.type()).axis(axis), x, indices);
  return expanded(y, replaced(x.shape(), axis, c.shape(1).extents()));
}

/// The rows of operand 0 that the last axis of operand 1 points at, once the axes that it indexes,
/// and the `batches` axes before those, are joined into one.
struct Rows {
  Symbol table, indices;
  Integers row;  ///< Its extents.
};

inline Rows rows_of(const Call& c, std::size_t batches) {
  const Shape& shape = c.shape();
  const Symbol tuples = c.as(1, DataType::int64);
  const std::size_t last = axis_of(tuples.shape(), -1);
  const std::int64_t depth = tuples.shape()[last];
  require(batches <= last && depth >= 1 && depth <= Integer(shape.rank()) - Integer(batches), [&] {
    return message("the indices ", tuples.shape(), " do not suit ", shape,
                   ". Run onnx.checker on the model.");
  });
  const std::size_t end = batches + static_cast<std::size_t>(depth);
  const auto whole = [&](std::int64_t value) {
    return c.scalar(static_cast<double>(value), DataType::int64);
  };
  const Shape one_each = tuples.shape().with(last, 1);

  Symbol index = whole(0), is_valid = c.scalar(1, DataType::uint8);
  for (std::size_t axis = 0; axis < end; ++axis) {
    const std::int64_t place = Integer(axis) - Integer(batches);
    const Symbol extent = whole(shape[axis]);
    const Symbol given =
        place < 0 ? c.positions(one_each, axis) : tuples.slice(last, place, place + 1);
    const Symbol own = where(given < 0, given + extent, given);
    is_valid = logical_and(is_valid, logical_and(own >= 0, own < extent));
    index = index * extent + own;
  }
  const std::int64_t rows = count_between(shape, 0, end);
  return {reshaped(c[0], {rows, count_between(shape, end, shape.rank())}),
          where(is_valid, index, whole(rows))
              .reshaped({one_each.element_count()}),  // Still out of range.
          extents_between(shape, end, shape.rank())};
}

inline Results gathered_rows(const Call& c) {
  const Rows rows = rows_of(c, static_cast<std::size_t>(c.node.integer("batch_dims", 0)));
  return reshaped(c.graph.apply(gather(rows.table.type()).axis(0), rows.table, rows.indices),
                  Shape(joined(extents_between(c.shape(1), 0, c.shape(1).rank() - 1), rows.row)));
}

inline Symbol scattered(const Call& c, std::size_t axis, const Symbol& x, const Symbol& indices,
                        const Symbol& updates) {
  return c.graph.apply(
      scatter_elements(x.type()).axis(axis).add(c.node.text("reduction", "none") == "add"), x,
      indices, updates);
}

inline Results scattered_rows(const Call& c) {
  const Rows rows = rows_of(c, 0);
  const Shape all{rows.indices.shape()[0], rows.table.shape()[1]};
  const Symbol indices = rows.indices.reshaped(all.with(1, 1)).broadcast_to(all);
  return reshaped(scattered(c, 0, rows.table, indices, reshaped(c[2], all)), c.shape());
}

inline Results one_hot(const Call& c) {
  const Shape longer(joined(c.shape().extents(), {1}));
  const std::size_t axis = axis_of(longer, c.node.integer("axis", -1));
  Integers extents = c.shape().extents();
  extents.insert(axis, 1);
  const Symbol given = c.as(0, DataType::int64).reshaped(Shape(extents)),
               values = c[2].reshaped({2});
  const Symbol index = where(given < 0, given + c.integer(1), given);
  const Symbol is_hot = equal(index, c.positions(Shape(extents).with(axis, c.integer(1)), axis));
  return Tensor{where(is_hot, values.slice(0, 1, 2), values.slice(0, 0, 1)), std::nullopt,
                c.tensor(2).is_bool};
}

inline std::vector<Rule> indexing_rules() {
  using C = const Call&;
  using R = Results;
  return {
      {"Gather", gathered, "xx", "axis"},
      {"GatherElements",
       [](C c) -> R {
         return c.graph.apply(gather_elements(c[0].type()).axis(c.axis(0)), c[0], c[1]);
       },
       "xx", "axis"},
      {"GatherND", gathered_rows, "xx", "batch_dims"},
      {"ScatterElements", [](C c) -> R { return scattered(c, c.axis(0), c[0], c[1], c[2]); }, "xxx",
       "axis reduction=none|add"},
      {"ScatterND", scattered_rows, "xmx", "reduction=none|add"},
      {"OneHot", one_hot, "xhx", "axis"},
      {"TopK",
       [](C c) -> R {
         return c.graph.apply_all(top_k(c[0].type())
                                      .k(c.integer(1))
                                      .axis(c.axis(-1))
                                      .smallest(!c.node.flag("largest", true)),
                                  c[0]);
       },
       "xh", "axis largest sorted", Range::kept, 2},
      {"CumSum",
       [](C c) -> R {
         return c.graph.apply(cumulative_sum(c[0].type())
                                  .axis(c.integer(1))
                                  .exclusive(c.node.flag("exclusive"))
                                  .reverse(c.node.flag("reverse")),
                              c[0]);
       },
       "xh", "exclusive reverse", Range::grown},
  };
}

}  // namespace safednn::detail::onnx
