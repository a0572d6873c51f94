#pragma once

#include <zip.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <memory>
#include <string>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/io/zip_handle.hpp"

namespace safednn::detail {

/// A file in a zip archive's directory.
struct ZipEntry {
  std::string name;
  std::uint64_t index;
};

/// A file in a zip archive, read once from its start, and never past the size that the directory
/// gives. Use it inside `naming_file`.
class ZipMember {
 public:
  ZipMember(const ZipHandle& archive, const ZipEntry& entry) : archive_(archive), entry_(entry) {
    // `entry` may come from an earlier handle's reading of the directory.
    require<FileError>(
        zip_stat_index(archive.get(), entry.index, 0, &facts_) == 0 && entry.name == facts_.name,
        [] { return "the file was rewritten after it was opened. Open it again."; });
    require_readable();
    file_.reset(zip_fopen_index(archive.get(), entry.index, 0));
    if (!file_) archive.refuse("its entry in the archive is damaged", zip_get_error(archive.get()));
  }

  /// How many bytes are left, if the directory tells the truth.
  [[nodiscard]] std::uint64_t remaining() const noexcept { return facts_.size - position_; }

  /// Fills `bytes` as far as the member goes, and returns how far that is.
  [[nodiscard]] std::size_t read(gsl::span<std::byte> bytes) {
    const std::uint64_t end = position_ + std::min<std::uint64_t>(bytes.size(), remaining());
    const std::uint64_t start = position_;
    while (position_ < end) {
      const std::size_t count = extract(bytes.subspan(position_ - start, end - position_));
      if (count == 0) refuse_size("its data ends sooner");
      position_ += count;
    }
    return end - start;
  }

  /// The next `limit` bytes, or all that are left.
  [[nodiscard]] std::string read_text(std::size_t limit) {
    std::string text(limit, '\0');
    text.resize(read(gsl::as_writable_bytes(gsl::span(text.data(), limit))));
    return text;
  }

  /// Reads to the end, which is where libzip checks the CRC.
  void finish() {
    std::vector<std::byte> block(std::clamp<std::uint64_t>(remaining(), 1, 65536));
    while (read(block) > 0) continue;
    if (extract(block) > 0) refuse_size("its data goes on");
  }

  /// Call it before allocating for `remaining()`. A member that would grow by much is first read
  /// through and checked, so that a false size costs no memory.
  void confirm_size() const {
    if (facts_.size / trusted_ratio > facts_.comp_size) ZipMember(archive_, entry_).finish();
  }

 private:
  static constexpr std::uint64_t deflate_ratio = 1032;  // At best, 258 bytes take 2 bits.
  static constexpr std::uint64_t trusted_ratio = 8;

  struct Close {
    void operator()(zip_file_t* file) const noexcept { zip_fclose(file); }
  };

  void require_readable() const {
    require<FileError>(facts_.encryption_method == ZIP_EM_NONE, [] {
      return "it is encrypted. Unzip it with its password, and read the .npy file with load_npy.";
    });
    const bool is_stored = facts_.comp_method == ZIP_CM_STORE;
    require<FileError>(is_stored || facts_.comp_method == ZIP_CM_DEFLATE, [&] {
      return message("it is compressed by zip's method ", facts_.comp_method, ", not by deflate. ",
                     "Load it in Python, and save it with np.savez_compressed.");
    });
    if (facts_.comp_size > archive_.file_size()) {
      refuse_size(message("the whole file has only ", archive_.file_size()));
    }
    if (is_stored ? facts_.size != facts_.comp_size
                  : facts_.size / deflate_ratio > facts_.comp_size) {
      refuse_size(message("its ", facts_.comp_size, " in the archive cannot unpack to that"));
    }
  }

  /// Returns 0 only at the end of the data.
  std::size_t extract(gsl::span<std::byte> bytes) {
    const zip_int64_t count = zip_fread(file_.get(), bytes.data(), bytes.size());
    if (count < 0) archive_.refuse("its data is damaged", zip_file_get_error(file_.get()));
    return static_cast<std::size_t>(count);
  }

  [[noreturn, SAFEDNN_COLD]] void refuse_size(const std::string& fact) const {
    throw FileError(message("it is damaged: the archive says that it has ", facts_.size,
                            " bytes, but ", fact, ". Copy or save it again."));
  }

  const ZipHandle& archive_;
  const ZipEntry& entry_;
  zip_stat_t facts_{};
  std::uint64_t position_ = 0;
  std::unique_ptr<zip_file_t, Close> file_;
};

}  // namespace safednn::detail
