#pragma once

// Graphs that put several elementwise operations into each kernel, and values at their edges.

#include <array>
#include <limits>
#include <safednn/graph/functions.hpp>
#include <safednn/ops/relation.hpp>
#include <safednn/ops/relation/reference.hpp>
#include <safednn/ops/unary.hpp>
#include <safednn/ops/unary/reference.hpp>
#include <safednn/ops/where.hpp>
#include <safednn/ops/where/reference.hpp>
#include <vector>

#include "support/operands.hpp"

namespace elementwise_cases {

using sd::DataType;
using sd::Function;
using sd::Operator;
using sd::Relation;
using Values = sd::HostTensor<double>;
using Booleans = sd::HostTensor<std::uint8_t>;
using Wholes = sd::HostTensor<std::int64_t>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array integer_types{DataType::int8, DataType::uint8, DataType::int32,
                                          DataType::int64};

/// The operators or the functions up to `last` that take `type`.
template <class Kind>
std::vector<Kind> all_for(DataType type, Kind last) {
  std::vector<Kind> all;
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    const auto kind = static_cast<Kind>(i);
    if (sd::is_floating_point(type) ? sd::detail::takes_floats(kind)
                                    : sd::detail::takes_integers(kind))
      all.push_back(kind);
  }
  return all;
}

/// Row `i` of the output is `make(kinds[i], a, b)`, for the inputs `a` of [n,1] and `b` of [n].
/// A third input numbers the rows.
template <class Kind, class Make>
sd::Graph table_of(const std::vector<Kind>& kinds, DataType type, std::int64_t n,
                   const Make& make) {
  sd::Graph g;
  const sd::Shape all{kinds.size(), n, n};
  const sd::Symbol a = g.input(type, {n, 1}).broadcast_to(all);
  const sd::Symbol b = g.input(type, {n}).broadcast_to(all);
  const sd::Symbol row = g.input<std::int32_t>({kinds.size(), 1, 1}).broadcast_to(all);
  sd::Symbol y = make(kinds[0], a, b);
  for (std::size_t i = 1; i < kinds.size(); ++i) y = where(equal(row, i), make(kinds[i], a, b), y);
  g.output(y);
  return g;
}

inline sd::Graph operator_table(const std::vector<Operator>& kinds, DataType type, std::int64_t n) {
  return table_of(kinds, type, n, sd::detail::combine);
}

inline sd::Graph function_table(DataType type, std::int64_t n) {
  return table_of(all_for(type, Function::logical_not), type, n,
                  [&](Function function, const sd::Symbol& a, const sd::Symbol& /*b*/) {
                    return evaluate(function, a).to(type);
                  });
}

inline sd::Graph relation_table(DataType type, std::int64_t n) {
  std::vector<Relation> all;
  for (int i = 0; i <= static_cast<int>(Relation::logical_xor); ++i)
    all.push_back(static_cast<Relation>(i));
  return table_of(all, type, n, sd::detail::relate);
}

/// A product in half, masked by its own sign and by integers, all in one piece.
inline sd::Graph masked_product(test::Random& random) {
  sd::Graph g;
  const sd::Symbol x = g.input<sd::half>({24, 32}), ids = g.input<std::int64_t>({24, 32});
  const sd::Symbol sums =
      g.apply(sd::linear<sd::half>(), x, g.constant<sd::half>(random.sparse({32, 32})));
  g.output(where(logical_and(sums > 0.5, remainder(ids, 3) < 2), sums, -7.5));
  return g;
}

}  // namespace elementwise_cases
