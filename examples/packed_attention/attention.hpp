#pragma once

// Causal attention for a program that owns all its memory and streams, as llm.c does. Nothing is
// kept between the forward and the backward call but the caller's own statistics.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <safednn/safednn.hpp>

namespace sd = safednn;

/// `qkv` and its gradient are (B, T, 3, H, D), `out` and its gradient (B, T, H, D), and
/// `statistics` (B, H, T).
class PackedAttention {
 public:
  using T = sd::bfloat16;

  PackedAttention(const sd::Context& gpu, std::int64_t b, std::int64_t t, std::int64_t h,
                  std::int64_t d)
      : width_(h * d),
        part_(sd::Layout::strided({b, h, t, d}, {t * 3 * width_, d, 3 * width_, 1})),
        out_(sd::Layout{b, t, h, d}.permuted({0, 2, 1, 3})),
        rows_{b, h, t},
        op_(sd::attention<T>()
                .query(part_)
                .key(part_)
                .value(part_)
                .output(out_)
                .causal()
                .training()
                .policy(sd::Policy().caller_workspace())
                .build(gpu)) {}

  [[nodiscard]] std::size_t workspace_bytes() const { return op_.workspace_bytes(); }

  void forward(const T* qkv, T* out, float* statistics, void* workspace,
               cudaStream_t stream) const {
    sd::Saved saved(op_, sd::view(statistics, rows_));
    op_.forward(part(qkv, 0), part(qkv, 1), part(qkv, 2), sd::view(out, out_), saved,
                {sd::workspace(workspace, workspace_bytes()), sd::on_stream(stream)});
  }

  void backward(const T* qkv, const T* out, const float* statistics, const T* d_out, T* d_qkv,
                void* workspace, cudaStream_t stream) const {
    op_.backward(part(qkv, 0), part(qkv, 1), part(qkv, 2), sd::view(out, out_),
                 sd::adopt_saved(op_, sd::view(statistics, rows_)), sd::view(d_out, out_),
                 part(d_qkv, 0), part(d_qkv, 1), part(d_qkv, 2),
                 {sd::workspace(workspace, workspace_bytes()), sd::on_stream(stream)});
  }

 private:
  /// The query (0), the key or the value, as (B, H, T, D).
  template <class Element>
  [[nodiscard]] sd::View<Element> part(Element* qkv, int which) const {
    return sd::view(qkv + which * width_, part_);
  }

  std::int64_t width_;
  sd::Layout part_, out_, rows_;
  sd::Attention<T> op_;
};
