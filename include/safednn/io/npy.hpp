#pragma once

#include "safednn/core/hide_macros.hpp"  // First.

#include <cstddef>
#include <filesystem>
#include <gsl/span>
#include <optional>
#include <utility>

#include "safednn/core/data_type.hpp"
#include "safednn/core/function_ref.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/io/npy_type.hpp"

namespace safednn {
namespace detail {

/// `room_for` is told the shape, and returns where its values of `type` go.
void read_npy(const std::filesystem::path& path, DataType type,
              FunctionRef<gsl::span<std::byte>(const Shape&)> room_for);

void write_npy(const std::filesystem::path& path, DataType type, const Shape& shape,
               const void* values, bool as_bool = false);

}  // namespace detail

/// What a .npy file holds.
struct NpyInfo {
  Shape shape;
  NpyType type;
};

/// The shape and the stored type of a .npy file, from its header alone. Throws `FileError` unless
/// it is a whole file of numbers.
[[nodiscard]] NpyInfo inspect_npy(const std::filesystem::path& path);

/// The array in a .npy file, converted to `T` from any float, integer or bool type. Throws
/// `FileError` unless it is a whole file of numbers that `T` can hold: a float type may round a
/// value, though not to infinity, and an integer type may not.
template <class T>
[[nodiscard]] HostTensor<T> load_npy(const std::filesystem::path& path) {
  std::optional<HostTensor<T>> tensor;
  detail::read_npy(path, data_type_of<T>, [&](const Shape& shape) {
    return gsl::as_writable_bytes(tensor.emplace(shape).values());
  });
  return std::move(*tensor);
}

/// Writes the bytes that `np.save` would. NumPy has no bfloat16, so that is saved as float32,
/// which loses nothing. Throws `FileError` on failure, and leaves an existing file whole.
template <class T>
void save_npy(const std::filesystem::path& path, const HostTensor<T>& tensor) {
  detail::write_npy(path, data_type_of<T>, tensor.shape(), tensor.values().data());
}

/// The same as NumPy's `bool`, which is true for all but 0.
void save_bool_npy(const std::filesystem::path& path, HostTensor<std::uint8_t> tensor);

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/io/npy-inl.hpp"
#endif

#include "safednn/core/restore_macros.hpp"
