#pragma once

#include "safednn/ops/cache_append/spec.hpp"
#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/definition.hpp"

namespace safednn {
namespace detail {

void describe_calls(const CacheAppendSpec& spec, CallList& calls);

void bind_operands(CacheAppendArguments& arguments, const GivenOperands& given);

HostResults on_host(const CacheAppendSpec& spec, const HostOperands& given);

}  // namespace detail

/// A planned append to a key or value cache.
template <class T>
class CacheAppend : public detail::TypedOperation<T, CacheAppendSpec> {
 public:
  using Arguments = detail::CacheAppendArguments;
  using detail::TypedOperation<T, CacheAppendSpec>::TypedOperation;

  /// Needs `sd::positions`: for each sequence, where its first new token goes. `cache` may start
  /// unwritten. A sequence that does not fit is left as it was, and the next download or
  /// `synchronize()` throws `InvalidArgument`.
  void forward(Input<T> x, Output<T> cache, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {x, cache}, extras);
  }
};

template <class T>
class CacheAppendBuilder : public detail::Builder<CacheAppendBuilder<T>, CacheAppend<T>> {
  using Arguments = detail::CacheAppendArguments;

 public:
  using detail::Builder<CacheAppendBuilder, CacheAppend<T>>::Builder;

  /// The new tokens: (batch, heads, tokens, width).
  [[nodiscard]] CacheAppendBuilder input(const Layout& layout) const {
    return this->with(&Arguments::input, layout);
  }

  /// (sequences, heads, capacity, width).
  [[nodiscard]] CacheAppendBuilder cache(const Layout& layout) const {
    return this->with(&Arguments::cache, layout);
  }

  /// Each call takes `sd::query_lengths`: how many of each sequence's tokens to append. With 0, the
  /// sequence is idle, and its position may be anything.
  [[nodiscard]] CacheAppendBuilder query_lengths(bool on = true) const {
    return this->with(&Arguments::query_lengths, on);
  }

  /// The input is (1, heads, tokens, width), and each call takes `sd::query_offsets`: where each
  /// of the `sequences` starts in it, from 0, and then where the last ends.
  [[nodiscard]] CacheAppendBuilder query_offsets(Integer sequences) const {
    return this->with(&Arguments::packed_sequences, +sequences);
  }

  /// The cache is (pages, heads, page size, width), and each call takes `sd::pages`: a `table` of
  /// (sequences, pages per sequence). Only the entries that new tokens fall in are read.
  [[nodiscard]] CacheAppendBuilder pages(const Layout& table) const {
    return this->with(&Arguments::pages, table);
  }
};

/// Starts an append to a key or value cache. It needs `input()` and `cache()`.
template <class T = void>
[[nodiscard]] CacheAppendBuilder<T> cache_append(DataType type = data_type_of<T>) {
  return CacheAppendBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/cache_append/calls-inl.hpp"
#endif
