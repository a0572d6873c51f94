#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <gsl/span>
#include <vector>

#include "safednn/detail/io/npy_reader.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/output_file.hpp"
#include "safednn/io/npy.hpp"

namespace safednn {

namespace detail {

SAFEDNN_INLINE void read_npy(const std::filesystem::path& path, DataType type,
                             FunctionRef<gsl::span<std::byte>(const Shape&)> room_for) {
  naming_file("read", path, [&] {
    InputFile file(path);
    const NpyHeader header = numeric_header(read_npy_fields(file));
    require_npy_data(header, file.available(data_size(header)));
    NpyReader(file, header, type).read(room_for(header.shape));
  });
}

inline void write_as_floats(OutputFile& file, gsl::span<const bfloat16> values) {
  constexpr std::size_t block_elements = 16384;
  std::vector<float> block;
  for (; !values.empty(); values = values.subspan(block.size())) {
    block.resize(std::min(block_elements, values.size()));
    std::transform(values.data(), values.data() + block.size(), block.begin(),
                   element_cast<float, bfloat16>);
    file.write(gsl::as_bytes(gsl::span<const float>(block)));
  }
}

SAFEDNN_INLINE void write_npy(const std::filesystem::path& path, DataType type, const Shape& shape,
                              const void* values, bool as_bool) {
  const auto count = static_cast<std::size_t>(shape.element_count());
  naming_file("write", path, [&] {
    OutputFile file(path);
    file.write_text(format_npy_header(shape, as_bool ? NpyType::boolean : saved_type(type)));
    if (type == DataType::bfloat16) {
      write_as_floats(file, {static_cast<const bfloat16*>(values), count});
    } else {
      file.write({static_cast<const std::byte*>(values), count * size_of(type)});
    }
    file.commit();
  });
}

}  // namespace detail

SAFEDNN_INLINE void save_bool_npy(const std::filesystem::path& path,
                                  HostTensor<std::uint8_t> tensor) {
  for (std::uint8_t& value : tensor.values()) value = value != 0 ? 1 : 0;
  detail::write_npy(path, DataType::uint8, tensor.shape(), tensor.values().data(),
                    /*as_bool=*/true);
}

SAFEDNN_INLINE NpyInfo inspect_npy(const std::filesystem::path& path) {
  return detail::naming_file("read", path, [&] {
    detail::InputFile file(path);
    const detail::NpyHeader header = detail::numeric_header(detail::read_npy_fields(file));
    if (const auto present = file.remaining()) detail::require_npy_data(header, *present);
    return NpyInfo{header.shape, header.type};
  });
}

}  // namespace safednn
