#pragma once

// Finds the operands that a `Saved` stands for in the memory that it is given.

#include <cstddef>
#include <cstdint>
#include <gsl/span>

#include "safednn/detail/cuda/parameter.hpp"
#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/planning/operands.hpp"

namespace safednn::detail {

/// Of one block that holds all the `parts`.
inline std::size_t bytes_for(gsl::span<const Parameter> parts) {
  Arena arena(0, 0);
  for (const Parameter& part : parts) static_cast<void>(arena.take(part.type, part.layout));
  return arena.used();
}

inline SavedParts parts_in_block(gsl::span<const Parameter> parts, const AnyView& block) {
  const std::size_t bytes = bytes_for(parts);
  require(block.layout().is_dense() && span_bytes(block) >= bytes, [&] {
    return message("the memory is ", block.type(), ' ', block.layout(), ", but ", bytes,
                   " bytes are needed. Give a view of std::byte with saved_bytes() of them.");
  });
  SavedParts result{{block, block}, parts.size()};
  Arena arena(0, 0);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::int64_t end = Integer(arena.used());
    const std::int64_t start = arena.take(parts[i].type, parts[i].layout).offset;
    result.views.at(i) = block.as(parts[i].layout, start);
    // So that the block can be copied whole.
    if (start > end && block.is_writable()) block.as({start - end}, end).mark_written();
  }
  return result;
}

inline SavedParts parts_in_statistics(gsl::span<const Parameter> parts,
                                      gsl::span<const AnyView> given) {
  require(parts[0].statistics_type.has_value(), [&] {
    return message(
        "this operation saves more than a tensor of statistics, as an attention does "
        "with dropout, a bias or an additive mask. Give one view of std::byte with "
        "saved_bytes() of them, which is ",
        bytes_for(parts), '.');
  });
  require(given.size() == parts.size(), [&] {
    return message("there are ", given.size(), " tensor(s), but the operation has ", parts.size(),
                   ". Give ", parts[0].name, parts.size() > 1 ? ", and then " : "",
                   parts.size() > 1 ? parts[1].name : "", '.');
  });
  SavedParts result{{given[0], given[0]}, parts.size()};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const DataType type = *parts[i].statistics_type;
    const std::int64_t count = parts[i].layout.span() / Integer(size_of(type));
    const Layout& layout = given[i].layout();
    require(given[i].type() == type && layout.is_packed() && layout.element_count() == count, [&] {
      return message("the tensor for ", parts[i].name, " is ", given[i].type(), ' ', layout,
                     ". Give a packed one of exactly ", count, " elements of ", type, '.');
    });
    result.views.at(i) = ViewAccess::reinterpret(given[i], 0, parts[i].type, parts[i].layout);
  }
  return result;
}

/// `given` is one block of bytes, or a tensor for each of the `parts`.
inline SavedParts parts_in(gsl::span<const Parameter> parts, gsl::span<const AnyView> given) {
  const bool is_block = given.size() == 1 && given[0].type() == DataType::uint8;
  return with_error_prefix("Saved", [&] {
    return is_block ? parts_in_block(parts, given[0]) : parts_in_statistics(parts, given);
  });
}

}  // namespace safednn::detail
