#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/ops/dropout/spec.hpp"

namespace safednn::detail {

/// The stream of `philox()`. `a.random` points at a seed and an offset.
inline constexpr const char* random_source = R"cuda(
  // The four numbers around `position`, which is counted from this call's first.
  Pack<unsigned, 4> draw(const Arguments& a, int64_t position) {
    const unsigned long long seed = a.random[0];
    const unsigned long long counter = (unsigned long long)(a.random[1] + position) >> 2;
    Pack<unsigned, 4> x = {unsigned(counter), unsigned(counter >> 32), 0, 0};
    unsigned key0 = seed, key1 = seed >> 32;
#pragma unroll
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
      x = {__umulhi(0xCD9E8D57, x[2]) ^ x[1] ^ key0, 0xCD9E8D57 * x[2],
           __umulhi(0xD2511F53, x[0]) ^ x[3] ^ key1, 0xD2511F53 * x[0]};
    }
    return x;
  }
)cuda";

/// Gives the source `draw`, `keeps(a, number)` and `a.kept_scale`.
inline void add_dropout(KernelCall& call, double probability, const TensorRef& random) {
  call.tensor("random", random);
  call.int64_argument("threshold", drop_threshold(probability));
  call.real("kept_scale", 1 / (1 - probability));
  call.define(random_source);
  call.define(
      "bool keeps(const Arguments& a, unsigned number) { return number >= unsigned(a.threshold); "
      "}");
}

/// A thread takes the four elements that one round of Philox serves.
inline constexpr const char* dropout_source = R"cuda(
  void kernel(const Arguments& a) {
    const index first = (index(blockIdx.x) * THREADS + threadIdx.x) * 4;
    if (first >= index(a.count)) return;
    const auto numbers = draw(a, a.skipped + first);
#pragma unroll
    for (int i = 0; i < 4; i += LANES) {
      if (first + i >= index(a.count)) return;
      const Position<RANK> at((first + i) / LANES, a.extent);
      const auto x = load<LANES>(a.x + at.offset(a.x_stride));
      Pack<T, LANES> y;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        auto value = widen(x[lane]);
        value = keeps(a, numbers[i + lane]) ? value * decltype(value)(a.kept_scale) : 0;
#ifdef ADDEND
        value += widen(a.addend[at.offset(a.addend_stride) + lane]);
#endif
        y.lane[lane] = narrow<T>(value);
      }
      store(a.y + at.offset(a.y_stride), y);
    }
  }
)cuda";

/// Which random numbers a dropout takes: those after the first `skipped`, in the order that the
/// elements have in `order`.
struct Draw {
  double probability;
  TensorRef random;
  Layout order;
  std::int64_t skipped = 0;
};

/// `y = dropout(x) + addend`. `y` may be either.
inline KernelCall dropout_kernel(const Draw& draw, const TensorRef& x, const TensorRef& y,
                                 const std::optional<TensorRef>& addend = {}) {
  std::vector<TensorRef> tensors{y, x};
  if (addend) tensors.push_back(*addend);
  Iteration loops(y.shape(), draw.order.axis_order(), tensors);
  std::int64_t lanes = 4;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    lanes = std::min(lanes, widest_pack(tensors[i], loops.extents, loops.strides[i], loops.last()));
  }
  loops.coarsen(loops.last(), lanes);

  KernelCall call("dropout", dropout_source);
  call.define(message("using T = ", y.type, ';', addend ? "\n#define ADDEND" : ""));
  call.constant("LANES", lanes);
  call.constant("RANK", Integer(loops.extents.size()));
  call.divisors("extent", loops.extents);
  constexpr std::array names{"y", "x", "addend"};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    call.tensor(names.at(i), tensors[i]);
    call.strides(names.at(i), loops.strides[i]);
  }
  add_dropout(call, draw.probability, draw.random);
  call.int64_argument("skipped", draw.skipped);
  call.index_argument("count", y.layout.element_count());
  call.set_blocks(divide_up(y.layout.element_count(), 4 * block_threads));
  return call;
}

/// Ends a call that drew from `generator`: notes where it began in `saved`, and moves it on.
inline KernelCall advance_kernel(const TensorRef& generator, const std::optional<TensorRef>& saved,
                                 std::int64_t draws) {
  KernelCall call("advance", R"cuda(
    void kernel(const Arguments& a) {
      if (threadIdx.x != 0) return;
      const int64_t seed = a.generator[0], offset = a.generator[1];
      a.saved[0] = seed;
      a.saved[1] = offset;
      a.generator[1] = offset + a.draws;
    }
  )cuda");
  call.tensor("generator", generator);
  call.tensor("saved", saved.value_or(generator));
  call.int64_argument("draws", draws);
  call.set_blocks(1);
  return call;
}

}  // namespace safednn::detail
