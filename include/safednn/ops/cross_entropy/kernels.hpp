#pragma once

// The cross-entropy of a vocabulary in 16 bits, and its gradient. A row of logits is too long for
// registers, and a row reduction would read it twice.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/async_copy.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/ops/cross_entropy/spec.hpp"

namespace safednn::detail {

/// A block keeps its row in shared memory. Each thread works on the words that it has put.
inline constexpr const char* long_rows_source = R"cuda(
  using Word = Pack<T, 8>;
  constexpr int WARPS = THREADS / 32;

  template <class Merge>
  float over_block(float value, float* mail, Merge merge) {
    const auto over_warp = [&](int lanes) {
#pragma unroll
      for (int other = 1; other < lanes; other *= 2)
        value = merge(value, __shfl_xor_sync(~0u, value, other));
    };
    over_warp(32);
    if (threadIdx.x % 32 == 0) mail[threadIdx.x / 32] = value;
    __syncthreads();
    value = mail[threadIdx.x % WARPS];
    over_warp(WARPS);
    return value;
  }

  void kernel(const Arguments& a) {
    extern __shared__ Word row[];
    const int words = a.classes / 8;
    float* const mail = (float*)(row + words);
    const Position<RANK> at(blockIdx.x, a.extent);
    const T* const x = a.x + at.offset(a.x_stride);
    for (int i = threadIdx.x; i < words; i += THREADS) copy_word(row + i, x + 8 * i, true);
    end_copies();
    const int64_t label = a.labels[at.offset(a.labels_stride)];
    const bool counts = COUNTS;
    const bool is_class = counts && in_range(a, "a cross-entropy's labels", label, 0, a.classes - 1);
    const float weight = weight_of(a, at);
    await_copies<0>();

    float most = -3.40282347e38f;  // It starts finite, for logits of minus infinity.
    float all = 0, sum = 0;
#pragma unroll 2
    for (int i = threadIdx.x; i < words; i += THREADS) {
      const Word word = row[i];
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) most = fmaxf(most, widen(word[lane]));
    }
    const auto add = [](float p, float q) { return p + q; };
    most = over_block(most, mail, [](float p, float q) { return fmaxf(p, q); });
    const auto power = [&](T logit) { return quick_exp2((widen(logit) - most) * 1.44269504f); };
#pragma unroll 2
    for (int i = threadIdx.x; i < words; i += THREADS) {
      const Word word = row[i];
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) sum += power(word[lane]), all += widen(word[lane]);
    }
    sum = over_block(sum, mail + WARPS, add);
    if (SMOOTHS) all = over_block(all, mail + 2 * WARPS, add);

    const float smoothing = a.smoothing, spread = smoothing / a.classes;
    const float otherwise = counts ? __int_as_float(0x7fffffff) : 0;
#if HAS_LOSS
    const float own = is_class ? widen(((const T*)row)[label]) : 0;
    const float loss = most - own + logf(sum) + (SMOOTHS ? smoothing * own - spread * all : 0);
    if (threadIdx.x == 0) a.each[at.offset(a.each_stride)] = is_class ? loss : otherwise;
#endif
    T* const dx = a.dx + at.offset(a.dx_stride);
    const float factor = weight / sum, rest = -spread * weight;
#pragma unroll 2
    for (int i = threadIdx.x; i < words; i += THREADS) {
      Word word = row[i];
      float share[8];
#pragma unroll
      for (int lane = 0; lane < 8; ++lane) share[lane] = fmaf(power(word[lane]), factor, rest);
      if (i == int(label / 8)) {
#pragma unroll
        for (int lane = 0; lane < 8; ++lane)
          share[lane] -= lane == int(label % 8) ? (1 - smoothing) * weight : 0;
      }
#pragma unroll
      for (int lane = 0; lane < 8; ++lane)
        word.lane[lane] = narrow<T>(is_class ? share[lane] : otherwise);
      store(dx + 8 * i, word);
    }
  }
)cuda";

/// All but `x` and `dx` broadcast to the spec's `rows()`.
struct EntropyPass {
  TensorRef x, labels;
  std::string counts;  ///< Whether a `label` does.
  std::optional<TensorRef> d_loss{},
      count{};  ///< Without a count, the samples are the divisor of a mean.
  std::optional<TensorRef> each{}, dx{};
  bool accumulates = false;
};

inline bool has_long_rows(const CrossEntropySpec& spec) {
  const auto in_words = [&](const Layout& layout) {
    return widest_pack({0, spec.type(), layout, spec.alignment()}, layout.shape().extents(),
                       layout.strides(), spec.axis()) == 8;
  };
  return is_16_bit_float(spec.type()) && spec.input().shape()[spec.axis()] > 8192 &&
         spec.rows().element_count() >= 64 && spec.rows().element_count() < 1 << 30 &&
         in_words(spec.input()) && in_words(spec.input_gradient());
}

/// Throws `Unsupported` unless a row fits in `shared_bytes`.
inline KernelCall long_rows_kernel(const CrossEntropySpec& spec, const EntropyPass& pass,
                                   std::int64_t shared_bytes) {
  const Shape rows = spec.rows();
  const std::int64_t classes = pass.x.shape()[spec.axis()], bytes = 2 * classes + 512;
  require<Unsupported>(bytes <= shared_bytes, [] { return "a row does not fit in shared memory"; });
  std::vector<const char*> names;
  std::vector<TensorRef> tensors;
  for (const auto& [name, tensor] : {std::pair("x", std::optional(pass.x)),
                                     {"dx", pass.dx},
                                     {"labels", pass.labels},
                                     {"each", pass.each},
                                     {"d_loss", pass.d_loss},
                                     {"count", pass.count}}) {
    if (!tensor) continue;
    names.push_back(name);
    tensors.push_back(tensor->broadcast_to(pass.x.shape()));
  }
  const Iteration loops(rows, Layout(rows).axis_order(), tensors);
  KernelCall call("long_cross_entropy", long_rows_source);
  call.checks_values();
  call.define(async_copy_source);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    call.tensor(names[i], tensors[i]);
    call.strides(names[i], loops.strides[i]);
  }
  call.divisors("extent", loops.extents);
  call.index_argument("classes", classes);
  call.real("smoothing", spec.label_smoothing());
  const bool is_plain_mean = spec.total() == LossTotal::mean && !pass.count;
  call.real("scale", spec.gradient_scale() /
                         (is_plain_mean ? static_cast<double>(rows.element_count()) : 1));
  call.constant("RANK", Integer(loops.extents.size()));
  call.constant("SMOOTHS", spec.label_smoothing() > 0 && pass.each ? 1 : 0);
  call.define(message("using T = ", spec.type(), ";\n#define HAS_LOSS ", pass.each ? 1 : 0,
                      "\n#define COUNTS ", pass.counts));
  call.define(message(
      "float weight_of(const Arguments& a, const Position<RANK>& at) { return float(a.scale)",
      pass.d_loss ? " * a.d_loss[at.offset(a.d_loss_stride)]" : "", pass.count ? " / *a.count" : "",
      "; }"));
  const std::int64_t threads = 2 * bytes <= shared_bytes ? 512 : 1024;
  call.set_threads(threads);
  call.shape_blocks({threads, bytes});
  call.fit_blocks(static_cast<int>(1024 / threads));
  call.set_blocks(rows.element_count());
  return call;
}

}  // namespace safednn::detail
