#pragma once

#include "safednn/core/host_tensor.hpp"
#include "safednn/ops/conversion/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn::reference {

template <class To, class From>
[[nodiscard]] HostTensor<To> forward(const ConversionSpec& spec, const HostTensor<From>& input) {
  detail::require_shape("input", input.shape(), spec.input());
  return input.template cast<To>();
}

}  // namespace safednn::reference
