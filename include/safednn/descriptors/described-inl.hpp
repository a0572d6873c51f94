#pragma once

#include "safednn/descriptors/described.hpp"
#include "safednn/detail/cuda/parameter.hpp"

namespace safednn {

SAFEDNN_INLINE AnyView Described::view(const detail::Parameter& expected) const {
  detail::require(type_ == expected.type && layout_ == expected.layout, [&] {
    return detail::message("the descriptor of ", expected.name, " is ", type_, ' ', layout_,
                           ", but this problem has ", expected.type, ' ', expected.layout,
                           ". Pass the descriptors that it was built from, or its own.");
  });
  if (memory_.layout().rank() != 1 || !memory_.layout().is_packed()) return memory_;
  detail::require(memory_.shape()[0] >= layout_.span(), [&] {
    return detail::message("the buffer of ", expected.name, " holds ", memory_.shape()[0],
                           " elements, but its descriptor ", layout_, " needs ", layout_.span(),
                           ". Allocate layout().span() elements.");
  });
  return memory_.as(layout_);
}

}  // namespace safednn
