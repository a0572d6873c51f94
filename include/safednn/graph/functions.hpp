#pragma once

// Elementwise functions of symbols. Those with the name of one in <cmath> are friends of `Symbol`.

#include "safednn/graph/symbol.hpp"

namespace safednn {

/// `if_true` where the `uint8_t` symbol `condition` is not zero, and `if_false` elsewhere. One side
/// may be a number. All three broadcast as in NumPy.
[[nodiscard]] Symbol where(const Symbol& condition, const detail::Term& if_true,
                           const detail::Term& if_false);

/// `x`, times `slope` where it is not positive.
[[nodiscard]] inline Symbol prelu(const detail::Term& x, const detail::Term& slope) {
  return combine(Operator::prelu, x, slope);
}

// Like `<`, these give a `uint8_t` of 0 or 1.

[[nodiscard]] inline Symbol equal(const detail::Term& a, const detail::Term& b) {
  return relate(Relation::equal, a, b);
}

[[nodiscard]] inline Symbol not_equal(const detail::Term& a, const detail::Term& b) {
  return relate(Relation::not_equal, a, b);
}

[[nodiscard]] inline Symbol logical_and(const detail::Term& a, const detail::Term& b) {
  return relate(Relation::logical_and, a, b);
}

[[nodiscard]] inline Symbol logical_or(const detail::Term& a, const detail::Term& b) {
  return relate(Relation::logical_or, a, b);
}

[[nodiscard]] inline Symbol logical_xor(const detail::Term& a, const detail::Term& b) {
  return relate(Relation::logical_xor, a, b);
}

[[nodiscard]] inline Symbol logical_not(const Symbol& x,
                                        SourceLocation where = SourceLocation::current()) {
  return evaluate(Function::logical_not, x, where);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/graph/functions-inl.hpp"
#endif
