#pragma once

// Indexing and summing on the host. Integers stay exact.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/reference/operands.hpp"
#include "safednn/specs/indexing.hpp"

namespace safednn::detail {

/// For each element of the selection, its offset in a packed `table`. Throws `InvalidArgument` for
/// an index that is out of range.
inline std::vector<std::size_t> selected_offsets(const Indexing& indexing, const Shape& table,
                                                 const HostTensor<std::int64_t>& indices) {
  const Layout packed(table);
  const std::int64_t extent = indexing.extent(), pitch = packed.strides()[indexing.axis()];
  std::vector<std::size_t> offsets;
  for_each_offset(indexing.in_table(packed), [&](std::size_t at) { offsets.push_back(at); });
  auto next = offsets.begin();
  for_each_offset(indexing.in_indices(indices.shape()), [&, all = indices.values()](std::size_t i) {
    const std::int64_t index = all[i];
    require(index >= -extent && index < extent, [&] {
      return message("reference: found the value ", index, " in the indices, which must be from ",
                     -extent, " to ", extent - 1, ". Correct the values.");
    });
    *next++ += static_cast<std::size_t>((index < 0 ? index + extent : index) * pitch);
  });
  return offsets;
}

template <class Index>
std::vector<std::size_t> selected_offsets(const IndexedSpec& spec,
                                          const HostTensor<Index>& indices) {
  require_shape("indices", indices.shape(), spec.indices());
  return selected_offsets(spec.indexing(), spec.input().shape(),
                          indices.template as<std::int64_t>());
}

/// A `table` of zeros, to which each of the `terms` is added at its offset.
template <class T>
HostTensor<T> summed_at(const Layout& table, const std::vector<std::size_t>& offsets,
                        const std::vector<double>& terms) {
  std::vector<double> sums = zeros_for(table);
  for (std::size_t i = 0; i < offsets.size(); ++i) sums[offsets[i]] += terms[i];
  return rounded<T>(table, std::move(sums));
}

/// As `exact_values`, in a type that holds every `int64_t` too.
template <class T>
std::vector<ExactValue> unrounded(const char* name, const HostTensor<T>& operand,
                                  const Layout& expected) {
  require_shape(name, operand.shape(), expected);
  std::vector<ExactValue> values;
  for (const T value : operand.values()) values.push_back(element_cast<ExactValue>(value));
  return values;
}

/// As `saturating_cast`, but a large integer is not rounded to double on the way.
template <class T>
T narrowed_exactly(ExactValue value) {
  return fitted<T>(value).value_or(saturating_cast<T>(value));
}

template <class T>
HostTensor<T> rounded_once(const Layout& layout, const std::vector<ExactValue>& values) {
  HostTensor<T> result(layout.shape());
  std::transform(values.begin(), values.end(), result.values().begin(), narrowed_exactly<T>);
  return result;
}

/// `a + b` as an operation on `type` has it: integers wrap, and floats are not rounded to it.
inline ExactValue sum_in(DataType type, ExactValue a, ExactValue b) {
  if (is_floating_point(type)) return a + b;
  const auto bits = [](ExactValue value) {
    return static_cast<std::uint64_t>(narrowed_exactly<std::int64_t>(value));
  };
  return with_element_type(type, [sum = bits(a) + bits(b)](auto zero) {
    return element_cast<ExactValue>(element_cast<decltype(zero)>(sum));
  });
}

/// Calls `visit(offset, step)` for each row of a packed `shape` along `axis`, in row-major order.
template <class Visit>
void for_each_row(const Shape& shape, std::size_t axis, const Visit& visit) {
  if (shape.empty()) return;
  const Integers strides = Layout(shape).strides();
  for_each_offset(Layout::strided(shape.with(axis, 1), strides), [&](std::size_t offset) {
    visit(offset, static_cast<std::size_t>(strides[axis]));
  });
}

}  // namespace safednn::detail
