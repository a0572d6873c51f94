#pragma once

// How the gather and scatter kernels get from an index to a place in a table.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/specs/indexing.hpp"

namespace safednn::detail {

struct IndexRule {
  const char* operand;  ///< What the error calls the indices.
  bool wraps = true;    ///< Whether a negative one counts from the end.
};

/// Gives the source `is_valid(a, index)`, which reports one that is not, and `wrapped(a, index)`.
inline void define_index_rule(KernelCall& call, const Indexing& indexing, const IndexRule& rule) {
  call.checks_values();
  call.int64_argument("table_extent", indexing.extent());
  call.define(message("bool is_valid(const Arguments& a, int64_t i) { return in_range(a, \"",
                      rule.operand, "\", i, ", rule.wraps ? "-a.table_extent" : "0",
                      ", a.table_extent - 1); }"));
  call.define(
      "int64_t wrapped(const Arguments& a, int64_t i) { return i < 0 ? i + a.table_extent : i; }");
}

/// `Indexing::in_table`, with the alignment that is left at every index.
inline TensorRef in_table(const Indexing& indexing, const TensorRef& table) {
  TensorRef start = table.as(indexing.in_table(table.layout));
  if (indexing.extent() > 1) start.alignment = table.narrowed(indexing.axis(), 1, 1).alignment;
  return start;
}

/// The most neighbours that share an index, and that one access takes from `table` and from
/// `selection`. Those and the indices are the first three tensors of `loops`.
inline std::int64_t widest_indexed_pack(const Iteration& loops, const TensorRef& table,
                                        const TensorRef& selection) {
  const std::size_t last = loops.last();
  if (loops.strides[2][last] != 0) return 1;
  return std::min(widest_pack(table, loops.extents, loops.strides[0], last),
                  widest_pack(selection, loops.extents, loops.strides[1], last));
}

}  // namespace safednn::detail
