#pragma once

// Seq-data descriptors against each other, and the memory past the ends of their sequences.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "safednn/descriptors/seq_data_descriptor.hpp"
#include "safednn/specs/scores.hpp"

namespace safednn::detail {

inline void require_same_order(const char* name, const SeqData& other, const SeqData& query) {
  require(other.order() == query.order(), [&] {
    return message(name, " is ", name_of(other.order()), ", but query is ", name_of(query.order()),
                   ". Give all of them the same .order(...) or .time_major().");
  });
}

/// There are as many of `a` as of `b`.
inline void require_same_lengths(const char* a_name, const std::vector<int>& a, const char* b_name,
                                 const std::vector<int>& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    require(a[i] == b[i], [&] {
      return message("sequence ", i, " has length ", a[i], " in ", a_name, ", but ", b[i], " in ",
                     b_name, ". Give both the same lengths.");
    });
  }
}

/// cuDNN has one window per query for the whole batch, which it cuts off at a sequence's last key.
inline void require_shared_windows(const Scores& scores, const SeqData& query, const SeqData& key) {
  if (!scores.keys_before() && !scores.keys_after()) return;
  const Shape& full = scores.shape();
  const std::size_t sharing = query.lengths().size() / key.lengths().size();
  for (std::size_t i = 0; i < query.lengths().size(); ++i) {
    const std::int64_t queries = query.lengths()[i];
    const std::int64_t keys = key.lengths()[i / sharing];
    const auto refusal = [&](const char* reason) {
      return message("sequence ", i, " has ", queries, " queries and ", keys, " keys, ", reason,
                     ". Use build() instead of descriptor().");
    };
    require<Unsupported>(
        scores.diagonal() == Diagonal::top_left || keys - queries == full[3] - full[2],
        [&] { return refusal("which moves its diagonal, but cuDNN has one for the whole batch"); });
    const Scores::Range last = scores.visible(queries - 1, queries, keys);
    require<Unsupported>(last.first < last.end, [&] {
      return refusal("so its last query sees no key, for which cuDNN defines no result");
    });
  }
}

/// Writes zeros past the end of each sequence.
inline void clear_padding(const SeqData& data, void* memory, cudaStream_t stream) {
  const auto bytes = [&](std::int64_t elements) {
    return static_cast<std::size_t>(elements) * size_of(data.type());
  };
  const Layout layout = data.shape().rank() == 4 ? data.layout() : data.layout().unsqueezed(1);
  const Shape& shape = layout.shape();
  const Integers& strides = layout.strides();
  for (std::int64_t i = 0; i < shape[0] * shape[1]; ++i) {
    const std::int64_t length = data.lengths()[static_cast<std::size_t>(i)];
    if (length == shape[2]) continue;
    const std::int64_t first =
        i / shape[1] * strides[0] + i % shape[1] * strides[1] + length * strides[2];
    safednn::check(
        cudaMemset2DAsync(static_cast<std::byte*>(memory) + bytes(first), bytes(strides[2]), 0,
                          bytes(shape[3]), static_cast<std::size_t>(shape[2] - length), stream),
        "cudaMemset2DAsync");
  }
}

/// `memory` if its sequences are full, or else a copy in `room` with zeros past their ends. cuDNN
/// multiplies what is there by 0, and it may be NaN.
inline void* without_padding(const SeqData& data, void* memory, void* room, cudaStream_t stream) {
  if (!data.is_padded()) return memory;
  safednn::check(cudaMemcpyAsync(room, memory, span_bytes(data.type(), data.layout()),
                                 cudaMemcpyDeviceToDevice, stream),
                 "cudaMemcpyAsync");
  clear_padding(data, room, stream);
  return room;
}

}  // namespace safednn::detail
