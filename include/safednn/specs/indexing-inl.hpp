#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "safednn/specs/indexing.hpp"

namespace safednn::detail {

/// `values` with `others` in the place of the one at `axis`.
inline Integers spliced(const Integers& values, std::size_t axis, const Integers& others) {
  Integers result;
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (const std::int64_t value : i == axis ? others : Integers{values[i]})
      result.push_back(value);
  }
  return result;
}

inline Shape selected_slices(const Shape& table, const Shape& indices, std::size_t axis) {
  const std::size_t rank = table.rank() - 1 + indices.rank();
  require(rank <= max_rank, [&] {
    return message("input ", table, " and indices ", indices, " make an output of rank ", rank,
                   ", over the limit of ", max_rank, ". Merge neighbouring dimensions.");
  });
  return Shape(spliced(table.extents(), axis, indices.extents()));
}

inline Shape selected_elements(const Shape& table, const Shape& indices, std::size_t axis) {
  require(indices.rank() == table.rank(), [&] {
    return message("input ", table, " and indices ", indices,
                   " differ in rank. Give one index for each element, with broadcast_to() where "
                   "they repeat.");
  });
  for (std::size_t other = 0; other < table.rank(); ++other) {
    require(other == axis || indices[other] <= table[other], [&] {
      return message("indices ", indices, " are larger than input ", table, " on axis ", other,
                     ". They may be larger only on axis ", axis, ": slice() them.");
    });
  }
  return indices;
}

SAFEDNN_INLINE Indexing::Indexing(Selects selects, const Shape& table, const Shape& indices,
                                  std::int64_t axis)
    : selects_(selects),
      axis_(axis_of(table, axis)),
      indexed_rank_(selects == Selects::slices ? indices.rank() : 1),
      extent_(table[axis_]),
      selection_(selects == Selects::slices ? selected_slices(table, indices, axis_)
                                            : selected_elements(table, indices, axis_)) {
  require(extent_ > 0 || selection_.empty(), [&] {
    return message("input ", table, " has extent 0 on axis ", axis_,
                   ", so no index is in range. Give empty indices, or another axis.");
  });
}

SAFEDNN_INLINE Layout Indexing::in_table(const Layout& table) const {
  return Layout::strided(selection_,
                         spliced(table.strides(), axis_, Integers::filled(indexed_rank_, 0)));
}

SAFEDNN_INLINE Layout Indexing::in_indices(const Layout& indices) const {
  if (selects_ == Selects::elements) return indices;
  Integers strides = Integers::filled(selection_.rank(), 0);
  for (std::size_t i = 0; i < indexed_rank_; ++i) strides[axis_ + i] = indices.strides()[i];
  return Layout::strided(selection_, strides);
}

SAFEDNN_INLINE IndexedSpec::IndexedSpec(DataType type, const IndexedArguments& arguments,
                                        Selects selects)
    : UnarySpec(type, arguments, /*takes_integers=*/true),
      indices_(given(arguments.indices, "indices")),
      index_type_(arguments.index_type),
      indexing_(selects, input().shape(), indices_.shape(), given(arguments.axis, "axis")) {
  require(index_type_ == DataType::int32 || index_type_ == DataType::int64, [&] {
    return message("the indices hold ", index_type_,
                   ". Give the input, and then indices of int32_t or int64_t.");
  });
}

SAFEDNN_INLINE std::string IndexedSpec::describe_indexed(const char* name,
                                                         const std::string& settings) const {
  return describe(name,
                  message(", ", index_type_, " indices ", indices_, ", axis ", axis(), settings));
}

}  // namespace safednn::detail
