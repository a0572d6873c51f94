#pragma once

#include <zip.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <gsl/span>
#include <gsl/util>
#include <memory>
#include <new>

#include "safednn/core/error.hpp"
#include "safednn/detail/platform/file.hpp"

namespace safednn::detail {

/// libzip's archive, which only one thread may use. It has a position of its own in `file`, so
/// several can share that. Use it inside `naming_file`.
class ZipHandle {
 public:
  /// Reads the archive's directory.
  explicit ZipHandle(const RandomAccessFile& file) : file_(file) {
    zip_error_t error{};
    const auto free_error = gsl::finally([&] { zip_error_fini(&error); });
    zip_source_t* const source = zip_source_function_create(&on_command, this, &error);
    if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    if (!archive_) zip_source_free(source);
    if (!archive_ || read_failure_) {
      refuse("it is truncated, or the directory at its end is damaged", &error);
    }
  }
  ZipHandle(const ZipHandle&) = delete;
  ZipHandle(ZipHandle&&) = delete;
  ZipHandle& operator=(const ZipHandle&) = delete;
  ZipHandle& operator=(ZipHandle&&) = delete;
  ~ZipHandle() = default;

  [[nodiscard]] zip_t* get() const noexcept { return archive_.get(); }
  [[nodiscard]] std::uint64_t file_size() const noexcept { return file_.size(); }

  /// libzip reads no more from a file that has failed once.
  [[nodiscard]] bool is_usable() const noexcept { return !read_failure_; }

  /// Throws for a call of libzip's that failed with `error`: `cause`, unless the system is to
  /// blame.
  [[noreturn, SAFEDNN_COLD]] void refuse(const char* cause, zip_error_t* error) const {
    if (read_failure_) std::rethrow_exception(read_failure_);
    if (zip_error_code_zip(error) == ZIP_ER_MEMORY) throw std::bad_alloc();
    throw FileError(
        message(cause, " (libzip: ", zip_error_strerror(error), "). Copy or save it again."));
  }

 private:
  struct Discard {
    void operator()(zip_t* archive) const noexcept { zip_discard(archive); }
  };

  static zip_int64_t on_command(void* handle, void* data, zip_uint64_t size,
                                zip_source_cmd_t command) noexcept {
    ZipHandle& self = *static_cast<ZipHandle*>(handle);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT: return self.describe(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_READ: return self.read(static_cast<std::byte*>(data), size);
      case ZIP_SOURCE_SEEK: return self.seek(data, size);
      case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(self.position_);
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&self.error_, data, size);
      default: return 0;  // Opening, closing and freeing.
    }
  }

  zip_int64_t describe(zip_stat_t& facts) const noexcept {
    facts.size = file_.size();
    facts.valid |= ZIP_STAT_SIZE;
    return sizeof facts;
  }

  zip_int64_t read(std::byte* bytes, std::uint64_t wanted) noexcept {
    const std::uint64_t count = std::min(wanted, file_.size() - position_);
    bytes_read_ += count;
    try {
      // libzip reads the directory anew for each record that claims to end it, up to thousands.
      require<FileError>(archive_ || bytes_read_ / 4 <= file_.size(), [] {
        return "it is damaged: many records claim to end its directory. Copy or save it again.";
      });
      file_.read(position_, {bytes, count});
    } catch (...) {  // No exception may pass through C.
      read_failure_ = std::current_exception();
      zip_error_set(&error_, ZIP_ER_READ, 0);
      return -1;
    }
    position_ += count;
    return static_cast<zip_int64_t>(count);
  }

  zip_int64_t seek(void* arguments, std::uint64_t size) noexcept {
    const zip_int64_t position =
        zip_source_seek_compute_offset(position_, file_.size(), arguments, size, &error_);
    if (position < 0) return -1;
    position_ = static_cast<std::uint64_t>(position);
    return 0;
  }

  const RandomAccessFile& file_;
  std::uint64_t position_ = 0;
  std::uint64_t bytes_read_ = 0;
  zip_error_t error_{};
  std::exception_ptr read_failure_;
  std::unique_ptr<zip_t, Discard> archive_;  // Last, since it calls back while it is discarded.
};

}  // namespace safednn::detail
