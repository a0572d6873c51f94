#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/core/integers.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/io/file_signatures.hpp"

namespace safednn::detail {

/// The extents that a header lists, which need not make a `Shape`.
class StoredShape {
 public:
  void push_back(std::uint64_t extent) {
    if (++rank_ <= max_rank) first_extents_.push_back(extent);
    constexpr std::uint64_t most = std::numeric_limits<std::uint64_t>::max();
    count_ = extent != 0 && count_ > most / extent ? most : count_ * extent;
  }

  /// Saturates instead of overflowing.
  [[nodiscard]] std::uint64_t element_count() const noexcept { return count_; }

  /// Throws `FileError` if no `Shape` holds it.
  [[nodiscard]] Shape to_shape() const {
    require<FileError>(rank_ <= max_rank, [&] {
      return message("its rank ", rank_, " is over the limit of ", max_rank,
                     ". Merge neighbouring dimensions, and save it again.");
    });
    try {
      return Shape(first_extents_);
    } catch (const InvalidArgument&) {
      throw FileError(message("its shape ", text(), " is too large for a size in bytes to fit 64 ",
                              "bits. Save it again with smaller extents."));
    }
  }

  [[nodiscard]] std::string text() const {
    return message('[', join(first_extents_, ","), rank_ > max_rank ? ",...]" : "]");
  }

 private:
  std::vector<std::uint64_t> first_extents_;
  std::size_t rank_ = 0;
  std::uint64_t count_ = 1;
};

/// What a safetensors header says of one tensor.
struct SafetensorsEntry {
  std::string name;
  std::string type;
  StoredShape shape;
  std::uint64_t begin = 0;  // In bytes, from the end of the header.
  std::uint64_t end = 0;
};

}  // namespace safednn::detail
