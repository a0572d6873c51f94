#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <gsl/span>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/io/npy_header.hpp"
#include "safednn/detail/io/npy_reader.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/output_file.hpp"
#include "safednn/io/npy_type.hpp"

namespace safednn {
namespace detail {

template <class T>
void write_npy_data(OutputFile& file, gsl::span<const T> values) {
  file.write(gsl::as_bytes(values));
}

inline void write_npy_data(OutputFile& file, gsl::span<const bfloat16> values) {
  constexpr std::size_t block_elements = 16384;
  std::vector<float> block;
  for (; !values.empty(); values = values.subspan(block.size())) {
    block.resize(std::min(block_elements, values.size()));
    std::transform(values.data(), values.data() + block.size(), block.begin(),
                   element_cast<float, bfloat16>);
    write_npy_data<float>(file, block);
  }
}

}  // namespace detail

/// What a .npy file holds.
struct NpyInfo {
  Shape shape;
  NpyType type;
};

/// The shape and the stored type of a .npy file, from its header alone. Throws `FileError` unless
/// it is a whole file of numbers.
[[nodiscard]] inline NpyInfo inspect_npy(const std::filesystem::path& path) {
  return detail::naming_file("read", path, [&] {
    detail::InputFile file(path);
    const detail::NpyHeader header = detail::read_npy_header(file);
    if (const auto present = file.remaining()) detail::require_npy_data(header, *present);
    return NpyInfo{header.shape, header.type};
  });
}

/// The array in a .npy file, converted to `T` from any float, integer or bool type. Throws
/// `FileError` unless it is a whole file of numbers that `T` can hold: a float type may round a
/// value, though not to infinity, and an integer type may not.
template <class T>
[[nodiscard]] HostTensor<T> load_npy(const std::filesystem::path& path) {
  return detail::naming_file("read", path, [&] {
    detail::NpyReader reader(path, data_type_of<T>);
    HostTensor<T> tensor(reader.shape());
    reader.read(gsl::as_writable_bytes(tensor.values()));
    return tensor;
  });
}

/// Writes the bytes that `np.save` would. NumPy has no bfloat16, so that is saved as float32,
/// which loses nothing. Throws `FileError` on failure, and leaves an existing file whole.
template <class T>
void save_npy(const std::filesystem::path& path, const HostTensor<T>& tensor) {
  const gsl::span<const T> values = tensor.values();
  detail::naming_file("write", path, [&] {
    detail::OutputFile file(path);
    file.write_text(detail::format_npy_header(tensor.shape(), detail::saved_type(data_type_of<T>)));
    detail::write_npy_data(file, values);
    file.commit();
  });
}

}  // namespace safednn
