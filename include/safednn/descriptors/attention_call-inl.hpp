#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "safednn/descriptors/attention_call.hpp"
#include "safednn/detail/cudnn/checked_call.hpp"

namespace safednn::detail {

inline void require_same_order(const char* name, const SeqData& other, const SeqData& query) {
  require(other.is_time_major() == query.is_time_major(), [&] {
    const auto order = [](const SeqData& data) {
      return data.is_time_major() ? "time major" : "batch major";
    };
    return message(name, " is ", order(other), ", but query is ", order(query),
                   ". Call .time_major() for all four, or for none.");
  });
}

/// `a` and `b` have the same batch.
inline void require_same_lengths(const char* a_name, const SeqData& a, const char* b_name,
                                 const SeqData& b) {
  for (std::size_t i = 0; i < a.lengths().size(); ++i) {
    require(a.lengths()[i] == b.lengths()[i], [&] {
      return message("sequence ", i, " has length ", a.lengths()[i], " in ", a_name, ", but ",
                     b.lengths()[i], " in ", b_name, ". Give both the same lengths.");
    });
  }
}

/// cuDNN has one window per query for the whole batch, which it cuts off at a sequence's last key.
inline void require_shared_windows(const Scores& scores, const SeqData& query, const SeqData& key) {
  if (!scores.keys_before() && !scores.keys_after()) return;
  const Shape& full = scores.shape();
  for (std::size_t i = 0; i < query.lengths().size(); ++i) {
    const std::int64_t queries = query.lengths()[i];
    const std::int64_t keys = key.lengths()[i];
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
  const Shape& shape = data.shape();
  const Integers& strides = data.layout().strides();
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    const std::int64_t length = data.lengths()[static_cast<std::size_t>(i)];
    if (length == shape[1]) continue;
    void* const first =
        static_cast<std::byte*>(memory) + bytes(i * strides[0] + length * strides[1]);
    safednn::check(cudaMemset2DAsync(first, bytes(strides[1]), 0, bytes(shape[2]),
                                     static_cast<std::size_t>(shape[1] - length), stream),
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

SAFEDNN_INLINE void checked_attention(const Handle& handle, const AttentionSetup& attention,
                                      const AnyView& weights, const DescribedSequences& query,
                                      const DescribedSequences& key,
                                      const DescribedSequences& value,
                                      const DescribedSequences& output,
                                      const std::optional<Extra<void>>& workspace) {
  const MultiHeadAttentionSpec& spec = attention.spec();
  const SeqData& q = query.descriptor();
  const SeqData& k = key.descriptor();
  const SeqData& v = value.descriptor();
  const SeqData& y = output.descriptor();
  require_same_order("key", k, q);
  require_same_order("value", v, q);
  require_same_order("output", y, q);

  // What cuDNN uses besides the operands.
  const auto for_each_owned = [&](const auto& visit) {
    visit("the weight buffer", weights);
    visit("the descriptor of query", query.device_lengths());
    visit("the descriptor of key", key.device_lengths());
    const auto& [on_scores, on_output] = attention.dropouts();
    if (on_scores) visit("the attention descriptor", on_scores->state());
    if (on_output) visit("the attention descriptor", on_output->state());
  };
  for_each_owned([&](const char* name, const AnyView& view) {
    require_same_device(name, view.device(), handle);
  });

  const std::size_t cudnn_bytes = round_up(attention.workspace_bytes(), allocation_alignment);
  const auto enqueue = [&](const auto& memory, void* scratch) {
    require_same_lengths("key", k, "value", v);
    require_same_lengths("query", q, "output", y);
    require_shared_windows(spec.scores(), q, k);
    cudaStream_t stream = handle.current_stream();
    const Work work(stream);
    for_each_owned([&](const char*, const AnyView& view) { work.before(view, Use::read); });
    std::byte* const key_room = static_cast<std::byte*>(scratch) + cudnn_bytes;
    std::byte* const value_room = key_room + room_for(spec.type(), spec.key());
    void* const keys = without_padding(k, memory[1], key_room, stream);
    const bool shares = memory[2] == memory[1] && v.layout() == k.layout();
    void* const values = shares ? keys : without_padding(v, memory[2], value_room, stream);
    attention.enqueue(handle.get(), {{q, memory[0]},
                                     {k, keys},
                                     {v, values},
                                     {y, memory[3]},
                                     query.device_lengths().data(),
                                     key.device_lengths().data(),
                                     weights.data(),
                                     scratch});
    // cuDNN ignores its `paddingFill`, and does not say what it leaves past a sequence's end.
    clear_padding(y, memory[3], stream);
    for_each_owned([&](const char*, const AnyView& view) { work.after(view, Use::read); });
  };
  checked_call(handle, spec.type(), std::make_index_sequence<4>(),
               {{{"query", spec.query(), query, q.is_padded()},
                 {"key", spec.key(), key, k.is_padded()},
                 {"value", spec.value(), value, v.is_padded()},
                 {"output", spec.output(), output}}},
               workspace, checked_workspace_bytes(attention), enqueue);
}

}  // namespace safednn::detail
