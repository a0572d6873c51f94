#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "safednn/ops/common/weight_download.hpp"
#include "safednn/ops/common/weight_values.hpp"

namespace safednn::detail {

SAFEDNN_INLINE void check_weight_layout(const std::string& name, const AnyView& weight,
                                        DataType type, const Shape& shape) {
  require(!ViewAccess::moved_from(weight),
          [&] { return message(name, " was moved from. Pass the tensor that it was moved to."); });
  require(weight.type() == type, [&] {
    return message(name, " holds ", weight.type(), ", but ", type, " is expected. Convert it, or ",
                   "build the layer for ", weight.type(), '.');
  });
  require(weight.layout() == Layout(shape), [&] {
    return message(name, " is ", weight.layout(), ", but ", shape,
                   " packed is expected. Pass a tensor with that layout.");
  });
}

SAFEDNN_INLINE void check_weight(const Context& gpu, const std::string& name, const AnyView& weight,
                                 Zeros zeros) {
  constexpr const char* or_later = " To load it after build(), call .load_weights_later().";
  if (gpu.stream().is_capturing()) return;
  require(weight.is_written(), [&] {
    return message(name, ' ', weight.shape(), " is read, but nothing has written all of it. Fill ",
                   "it first (upload(), upload_into(), another operation).", or_later);
  });
  check_alone(name.c_str(), weight, Access::read, gpu.device());
  WeightValues found = values_of(gpu, weight);
  if (found.all_finite && (!found.all_zero || zeros == Zeros::allowed)) return;

  // The caller's own copy may still be under way on a stream that the library never saw.
  const auto scope = gpu.stream().scope();
  safednn::check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  found = values_of(gpu, weight);
  require(found.all_finite, [&] {
    return message(name, " holds a NaN or an infinity, so the output would too. Upload finite ",
                   "values.", or_later);
  });
  require(!found.all_zero || zeros == Zeros::allowed, [&] {
    return message(name, " is all zero, as memory that nothing has written often is, so the layer ",
                   "would ignore its input. Upload its values first. To load it after build(), or ",
                   "to start it at zero, call .load_weights_later().");
  });
}

}  // namespace safednn::detail
