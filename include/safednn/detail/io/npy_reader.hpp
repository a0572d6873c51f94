#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <gsl/assert>
#include <gsl/span>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/detail/io/element_conversion.hpp"
#include "safednn/detail/io/long_doubles.hpp"
#include "safednn/detail/io/npy_header.hpp"

namespace safednn::detail {

/// Fills `values` from `bytes`, which hold elements of `type` in this machine's byte order.
inline void decode(NpyType type, gsl::span<const std::byte> bytes, gsl::span<ExactValue> values) {
  switch (type) {
    case NpyType::boolean: return decode_as<bool>(bytes, values);
    case NpyType::int8: return decode_as<std::int8_t>(bytes, values);
    case NpyType::int16: return decode_as<std::int16_t>(bytes, values);
    case NpyType::int32: return decode_as<std::int32_t>(bytes, values);
    case NpyType::int64: return decode_as<std::int64_t>(bytes, values);
    case NpyType::uint8: return decode_as<std::uint8_t>(bytes, values);
    case NpyType::uint16: return decode_as<std::uint16_t>(bytes, values);
    case NpyType::uint32: return decode_as<std::uint32_t>(bytes, values);
    case NpyType::uint64: return decode_as<std::uint64_t>(bytes, values);
    case NpyType::float16: return decode_as<half>(bytes, values);
    case NpyType::float32: return decode_as<float>(bytes, values);
    case NpyType::float64: return decode_as<double>(bytes, values);
    case NpyType::longdouble: return decode_long_doubles(bytes, values);
  }
}

/// Throws `FileError` unless `present` bytes of data are enough for what `header` claims.
inline void require_npy_data(const NpyHeader& header, std::size_t present) {
  require<FileError>(present >= data_size(header), [&] {
    return message("it is truncated: shape ", header.shape, " of ", header.type, " takes ",
                   data_size(header), " bytes, but only ", present,
                   " follow the header. Copy or save it again.");
  });
}

/// Reads what follows `header` in an `InputFile` or a `ZipMember` as row-major elements of one
/// type, a block at a time. Use it inside `naming_file`.
template <class File>
class NpyReader {
 public:
  NpyReader(File& file, const NpyHeader& header, DataType target)
      : file_(file), header_(header), target_(target) {}

  /// Fills `result`, which has room for exactly the header's elements.
  void read(gsl::span<std::byte> result) {
    const std::size_t size = size_of(target_);
    Expects(result.size() == element_count() * size);
    if (!header_.fortran_order) {
      while (!result.empty()) result = result.subspan(read_block(result));
      return;
    }
    std::vector<std::byte> block(conversion_block * size);
    gsl::span<const std::byte> unplaced;
    for_each_offset(Layout(shape()).permuted(stored_axes()), [&](std::size_t offset) {
      if (unplaced.empty()) unplaced = gsl::span(block.data(), read_block(block));
      std::memcpy(&result[offset * size], unplaced.data(), size);
      unplaced = unplaced.subspan(size);
    });
  }

 private:
  [[nodiscard]] const Shape& shape() const noexcept { return header_.shape; }

  [[nodiscard]] std::size_t element_count() const noexcept {
    return static_cast<std::size_t>(shape().element_count());
  }

  /// The axes from the slowest in the file to the fastest.
  [[nodiscard]] Integers stored_axes() const {
    Integers axes;
    for (std::size_t axis = 0; axis < shape().rank(); ++axis) {
      axes.insert(header_.fortran_order ? 0 : axis, Integer(axis));
    }
    return axes;
  }

  /// Puts the file's next elements in `out` as the target type. Returns the bytes that they take.
  std::size_t read_block(gsl::span<std::byte> out) {
    const std::size_t count = std::min(conversion_block, element_count() - position_);
    const NpyTypeFacts& stored = facts_of(header_.type);
    if (stored.data_type == target_) {
      read_stored(out.first(count * stored.size));
    } else {
      stored_.resize(count * stored.size);
      values_.resize(count);
      read_stored(stored_);
      decode(header_.type, stored_, values_);
      const std::size_t taken = encode(target_, values_, out);
      if (taken < count) refuse_value(position_ + taken, values_[taken]);
    }
    position_ += count;
    return count * size_of(target_);
  }

  void read_stored(gsl::span<std::byte> bytes) {
    const std::size_t size = facts_of(header_.type).size;
    const std::size_t count = file_.read(bytes);
    if (count < bytes.size()) require_npy_data(header_, position_ * size + count);  // It shrank.
    if (header_.swapped) swap_bytes(bytes, size);
  }

  [[noreturn, SAFEDNN_COLD]] void refuse_value(std::size_t position, ExactValue value) const {
    Integers index = shape().extents();
    const Integers axes = stored_axes();
    auto rest = static_cast<std::int64_t>(position);
    for (std::size_t i = axes.size(); i-- > 0;) {
      const auto axis = static_cast<std::size_t>(axes[i]);
      index[axis] = rest % shape()[axis];
      rest /= shape()[axis];
    }
    const NpyTypeFacts& stored = facts_of(header_.type);
    throw FileError(explain_unfit_value(index, stored.name, stored.digits, value, target_));
  }

  File& file_;
  NpyHeader header_;
  DataType target_;
  std::size_t position_ = 0;  // Elements read, in the file's order.
  std::vector<std::byte> stored_;
  std::vector<ExactValue> values_;
};

}  // namespace safednn::detail
