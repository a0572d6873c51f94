#pragma once

// Integer arithmetic that wraps around, as it does on the GPU.

#include <cstdint>

#include "safednn/core/data_type.hpp"

namespace safednn::detail {

/// The value of the integer `type` that has the low bits of `bits`.
inline std::int64_t wrapped(std::uint64_t bits, DataType type) noexcept {
  const TypeFacts& facts = facts_of(type);
  const int unused = 64 - facts.bits;
  if (facts.kind == TypeKind::unsigned_integer)
    return static_cast<std::int64_t>(bits << unused >> unused);
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

}  // namespace safednn::detail
