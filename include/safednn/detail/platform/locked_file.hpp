#pragma once

// A file that processes share, and that only its owner may write.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <gsl/span>
#include <optional>
#include <string>
#include <string_view>

#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/other_writers.hpp"

namespace safednn::detail {

/// True only if it is known not to be there.
inline bool is_missing(const std::filesystem::path& path) {
  return ::access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

inline void require_readable(const std::filesystem::path& path) {
  require_system(::access(path.c_str(), R_OK) == 0);
}

/// With its parents, each for its owner alone.
inline void create_private_folder(const std::filesystem::path& folder) {
  if (folder.empty() || !is_missing(folder)) return;
  create_private_folder(folder.parent_path());
  const bool made = ::mkdir(folder.c_str(), S_IRWXU) == 0;
  require_system(made || errno == EEXIST);
  if (made) ::chmod(folder.c_str(), S_IRWXU);  // Whatever the umask.
}

/// An open file, with a lock where the file system has them. It is private to its owner, if
/// created. Opening does not block, in case it is a pipe.
class LockedFile {
 public:
  enum class Mode : std::uint8_t { read, append };

  struct Facts {
    std::size_t size;
    std::uint64_t identity;
    std::optional<std::string> not_a_file;    ///< What it is instead, and the fix.
    std::optional<std::string> other_writer;  ///< As from the function of that name.
  };

  LockedFile(const std::filesystem::path& path, Mode mode)
      : path_(path),
        file_(path, O_NONBLOCK | (mode == Mode::read ? O_RDONLY : O_RDWR | O_APPEND | O_CREAT),
              S_IRUSR | S_IWUSR) {
    const int lock = mode == Mode::read ? LOCK_SH : LOCK_EX;
    while (::flock(file_.get(), lock) != 0 && errno == EINTR) continue;
  }
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile() { ::flock(file_.get(), LOCK_UN); }  // Closing is not enough after a fork.

  [[nodiscard]] Facts facts() const {
    const struct stat status = file_.status();
    Facts facts{static_cast<std::size_t>(status.st_size), status.st_ino, std::nullopt,
                other_writer(path_, status)};
    if (!S_ISREG(status.st_mode))
      facts.not_a_file =
          S_ISDIR(status.st_mode) ? explain_errno(EISDIR) : "it is no ordinary file. Name one.";
    return facts;
  }

  /// As many of the `size` bytes from `offset` as there are.
  [[nodiscard]] std::string read(std::size_t offset, std::size_t size) const {
    std::string text(size, '\0');
    return text.erase(file_.read_at(offset, gsl::as_writable_bytes(gsl::span(text.data(), size))));
  }

  void append(std::string_view text) const { file_.write(text); }

  /// A umask may have taken the owner's own permissions from a new file.
  void allow_owner() const { ::fchmod(file_.get(), file_.status().st_mode | S_IRUSR | S_IWUSR); }

 private:
  std::filesystem::path path_;
  OpenFile file_;
};

}  // namespace safednn::detail
