#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <gsl/span>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "safednn/core/error.hpp"
#include "safednn/detail/platform/file_status.hpp"
#include "safednn/detail/platform/windows/api.hpp"
#include "safednn/detail/platform/windows/errors.hpp"
#include "safednn/detail/platform/windows/full_path.hpp"

namespace safednn::detail {
namespace windows {

struct HandleCloser {
  void operator()(Handle handle) const noexcept { close_handle(handle); }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

/// Null on failure. As on Linux, others may meanwhile read, write, rename and delete the file.
inline OwnedHandle try_open(const std::wstring& full, Dword rights,
                            Dword disposition = open_existing, Dword flags = 0,
                            const void* security_descriptor = nullptr) {
  const SecurityAttributes security{sizeof(SecurityAttributes), security_descriptor};
  const Handle handle =
      create_file(full.c_str(), rights, file_share_read | file_share_write | file_share_delete,
                  &security, disposition, flags, nullptr);
  return OwnedHandle(reinterpret_cast<std::intptr_t>(handle) == -1 ? nullptr : handle);
}

/// Opens a file or a folder, or with `flags` a link, only to ask about it.
inline OwnedHandle try_inspect(const std::wstring& full, Dword rights = 0, Dword flags = 0) {
  return try_open(full, rights | file_read_attributes, open_existing,
                  flags | file_flag_backup_semantics);
}

inline bool is_folder(const std::wstring& full) {
  const Dword attributes = get_file_attributes(full.c_str());
  return attributes != invalid_file_attributes && (attributes & file_attribute_directory) != 0;
}

/// Windows only denies access to a folder that is opened as a file.
[[noreturn, SAFEDNN_COLD]] inline void refuse_to_open(const std::wstring& full, Dword error) {
  throw FileError(is_folder(full) ? explain_file_error(std::errc::is_a_directory)
                                  : explain_error(error));
}

}  // namespace windows

/// Owns an open file, pipe or device of Windows.
class OpenFile {
 public:
  explicit OpenFile(windows::OwnedHandle handle) noexcept : handle_(std::move(handle)) {}

  [[nodiscard]] static OpenFile for_streaming(const std::filesystem::path& path) {
    const std::wstring full = windows::full_path(path);
    windows::OwnedHandle handle = windows::try_open(full, windows::generic_read);
    if (!handle) windows::refuse_to_open(full, windows::GetLastError());
    return OpenFile(std::move(handle));
  }

  [[nodiscard]] static OpenFile for_random_access(const std::filesystem::path& path) {
    return for_streaming(path);  // Opening a pipe never waits.
  }

  [[nodiscard]] windows::Handle get() const noexcept { return handle_.get(); }

  [[nodiscard]] FileStatus status() const {
    if (windows::get_file_type(get()) != windows::file_type_disk)
      return {FileKind::pipe_or_device, 0, 0};
    windows::ByHandleFileInformation facts{};
    windows::require_system(windows::get_file_information_by_handle(get(), &facts));
    const bool is_folder = (facts.attributes & windows::file_attribute_directory) != 0;
    return {is_folder ? FileKind::folder : FileKind::regular,
            std::uint64_t{facts.size_high} << 32U | facts.size_low,
            std::uint64_t{facts.index_high} << 32U | facts.index_low};
  }

  [[nodiscard]] std::uint64_t position() const {
    std::int64_t offset = 0;
    windows::require_system(windows::set_file_pointer_ex(get(), 0, &offset, windows::file_current));
    return static_cast<std::uint64_t>(offset);
  }

  /// Fills `bytes` as far as the file goes, and returns how far that is.
  [[nodiscard]] std::size_t read(gsl::span<std::byte> bytes) const { return fill(bytes, nullptr); }

  /// The same from `offset`, for any number of threads.
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, gsl::span<std::byte> bytes) const {
    return fill(bytes, &offset);
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      windows::Dword count = 0;
      windows::require_system(
          windows::write_file(get(), bytes.data(), at_once(bytes.size()), &count, nullptr));
      bytes.remove_prefix(count);
    }
  }

 private:
  /// A call takes a size of 32 bits. The longest entry of a plan cache is still one write.
  static windows::Dword at_once(std::size_t size) noexcept {
    return static_cast<windows::Dword>(std::min(size, std::size_t{1} << 27U));
  }

  std::size_t fill(gsl::span<std::byte> bytes, const std::uint64_t* offset) const {
    std::size_t done = 0;
    while (done < bytes.size()) {
      windows::Overlapped from;
      if (offset != nullptr) from.offset = *offset + done;
      windows::Dword count = 0;
      if (windows::read_file(get(), &bytes[done], at_once(bytes.size() - done), &count,
                             offset != nullptr ? &from : nullptr) == 0) {
        const windows::Dword error = windows::GetLastError();
        windows::require_system(error == windows::error_handle_eof ||
                                error == windows::error_broken_pipe);
      }
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  windows::OwnedHandle handle_;
};

}  // namespace safednn::detail
