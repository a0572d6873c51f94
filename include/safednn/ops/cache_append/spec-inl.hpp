#pragma once

#include <ostream>

#include "safednn/core/overlap.hpp"
#include "safednn/ops/cache_append/spec.hpp"

namespace safednn {

SAFEDNN_INLINE CacheAppendSpec::CacheAppendSpec(DataType type,
                                                const detail::CacheAppendArguments& arguments)
    : type_(detail::floating_point(type)),
      alignment_(detail::valid_alignment(arguments.alignment, type)),
      input_(detail::given(arguments.input, "input")),
      cache_(detail::given(arguments.cache, "cache")),
      pages_(arguments.pages),
      packed_sequences_(arguments.packed_sequences),
      has_lengths_(arguments.query_lengths) {
  check_tokens();
  check_cache();
}

SAFEDNN_INLINE void CacheAppendSpec::check_tokens() const {
  using detail::message;
  using detail::require;
  const Shape& x = input_.shape();
  require(x.rank() == 4, [&] {
    return message("input is ", x, ". Give (batch,heads,tokens,width), with permuted() if it lies ",
                   "in another order.");
  });
  if (!packed_sequences_) return;
  detail::positive("query_offsets", *packed_sequences_);
  require(x[0] == 1, [&] {
    return message("input is ", x, ", but query_offsets() packs all the sequences into one row. ",
                   "Give (1,heads,tokens,width).");
  });
  require(!has_lengths_, [] {
    return "query_offsets() already gives each sequence's length. Leave out query_lengths().";
  });
}

SAFEDNN_INLINE void CacheAppendSpec::check_cache() const {
  using detail::message;
  using detail::require;
  const Shape &x = input_.shape(), &cache = cache_.shape();
  require(cache.rank() == 4 && cache[1] == x[1] && cache[2] > 0 && cache[3] == x[3] &&
              (pages_ || cache[0] == sequences()),
          [&] {
            return message("cache is ", cache, ", but the input is ", x, ". Give (",
                           pages_ ? "pages" : message(sequences()), ',', x[1],
                           pages_ ? ",page size," : ",capacity,", x[3],
                           "), with room for at least one token.",
                           pages_ ? "" : " If it is a pool of pages, call .pages(table).");
          });
  detail::require_writable("cache", cache_);
  if (pages_) {
    const Shape& table = pages_->shape();
    require(table.rank() == 2 && table[0] == sequences() && table[1] > 0 &&
                table[1] <= max_elements / cache[2],
            [&] {
              return message("pages is ", table, ", but there are ", sequences(),
                             " sequences. Give (", sequences(),
                             ",pages per sequence), with at least one page for each.");
            });
  }
  require(has_lengths_ || packed_sequences_ || x[2] <= capacity(), [&] {
    return message("the input has ", x[2], " tokens in each sequence, but the cache holds ",
                   capacity(), ". Give a larger cache, or fewer tokens.");
  });
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const CacheAppendSpec& spec) {
  out << "cache_append<" << spec.type_ << ">: input " << spec.input_ << ", cache " << spec.cache_;
  if (spec.pages_) out << ", pages " << *spec.pages_;
  if (spec.packed_sequences_) out << ", " << *spec.packed_sequences_ << " packed sequences";
  return out << (spec.has_lengths_ ? ", query lengths" : "");
}

}  // namespace safednn
