#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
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

namespace safednn::detail {

/// Windows editors put it before a text.
inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// The extended attribute in which Linux keeps one.
inline constexpr const char* access_control_list = "system.posix_acl_access";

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

/// The cause and the fix for an `errno`.
[[SAFEDNN_COLD]] inline std::string explain_errno(int code) {
  switch (code) {
    case ENOENT: return "there is no such file or folder. Check the path and the working folder.";
    case EISDIR: return "it is a folder. Name a file inside it.";
    case EACCES:
    case EPERM: return "permission is denied. Check the permissions of the file and its folder.";
    case EMFILE: return "too many files are open. Close some, or raise the limit with ulimit -n.";
    case EDQUOT:
    case ENOSPC: return "there is no space left. Free some, or use another disk.";
    default: return message(std::generic_category().message(code), ". Check the path and disk.");
  }
}

inline void require_system(bool succeeded) {
  const int code = errno;
  require<FileError>(succeeded, [&] { return explain_errno(code); });
}

/// Makes a system call, again if a signal interrupts it. Throws `FileError` if it fails.
template <class Call>
auto system_call(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  require_system(result >= 0);
  return result;
}

/// Owns an open POSIX file.
class OpenFile {
 public:
  explicit OpenFile(int number) noexcept : number_(number) {}
  OpenFile(const std::filesystem::path& path, int flags, mode_t permissions = 0)
      : number_(system_call(
            [&] { return ::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, permissions); })) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile(OpenFile&&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  OpenFile& operator=(OpenFile&&) = delete;
  ~OpenFile() { ::close(number_); }

  [[nodiscard]] int get() const noexcept { return number_; }

  [[nodiscard]] struct stat status() const {
    struct stat result {};
    require_system(::fstat(number_, &result) == 0);
    return result;
  }

  /// Fills `bytes` from `offset` as far as the file goes, and returns how far that is.
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, gsl::span<std::byte> bytes) const {
    std::size_t done = 0;
    while (done < bytes.size()) {
      const auto count = system_call([&] {
        return ::pread(number_, &bytes[done], bytes.size() - done,
                       static_cast<off_t>(offset + done));
      });
      if (count == 0) break;
      done += static_cast<std::size_t>(count);
    }
    return done;
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const auto count = system_call([&] { return ::write(number_, bytes.data(), bytes.size()); });
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }

 private:
  int number_;
};

/// A file or a pipe, read once from its start. Use it inside `naming_file`.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path) : file_(path, O_RDONLY) {}

  /// Fills `bytes` as far as the file goes, and returns how far that is.
  [[nodiscard]] std::size_t read(gsl::span<std::byte> bytes) {
    const std::size_t held = std::min(bytes.size(), ahead_.size() - ahead_used_);
    std::copy_n(ahead_.data() + ahead_used_, held, bytes.data());
    ahead_used_ += held;
    return held + read_directly(bytes.subspan(held));
  }

  /// The next `limit` bytes, or all that are left.
  [[nodiscard]] std::string read_text(std::size_t limit) {
    std::string text;
    append(text, limit, [&](gsl::span<std::byte> bytes) { return read(bytes); });
    return text;
  }

  /// How many bytes are left, or nothing for a pipe or a device, which cannot tell.
  [[nodiscard]] std::optional<std::size_t> remaining() const {
    const struct stat status = file_.status();
    if (!S_ISREG(status.st_mode)) return std::nullopt;
    const off_t position = system_call([&] { return ::lseek(file_.get(), 0, SEEK_CUR); });
    return static_cast<std::size_t>(std::max<off_t>(status.st_size - position, 0));
  }

  /// How many of the next `wanted` bytes exist. A pipe is read into memory to find out.
  [[nodiscard]] std::size_t available(std::size_t wanted) {
    if (const auto left = remaining()) return std::min(*left, wanted);
    ahead_.erase(ahead_.begin(), ahead_.begin() + static_cast<std::ptrdiff_t>(ahead_used_));
    ahead_used_ = 0;
    append(ahead_, wanted, [&](gsl::span<std::byte> bytes) { return read_directly(bytes); });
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

  std::size_t read_directly(gsl::span<std::byte> bytes) {
    gsl::span<std::byte> rest = bytes;
    while (!rest.empty()) {
      const auto count = system_call([&] { return ::read(file_.get(), rest.data(), rest.size()); });
      if (count == 0) break;
      rest = rest.subspan(static_cast<std::size_t>(count));
    }
    return bytes.size() - rest.size();
  }

  OpenFile file_;
  std::vector<std::byte> ahead_;
  std::size_t ahead_used_ = 0;
};

/// A regular file, read at any offset and by any number of threads. Use it inside `naming_file`.
class RandomAccessFile {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit RandomAccessFile(const std::filesystem::path& path)
      : file_(path, O_RDONLY | O_NONBLOCK) {
    const struct stat status = file_.status();
    require<FileError>(!S_ISDIR(status.st_mode), [] { return explain_errno(EISDIR); });
    require<FileError>(S_ISREG(status.st_mode), [] {
      return "it is a pipe or a device, which cannot be read out of order. Save it to a file.";
    });
    size_ = static_cast<std::uint64_t>(status.st_size);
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
