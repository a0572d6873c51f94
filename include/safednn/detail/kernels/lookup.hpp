#pragma once

// The kernel of a gather and of an embedding.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "safednn/detail/kernels/indices.hpp"
#include "safednn/detail/kernels/sequel.hpp"

namespace safednn::detail {

/// Each thread takes ITEMS packs. It loads all their indices, and then all their values.
inline constexpr const char* lookup_source = R"cuda(
  void kernel(const Arguments& a) {
    const index first = index(blockIdx.x) * (THREADS * ITEMS) + threadIdx.x;
    Position<RANK> at[ITEMS];
    int64_t chosen[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      at[item] = Position<RANK>(min(first + item * THREADS, index(a.count) - 1), a.extent);
      chosen[item] = a.indices[at[item].offset(a.indices_stride)];
    }
    Pack<T, LANES> values[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      for (T& value : values[item].lane) value = narrow<T>(__int_as_float(0x7fffffff));
      if (!is_valid(a, chosen[item])) continue;
      values[item] = load<LANES>(a.table + wrapped(a, chosen[item]) * a.pitch +
                                 at[item].offset(a.table_stride));
    }
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      if (first + item * THREADS >= index(a.count)) return;
      finish(a, at[item], values[item]);
      store(a.y + at[item].offset(a.y_stride), values[item]);
    }
  }
)cuda";

/// Copies the elements of `table` that `indices` select into `y`, which is not empty.
inline KernelCall lookup_kernel(const char* name, const Indexing& indexing, const IndexRule& rule,
                                const TensorRef& table, const TensorRef& indices,
                                const TensorRef& y, const Sequel& sequel = {}) {
  std::vector tensors{in_table(indexing, table), y,
                      indices.as(indexing.in_indices(indices.layout))};
  std::vector<std::string> names{"table", "y", "indices"};
  for (const TensorRef& input : sequel.inputs) {
    names.push_back(message("extra", tensors.size()));
    tensors.push_back(input.broadcast_to(y.shape()));
  }
  const Iteration elements(y.shape(), y.layout.axis_order(), tensors);
  const std::size_t last = elements.last();
  const std::int64_t lanes = widest_indexed_pack(elements, tensors[0], y);
  const std::int64_t items = lanes * Integer(size_of(y.type)) == 16 ? 1 : 4;
  Iteration packs = elements;
  packs.coarsen(last, lanes);

  KernelCall call(name, lookup_source);
  call.define(message("using T = ", y.type, ';'));
  call.constant("RANK", Integer(packs.extents.size()));
  call.constant("LANES", lanes);
  call.constant("ITEMS", items);
  call.divisors("extent", packs.extents);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    call.tensor(names[i], tensors[i]);
    call.strides(names[i], packs.strides[i]);
  }
  define_index_rule(call, indexing, rule);
  call.int64_argument("pitch", table.layout.strides()[indexing.axis()]);
  call.index_argument("count", packs.count());

  std::string finish;
  std::vector<std::string> values;
  for (std::size_t i = tensors.size() - sequel.inputs.size(); i < tensors.size(); ++i) {
    const std::string& extra = names[i];
    const std::int64_t step = elements.strides[i][last], count = step == 0 ? 1 : lanes;
    call.index_argument(extra + "_step", step);
    finish += message("const auto ", extra, " = fetch<", count, ", ",
                      widest_pack(tensors[i], elements.extents, elements.strides[i], last) >= count,
                      ">(a.", extra, " + at.offset(a.", extra, "_stride), a.", extra, "_step);\n");
    values.push_back(message("widen(", extra, "[lane])"));
  }
  if (!sequel.empty()) {
    finish += message("#pragma unroll\nfor (int lane = 0; lane < LANES; ++lane) ",
                      "pack.lane[lane] = narrow<T>(", sequel.applied("widen(pack[lane])", values),
                      ");\n");
  }
  call.define(message("__forceinline__ void finish(const Arguments& a, Position<RANK> at, ",
                      "Pack<T, LANES>& pack) {\n", finish, '}'));
  call.set_blocks(divide_up(packs.count(), block_threads * items));
  return call;
}

}  // namespace safednn::detail
