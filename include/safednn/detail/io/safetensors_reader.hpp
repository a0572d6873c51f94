#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <gsl/assert>
#include <gsl/span>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/io/element_conversion.hpp"
#include "safednn/detail/io/safetensors_entry.hpp"
#include "safednn/detail/io/safetensors_header.hpp"
#include "safednn/detail/io/safetensors_type.hpp"
#include "safednn/detail/platform/file.hpp"

namespace safednn::detail {

/// The type of `entry`. Throws `FileError` if it cannot be loaded.
inline const SafetensorsType& loadable_type(const SafetensorsEntry& entry) {
  const SafetensorsType* const type = find_safetensors_type(entry.type);
  if (type != nullptr && type->decode != nullptr) return *type;
  throw FileError(message("its type ", excerpt(entry.type),
                          type == nullptr ? " is unknown. " : " cannot be loaded. ",
                          entry.type == "C64" ? "Save its real and imaginary parts apart."
                                              : "Save it as F32, F16 or BF16."));
}

/// An open safetensors file with a valid header. Construct it inside `naming_file`.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path)
      : path_(path),
        file_(path),
        header_length_(read_safetensors_header_length(file_)),
        header_(read_safetensors_header(file_, header_length_)) {}

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] const SafetensorsHeader& header() const noexcept { return header_; }

  /// Fills `result`, which has room for exactly the elements of `entry` as `target`.
  void read(const SafetensorsEntry& entry, const SafetensorsType& stored, DataType target,
            gsl::span<std::byte> result) const {
    const std::size_t count = entry.shape.element_count();
    Expects(result.size() == count * size_of(target));
    if (stored.data_type == target) return read_stored(entry, stored, 0, result);

    static_assert(conversion_block % 8 == 0, "A block of any type starts on a byte.");
    std::vector<std::byte> bytes;
    std::vector<ExactValue> values;
    for (std::size_t position = 0; position < count; position += values.size()) {
      values.resize(std::min(conversion_block, count - position));
      bytes.resize(values.size() * stored.bits / 8);
      read_stored(entry, stored, position, bytes);
      stored.decode(bytes, values);
      const std::size_t taken = encode(target, values, result.subspan(position * size_of(target)));
      require<FileError>(taken == values.size(), [&] {
        const auto unfit = static_cast<std::int64_t>(position + taken);
        return explain_unfit_value(unravel(unfit, entry.shape.to_shape()), stored.name,
                                   stored.digits, values[taken], target);
      });
    }
  }

 private:
  /// Fills `bytes` with the elements from `position` on, in this machine's byte order.
  void read_stored(const SafetensorsEntry& entry, const SafetensorsType& stored,
                   std::size_t position, gsl::span<std::byte> bytes) const {
    const std::uint64_t start = safetensors_length_size + header_length_ + entry.begin;
    file_.read(start + position * stored.bits / 8, bytes);
  }

  std::filesystem::path path_;
  RandomAccessFile file_;
  std::size_t header_length_;
  SafetensorsHeader header_;
};

}  // namespace safednn::detail
