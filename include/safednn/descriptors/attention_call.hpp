#pragma once

// cuDNN's multi-head attention, with its descriptors checked against each other.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/descriptors/checked_calls.hpp"
#include "safednn/descriptors/dropout_descriptor.hpp"
#include "safednn/descriptors/packed_attention_weights.hpp"
#include "safednn/descriptors/seq_data_descriptor.hpp"

namespace safednn {

/// `{descriptor, memory}`, as `Described` is. It borrows the descriptor for the length of a call.
class DescribedSequences : public Described {
 public:
  template <class T, class Memory>
  DescribedSequences(const SeqDataDescriptor<T>& descriptor, Memory&& memory)
      : Described(descriptor, std::forward<Memory>(memory)),
        descriptor_(&descriptor),
        device_lengths_(&descriptor.device_lengths()) {}

  [[nodiscard]] const detail::SeqData& descriptor() const noexcept { return *descriptor_; }
  [[nodiscard]] const DeviceBuffer<int>& device_lengths() const noexcept {
    return *device_lengths_;
  }

 private:
  const detail::SeqData* descriptor_;
  const DeviceBuffer<int>* device_lengths_;
};

namespace detail {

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

/// cuDNN ignores its `paddingFill`, and does not say what it leaves past a sequence's end.
inline void clear_padding(const SeqData& output, void* memory, cudaStream_t stream) {
  const auto bytes = [&](std::int64_t elements) {
    return static_cast<std::size_t>(elements) * size_of(output.type());
  };
  const Shape& shape = output.shape();
  const Integers& strides = output.layout().strides();
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    const std::int64_t length = output.lengths()[static_cast<std::size_t>(i)];
    if (length == shape[1]) continue;
    void* const first =
        static_cast<std::byte*>(memory) + bytes(i * strides[0] + length * strides[1]);
    safednn::check(cudaMemset2DAsync(first, bytes(strides[1]), 0, bytes(shape[2]),
                                     static_cast<std::size_t>(shape[1] - length), stream),
                   "cudaMemset2DAsync");
  }
}

inline void checked_attention(const Handle& handle, const AttentionSetup& attention,
                              const AnyView& weights, const DescribedSequences& query,
                              const DescribedSequences& key, const DescribedSequences& value,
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

  const auto enqueue = [&](const auto& memory, void* scratch) {
    require_same_lengths("key", k, "value", v);
    require_same_lengths("query", q, "output", y);
    require_shared_windows(spec.scores(), q, k);
    attention.enqueue(handle.get(), {{q, memory[0]},
                                     {k, memory[1]},
                                     {v, memory[2]},
                                     {y, memory[3]},
                                     query.device_lengths().get(),
                                     key.device_lengths().get(),
                                     weights.data(),
                                     scratch});
    clear_padding(y, memory[3], handle.current_stream());
    for_each_owned([&](const char*, const AnyView& view) {
      note_use(view, Access::read, handle.current_stream());
    });
  };
  checked_call(handle, spec.type(), std::make_index_sequence<4>(),
               {{{"query", spec.query(), query},
                 {"key", spec.key(), key},
                 {"value", spec.value(), value},
                 {"output", spec.output(), output}}},
               workspace, attention.workspace_bytes(), enqueue);
}

}  // namespace detail

/// `cudnnMultiHeadAttnForward` for all queries, with the spec's window, residual and dropout. Past
/// a sequence's length the inputs must be finite, and the output is zero.
/// Throws `InvalidArgument` for unset weights, for weights or descriptors that do not belong
/// together, and for memory that is short, unwritten, overlapping or on another device. Throws
/// `Unsupported` for lengths that cuDNN's windows cannot follow.
template <class T>
void multi_head_attention_forward(const Handle& handle, const AttentionDescriptor<T>& attention,
                                  const PackedAttentionWeights<T>& weights,
                                  const DescribedSequences& query, const DescribedSequences& key,
                                  const DescribedSequences& value, const DescribedSequences& output,
                                  const std::optional<Extra<void>>& workspace = {}) {
  detail::in_call("multi_head_attention_forward", [&] {
    static_cast<void>(attention.get());  // Throws if it was moved from.
    detail::require(weights.suits(attention), [&] {
      return detail::message("the weights were packed for ", weights.spec(), "; but this is ",
                             attention.spec(), ". Make them from this descriptor.");
    });
    detail::checked_attention(handle, attention, weights.view(), query, key, value, output,
                              workspace);
  });
}

}  // namespace safednn
