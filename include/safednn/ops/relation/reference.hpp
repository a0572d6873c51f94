#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/ops/relation/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

inline bool relation_holds(Relation kind, ExactValue a, ExactValue b) {
  const auto is_number = [](ExactValue value) { return !is_nan(static_cast<double>(value)); };
  const auto is_true = [&](ExactValue value) { return !is_number(value) || value != 0; };
  const bool are_ordered = is_number(a) && is_number(b);  // Under -ffast-math too.
  switch (kind) {
    case Relation::equal: return are_ordered && a == b;
    case Relation::not_equal: return !are_ordered || a != b;
    case Relation::less: return are_ordered && a < b;
    case Relation::less_equal: return are_ordered && a <= b;
    case Relation::greater: return are_ordered && a > b;
    case Relation::greater_equal: return are_ordered && a >= b;
    case Relation::logical_and: return is_true(a) && is_true(b);
    case Relation::logical_or: return is_true(a) || is_true(b);
    case Relation::logical_xor: break;
  }
  return is_true(a) != is_true(b);
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<std::uint8_t> forward(const RelationSpec& spec, const HostTensor<T>& left,
                                               const HostTensor<T>& right) {
  const Shape& all = spec.output().shape();
  const std::vector<T> a = detail::broadcast_values("left", left, spec.left(), all);
  const std::vector<T> b = detail::broadcast_values("right", right, spec.right(), all);
  std::vector<std::uint8_t> y(a.size());
  for (std::size_t k = 0; k < y.size(); ++k) {
    y[k] = detail::relation_holds(spec.kind(), element_cast<detail::ExactValue>(a[k]),
                                  element_cast<detail::ExactValue>(b[k]));
  }
  return {all, std::move(y)};
}

}  // namespace reference
}  // namespace safednn
