#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/ops/attention/spec.hpp"

namespace safednn {

SAFEDNN_INLINE void AttentionSpec::check_sequences(
    const detail::AttentionArguments& arguments) const {
  using detail::message;
  const auto sequences_in = [](const char* name, const Shape& shape,
                               const std::optional<std::int64_t>& packed) {
    if (!packed) return shape[0];
    detail::require(*packed >= 1 && *packed < INT32_MAX, [&] {
      return message(name, "_offsets(", *packed,
                     ") is out of range. Give the number of sequences, from 1 up; there is one "
                     "more offset than that.");
    });
    detail::require(shape[0] == 1, [&] {
      return message(name, ' ', shape, " has a batch of ", shape[0], ", but with ", name,
                     "_offsets() it is (1,H,tokens,D). For memory that is (tokens,H,D), give "
                     "sd::Layout{1, tokens, H, D}.permuted({0, 2, 1, 3}).");
    });
    return *packed;
  };
  const Shape &k = key().shape(), &v = value().shape();
  detail::require(k[0] == v[0], [&] {
    return message("key ", k, " and value ", v, " differ in their first extent. Make them equal.");
  });
  if (arguments.pages) check_pages(arguments);
  const std::int64_t of_queries = sequences_in("query", query().shape(), arguments.packed_queries);
  const std::int64_t of_keys =
      arguments.pages ? arguments.pages->shape()[0] : sequences_in("key", k, arguments.packed_keys);
  detail::require(of_queries == of_keys, [&] {
    const bool forgot =
        !arguments.pages &&
        (arguments.packed_queries ? !arguments.packed_keys && k[0] == 1 : of_queries == 1);
    return message(
        "the queries are ", of_queries, " sequence(s), but the ",
        arguments.pages ? "page table has rows for " : "keys are ", of_keys, ". Make them equal",
        forgot ? ": if both are packed, call both .query_offsets(n) and .key_offsets(n)." : ".",
        arguments.pages || arguments.packed_keys
            ? ""
            : " If the keys are a pool of pages, call .pages(table).");
  });
}

SAFEDNN_INLINE void AttentionSpec::check_pages(const detail::AttentionArguments& arguments) const {
  const Shape& table = arguments.pages->shape();
  detail::require(table.rank() == 2 && table[1] > 0, [&] {
    return detail::message("the page table is ", table,
                           ". Give it as (sequences, pages for each), with at least one page.");
  });
  detail::require(key().shape()[0] > 0, [&] {
    return detail::message("key ", key().shape(),
                           " has no pages. With pages(), give it as (pages,G,page size,D).");
  });
  detail::require(!arguments.packed_keys, [] {
    return "the keys cannot be both packed and in pages. Leave key_offsets() out, and call "
           ".key_lengths().";
  });
  detail::require(arguments.key_lengths, [] {
    return "pages() needs to know how many keys each sequence has. Call .key_lengths() too.";
  });
  detail::require(!arguments.training, [] {
    return "a paged cache has no gradient, since sequences may share pages. Leave training() out, "
           "or pack the keys and call .key_offsets(n).";
  });
}

SAFEDNN_INLINE HostTensor<float> alibi_slopes(Integer heads) {
  const std::int64_t count = detail::positive("alibi_slopes", heads);
  const double whole = std::exp2(std::floor(std::log2(static_cast<double>(count))));
  HostTensor<float> slopes({count});
  double head = 0;
  // Heads past a power of two take the slopes between those of the others.
  for (float& slope : slopes.values()) {
    ++head;
    slope = static_cast<float>(std::exp2(-8 * (head <= whole ? head : head - whole - 0.5) / whole));
  }
  return slopes;
}

}  // namespace safednn
