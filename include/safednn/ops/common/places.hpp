#pragma once

// The operands that say where a sequence's rows are.

#include <cstdint>

#include "safednn/detail/planner/call_definition.hpp"

namespace safednn::detail {

/// The first of each sequence's packed `rows`, and then the end of the last.
inline TensorRef declare_offsets(CallDefinition& call, const char* name, std::int64_t sequences,
                                 std::int64_t rows) {
  Parameter offsets{name, Access::read, DataType::int32, {sequences + 1}, 1};
  offsets.rises_to = rows;
  return call.operand(offsets);
}

/// A table into a pool of that many `pages`.
inline TensorRef declare_pages(CallDefinition& call, const Layout& layout, std::int64_t pages) {
  Parameter table{"pages", Access::read, DataType::int32, layout, 1, "pages"};
  table.read_in_part = true;
  table.rises_to = pages - 1;
  return call.operand(table);
}

}  // namespace safednn::detail
