#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <gsl/span>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/platform/file_status.hpp"

#ifdef _WIN32
#include "safednn/detail/platform/windows/open_file.hpp"
#else
#include "safednn/detail/platform/posix/open_file.hpp"
#endif

namespace safednn::detail {

/// Windows editors put it before a text.
inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Runs `action`. A `FileError` leaves as `cannot verb "path": text`, so the code beneath gives
/// only the cause and the fix.
template <class Action>
auto naming_file(const char* verb, const std::filesystem::path& path, const Action& action) {
  try {
    return action();
  } catch (const FileError& error) {
    throw FileError(message("cannot ", verb, ' ', path, ": ", error.what()));
  } catch (const std::bad_alloc&) {
    throw FileError(message("cannot ", verb, ' ', path, ": it does not fit in host memory. ",
                            "Split it into smaller files."));
  }
}

/// A file or a pipe, read once from its start. Use it inside `naming_file`.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path) : file_(OpenFile::for_streaming(path)) {}

  /// Fills `bytes` as far as the file goes, and returns how far that is.
  [[nodiscard]] std::size_t read(gsl::span<std::byte> bytes) {
    const std::size_t held = std::min(bytes.size(), ahead_.size() - ahead_used_);
    std::copy_n(ahead_.data() + ahead_used_, held, bytes.data());
    ahead_used_ += held;
    return held + file_.read(bytes.subspan(held));
  }

  /// The next `limit` bytes, or all that are left.
  [[nodiscard]] std::string read_text(std::size_t limit) {
    std::string text;
    append(text, limit, [&](gsl::span<std::byte> bytes) { return read(bytes); });
    return text;
  }

  /// How many bytes are left, or nothing for a pipe or a device, which cannot tell.
  [[nodiscard]] std::optional<std::size_t> remaining() const {
    const FileStatus status = file_.status();
    if (status.kind != FileKind::regular) return std::nullopt;
    return status.size - std::min(file_.position(), status.size);
  }

  /// How many of the next `wanted` bytes exist. A pipe is read into memory to find out.
  [[nodiscard]] std::size_t available(std::size_t wanted) {
    if (const auto left = remaining()) return std::min(*left, wanted);
    ahead_.erase(ahead_.begin(), ahead_.begin() + static_cast<std::ptrdiff_t>(ahead_used_));
    ahead_used_ = 0;
    append(ahead_, wanted, [&](gsl::span<std::byte> bytes) { return file_.read(bytes); });
    return std::min(ahead_.size(), wanted);
  }

 private:
  /// Grows `buffer` towards `limit` only as bytes arrive, so that a false size costs nothing.
  template <class Buffer, class Read>
  static void append(Buffer& buffer, std::size_t limit, const Read& read_into) {
    constexpr std::size_t step = std::size_t{1} << 16U;
    while (buffer.size() < limit) {
      const std::size_t start = buffer.size();
      const std::size_t wanted = std::min(step, limit - start);
      buffer.resize(start + wanted);
      const std::size_t count =
          read_into(gsl::as_writable_bytes(gsl::span(&buffer[start], wanted)));
      buffer.resize(start + count);
      if (count < wanted) return;
    }
  }

  OpenFile file_;
  std::vector<std::byte> ahead_;
  std::size_t ahead_used_ = 0;
};

/// A regular file, read at any offset and by any number of threads. Use it inside `naming_file`.
class RandomAccessFile {
 public:
  explicit RandomAccessFile(const std::filesystem::path& path)
      : file_(OpenFile::for_random_access(path)) {
    const FileStatus status = file_.status();
    require<FileError>(status.kind != FileKind::folder,
                       [] { return explain_file_error(std::errc::is_a_directory); });
    require<FileError>(status.kind == FileKind::regular, [] {
      return "it is a pipe or a device, which cannot be read out of order. Save it to a file.";
    });
    size_ = status.size;
  }

  /// The size that it had when it was opened.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Fills `bytes` from `offset`, a range within `size()`.
  void read(std::uint64_t offset, gsl::span<std::byte> bytes) const {
    require<FileError>(file_.read_at(offset, bytes) == bytes.size(), [] {
      return "it was truncated after it was opened. Open it again once it is written.";
    });
  }

  /// The `limit` bytes from `offset`, or all that are left.
  [[nodiscard]] std::string read_text(std::uint64_t offset, std::size_t limit) const {
    std::string text(std::min<std::uint64_t>(limit, size_ - std::min(offset, size_)), '\0');
    read(offset, gsl::as_writable_bytes(gsl::span(text.data(), text.size())));
    return text;
  }

 private:
  OpenFile file_;
  std::uint64_t size_ = 0;
};

/// The whole file. Throws `FileError` if it is unreadable or longer than `size_limit` bytes.
[[nodiscard]] inline std::string read_text_file(const std::filesystem::path& path,
                                                std::size_t size_limit) {
  return naming_file("read", path, [&] {
    InputFile file(path);
    std::string text = file.read_text(size_limit);
    require<FileError>(file.available(1) == 0, [&] {
      return message("it is longer than the limit of ", size_limit,
                     " bytes. Check that it is the right file.");
    });
    return starts_with(text, byte_order_mark) ? text.substr(byte_order_mark.size()) : text;
  });
}

}  // namespace safednn::detail
