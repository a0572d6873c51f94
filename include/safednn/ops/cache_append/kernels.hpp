#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"

namespace safednn::detail {

/// A cache, and what says where new tokens go in it. They are as in `CacheAppendSpec`.
struct CacheTensors {
  TensorRef cache, positions;
  std::optional<TensorRef> lengths{}, offsets{}, pages{};
};

/// The steps from a token to its row, each of which checks what it reads. A kernel may have several
/// caches, and so be given this more than once.
inline constexpr const char* cache_rows_source = R"cuda(
#ifndef CACHE_ROWS
#define CACHE_ROWS
  // Token `number` of the `count` that a sequence appends. It is padding unless it is among them.
  struct NewToken {
    index sequence;
    int64_t number, count;
  };

  NewToken padded_token(const Arguments& a, const int32_t* lengths, index tokens, index batch,
                        index token) {
    const int32_t count = lengths[batch];
    return {batch, token, in_range(a, "cache_append's query_lengths", count, 0, tokens) ? count : 0};
  }

  // A search alone would miss some offsets that are out of order, so the tokens of the first head
  // share the job of checking them all.
  NewToken packed_token(const Arguments& a, const int32_t* offsets, index sequences, index tokens,
                        index head, index token) {
    const char* const name = "cache_append's query_offsets";
    for (index i = token; head == 0 && i <= sequences; i += tokens)
      in_range(a, name, offsets[i], i == 0 ? 0 : max(offsets[i - 1], 0), i == 0 ? 0 : tokens);
    index low = 0;
    for (index high = sequences; high - low > 1;) {
      const index middle = (low + high) / 2;
      if (offsets[middle] <= token) {
        low = middle;
      } else {
        high = middle;
      }
    }
    const int64_t begin = offsets[low], end = offsets[low + 1];
    return {low, token - begin, begin >= 0 && end <= tokens ? end - begin : 0};
  }

  // Where in its sequence the token goes, or -1.
  index cache_position(const Arguments& a, const int32_t* positions, int64_t capacity,
                       const NewToken& token) {
    const int32_t first = positions[token.sequence];
    const char* const name = "cache_append's positions (the new tokens have to fit in the cache)";
    const bool goes = token.number >= 0 && token.number < token.count &&
                      in_range(a, name, first, 0, capacity - token.count);
    return goes ? index(first + token.number) : -1;
  }
#endif
)cuda";

/// Gives the source `T* <name>(a, batch, head, token)`: where that row of the new (batch, heads,
/// `tokens`, width) goes, with its elements `a.<name>_cache_stride[3]` apart. It is null for
/// padding, and after a reported fault. All the arguments that this adds start with `name`.
inline void define_cache_rows(KernelCall& call, const std::string& name,
                              const CacheTensors& tensors, std::int64_t tokens) {
  const Shape& cache = tensors.cache.shape();
  const std::string own = "a." + name;
  call.checks_values();
  call.strided(name + "_cache", tensors.cache);
  call.tensor(name + "_positions", tensors.positions);
  call.index_argument(name + "_tokens", tokens);
  call.index_argument(name + "_capacity",
                      cache[2] * (tensors.pages ? tensors.pages->shape()[1] : 1));

  std::string found = message("{batch, token, ", own, "_tokens}");
  if (tensors.lengths) {
    call.tensor(name + "_lengths", *tensors.lengths);
    found = message("padded_token(a, ", own, "_lengths, ", own, "_tokens, batch, token)");
  } else if (tensors.offsets) {
    call.tensor(name + "_offsets", *tensors.offsets);
    call.index_argument(name + "_sequences", tensors.positions.shape()[0]);
    found = message("packed_token(a, ", own, "_offsets, ", own, "_sequences, ", own,
                    "_tokens, head, token)");
  }

  std::string look_up;
  if (tensors.pages) {
    call.tensor(name + "_pages", *tensors.pages);
    call.index_arguments(name + "_pages_stride", tensors.pages->layout.strides());
    call.divisors(name + "_page_size", {cache[2]});
    call.index_argument(name + "_last_page", cache[0] - 1);
    look_up =
        message("  const index entry = ", own, "_page_size[0].quotient(row);\n",
                "  row -= entry * index(", own, "_page_size[0].value);\n", "  page = ", own,
                "_pages[found.sequence * ", own, "_pages_stride[0] + entry * ", own,
                "_pages_stride[1]];\n", "  if (!in_range(a, \"cache_append's pages\", page, 0, ",
                own, "_last_page)) return nullptr;\n");
  }
  call.define(cache_rows_source);
  call.define(message(
      tensors.cache.type, "* ", name,
      "(const Arguments& a, index batch, index head, index token) {\n", "  const NewToken found = ",
      found, ";\n", "  index page = found.sequence, row = cache_position(a, ", own, "_positions, ",
      own, "_capacity, found);\n  if (row < 0) return nullptr;\n", look_up, "  return ", own,
      "_cache + Position<4>({page, head, row, 0}).offset(", own, "_cache_stride);\n}"));
}

/// A thread copies one pack, whose load is in flight while it finds the row.
inline constexpr const char* cache_append_source = R"cuda(
  void kernel(const Arguments& a) {
    const index thread = index(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= index(a.count)) return;
    const Position<4> at(thread, a.extent);
    const index batch = at.at[0], token = at.at[1], head = at.at[2], column = at.at[3] * LANES;
    const auto x = load<LANES>(a.x + Position<4>({batch, head, token, column}).offset(a.x_stride));
    if (auto* const to = row(a, batch, head, token)) store(to + column * a.row_cache_stride[3], x);
  }
)cuda";

/// `x` is not empty.
inline KernelCall cache_append_kernel(const TensorRef& x, const CacheTensors& tensors) {
  const auto lanes_of = [](const TensorRef& tensor) {
    return widest_pack(tensor, tensor.shape().extents(), tensor.layout.strides(), 3);
  };
  const std::int64_t lanes = std::min(lanes_of(x), lanes_of(tensors.cache));
  const Shape threads{x.shape()[0], x.shape()[2], x.shape()[1], x.shape()[3] / lanes};

  KernelCall call("cache_append", cache_append_source);
  call.constant("LANES", lanes);
  call.strided("x", x);
  define_cache_rows(call, "row", tensors, x.shape()[2]);
  call.divisors("extent", threads.extents());
  call.index_argument("count", threads.element_count());
  call.set_blocks(divide_up(threads.element_count(), block_threads));

  Effort effort = call.effort();
  effort.bytes = 2 * distinct_bytes(x);  // Not the whole cache.
  call.set_effort(effort);
  return call;
}

}  // namespace safednn::detail
