#pragma once

// The checks of a layer's weights when it is built. They look at the values too: memory behind a
// raw pointer keeps no record of writes, but fresh memory is usually zero.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "safednn/ops/recurrent/spec.hpp"
#include "safednn/planning/context.hpp"

namespace safednn::detail {

/// Throws `InvalidArgument` unless `weight` is a packed `shape` of `type`. Needs no GPU.
inline void check_weight_layout(const std::string& name, const AnyView& weight, DataType type,
                                const Shape& shape) {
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

struct WeightValues {
  bool all_zero = true;
  bool all_finite = true;

  /// Looks at the bits, so that it is quick and unmoved by -ffast-math.
  template <class Bits>
  void include(const std::byte* values, std::size_t count, Bits infinity) noexcept {
    constexpr auto magnitude = static_cast<Bits>(static_cast<Bits>(~Bits{0}) >> 1);
    Bits most = 0;
    for (std::size_t i = 0; i < count; ++i) {
      Bits bits = 0;
      std::memcpy(&bits, values + i * sizeof bits, sizeof bits);
      bits &= magnitude;
      most = bits > most ? bits : most;
    }
    all_zero = all_zero && most == 0;
    all_finite = all_finite && most < infinity;
  }
};

/// Downloads a packed floating-point tensor, a part at a time.
inline WeightValues values_of(const Context& gpu, const AnyView& weight) {
  constexpr std::int64_t part_size = 1 << 20;
  const std::int64_t size = weight.shape().element_count();
  std::vector<std::byte> host(static_cast<std::size_t>(std::min(size, part_size)) *
                              size_of(weight.type()));
  WeightValues found;
  for (std::int64_t first = 0; first < size; first += part_size) {
    const std::int64_t rest = std::min(size - first, part_size);
    copy_to_host(gpu.stream(), weight.as({rest}, first), host.data());
    const auto include = [&](auto infinity) {
      found.include(host.data(), static_cast<std::size_t>(rest), infinity);
    };
    switch (weight.type()) {
      case DataType::float16: include(std::uint16_t{0x7c00}); break;
      case DataType::bfloat16: include(std::uint16_t{0x7f80}); break;
      case DataType::float32: include(std::uint32_t{0x7f800000}); break;
      default: include(infinity_bits);
    }
  }
  return found;
}

/// Many weights are zero on purpose. One that all of a layer's input passes through is not.
enum class Zeros : std::uint8_t { allowed, refused };

/// Throws `InvalidArgument` for a packed `weight` that is unwritten, not finite, or all zero
/// against `zeros`. It waits for the stream, so during a capture it leaves all to the calls.
inline void check_weight(const Context& gpu, const std::string& name, const AnyView& weight,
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

/// The same for each tensor in the `weights` of a recurrent network.
inline void check_weights(const Context& gpu, const RecurrentSpec& spec, const AnyView& weights) {
  for (const WeightPlace& place : spec.weight_places()) {
    check_weight(gpu, place.name, weights.as(place.shape, place.offset),
                 place.part == RecurrentPart::input_weight ? Zeros::refused : Zeros::allowed);
  }
}

}  // namespace safednn::detail
