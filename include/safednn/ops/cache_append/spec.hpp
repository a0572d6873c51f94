#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string_view>

#include "safednn/specs/rules.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {
namespace detail {

struct CacheAppendArguments {
  std::optional<Layout> input, cache, pages;
  std::optional<std::int64_t> packed_sequences;
  bool query_lengths = false;
  std::int64_t alignment = default_alignment;

  [[nodiscard]] static const char* name() noexcept { return "cache_append"; }
};

template <>
inline constexpr std::string_view tag_of<CacheAppendArguments> = "cache_append";

}  // namespace detail

/// A validated copy of new tokens (batch, heads, tokens, width) into a key or value cache, at
/// positions that are on the device. Made by `cache_append<T>()...spec()`.
class CacheAppendSpec {
 public:
  CacheAppendSpec(DataType type, const detail::CacheAppendArguments& arguments);

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] const Layout& input() const noexcept { return input_; }

  /// (sequences, heads, capacity, width); or, with `pages()`, (pages, heads, page size, width).
  [[nodiscard]] const Layout& cache() const noexcept { return cache_; }

  /// The page table, (sequences, pages per sequence), if the cache is paged.
  [[nodiscard]] const std::optional<Layout>& pages() const noexcept { return pages_; }

  [[nodiscard]] bool has_query_lengths() const noexcept { return has_lengths_; }
  [[nodiscard]] bool has_query_offsets() const noexcept { return packed_sequences_.has_value(); }
  [[nodiscard]] std::int64_t sequences() const {
    return packed_sequences_.value_or(input_.shape()[0]);
  }

  /// The most tokens that one sequence can hold.
  [[nodiscard]] std::int64_t capacity() const {
    return cache_.shape()[2] * (pages_ ? pages_->shape()[1] : 1);
  }

  friend std::ostream& operator<<(std::ostream& out, const CacheAppendSpec& spec);

 private:
  void check_tokens() const;
  void check_cache() const;

  DataType type_;
  std::size_t alignment_;
  Layout input_, cache_;
  std::optional<Layout> pages_;
  std::optional<std::int64_t> packed_sequences_;
  bool has_lengths_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/cache_append/spec-inl.hpp"
#endif
