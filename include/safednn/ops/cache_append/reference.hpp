#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "safednn/ops/cache_append/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::reference {

/// The named operands of an append. Give those that the spec has.
struct CachePlaces {
  HostTensor<std::int32_t> positions;
  std::optional<HostTensor<std::int32_t>> query_lengths{}, query_offsets{}, pages{};
};

/// The cache after the append. Throws `InvalidArgument` for the values that the GPU reports.
template <class T>
[[nodiscard]] HostTensor<T> forward(const CacheAppendSpec& spec, const HostTensor<T>& input,
                                    HostTensor<T> cache, const CachePlaces& places) {
  const auto row_if = [](bool has, std::int64_t count) {
    return has ? std::optional<Layout>(Shape{count}) : std::nullopt;
  };
  const std::int64_t sequences = spec.sequences();
  detail::require_shape("input", input.shape(), spec.input());
  detail::require_shape("cache", cache.shape(), spec.cache());
  detail::require_shape("positions", places.positions.shape(), {sequences});
  detail::optional_values("query_lengths", places.query_lengths,
                          row_if(spec.has_query_lengths(), sequences));
  detail::optional_values("query_offsets", places.query_offsets,
                          row_if(spec.has_query_offsets(), sequences + 1));
  detail::optional_values("pages", places.pages, spec.pages());

  const auto checked = [](const char* name, const HostTensor<std::int32_t>& values,
                          const Integers& at, std::int64_t least, std::int64_t most) {
    const std::int64_t value = values.at(at);
    detail::require(value >= least && value <= most, [&] {
      return detail::message("reference: ", name, at, " is ", value, ". Give a value from ", least,
                             " to ", most, '.');
    });
    return value;
  };
  const std::int64_t heads = input.shape()[1], tokens = input.shape()[2], width = input.shape()[3];
  const std::int64_t rows = cache.shape()[2];
  for (std::int64_t s = 0; s < sequences; ++s) {
    std::int64_t batch = s, first = 0, count = tokens;
    if (places.query_lengths)
      count = checked("query_lengths", *places.query_lengths, {s}, 0, tokens);
    if (places.query_offsets) {
      batch = 0;
      first = checked("query_offsets", *places.query_offsets, {s}, 0, s == 0 ? 0 : tokens);
      count = checked("query_offsets", *places.query_offsets, {s + 1}, first, tokens) - first;
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t at =
          checked("positions", places.positions, {s}, 0, spec.capacity() - count) + i;
      const std::int64_t page =
          places.pages ? checked("pages", *places.pages, {s, at / rows}, 0, cache.shape()[0] - 1)
                       : s;
      for (std::int64_t head = 0; head < heads; ++head) {
        std::copy_n(input.values().data() + ((batch * heads + head) * tokens + first + i) * width,
                    width,
                    cache.values().data() + ((page * heads + head) * rows + at % rows) * width);
      }
    }
  }
  return cache;
}

}  // namespace safednn::reference
