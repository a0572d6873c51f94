#pragma once

#include "safednn/graph/functions.hpp"
#include "safednn/ops/where.hpp"

namespace safednn {

SAFEDNN_INLINE Symbol where(const Symbol& condition, const detail::Term& if_true,
                            const detail::Term& if_false) {
  const DataType type = detail::type_of_sides("where", if_true, if_false);
  return detail::apply_elementwise(definition_of(where(type)), {condition, if_true, if_false},
                                   if_true.where);
}

}  // namespace safednn
