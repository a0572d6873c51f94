#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "safednn/core/error.hpp"
#include "safednn/detail/platform/windows/open_file.hpp"
#include "safednn/detail/platform/windows/renaming.hpp"
#include "safednn/detail/platform/windows/security.hpp"

namespace safednn::detail {
namespace windows {

/// Returns the error of `attempt`, or 0. Virus scanners and indexers hold a file for a moment after
/// it is written, so an error that they could cause is given a second to pass.
template <class Attempt>
Dword patiently(const Attempt& attempt) {
  for (Dword milliseconds = 1;; milliseconds *= 2) {
    const Dword error = attempt();
    if ((error != error_sharing_violation && error != error_access_denied) || milliseconds > 512)
      return error;
    sleep(milliseconds);
  }
}

/// What `OutputFile` writes to.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& path) : file_(open(full_path(path))) {}
  Replacement(const Replacement&) = delete;
  Replacement(Replacement&&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  Replacement& operator=(Replacement&&) = delete;
  ~Replacement() {
    if (!temporary_.empty()) set_doomed(file_.get(), true);
  }

  [[nodiscard]] const OpenFile& file() const noexcept { return file_; }

  void commit() {
    if (temporary_.empty()) return;
    require_system(flush_file_buffers(file_.get()));
    if (dies_with_process_) require_system(set_doomed(file_.get(), false));
    const std::wstring spare = temporary_ + L".old";
    const Dword error = patiently([&] { return rename_over(file_.get(), target_, spare); });
    require<FileError>(error == 0, [&] { return explain_error(error); });
    temporary_.clear();
    file_ = OpenFile(nullptr);  // While it may be deleted, most programs cannot open it.
  }

 private:
  OwnedHandle open(const std::wstring& full) {
    if (is_folder(full)) refuse_to_open(full, error_access_denied);
    OwnedHandle old;  // Opened for writing: a rename would replace a write-protected file.
    const Dword error = patiently([&] {
      old = try_open(full, generic_write);
      return old ? 0 : GetLastError();
    });
    if (old && get_file_type(old.get()) != file_type_disk) return old;

    if (old) target_ = final_path(old.get());  // Where its links lead.
    if (target_.empty()) target_ = full;
    if (old)
      return create_temporary(SecurityDescriptor(old.get(), dacl_security_information).get());
    if (!means_missing(error) || has_prefix(full, device)) refuse_to_open(full, error);
    require<FileError>(!is_dangling_link(full), [] {
      return "it is a symbolic link to a file that does not exist. Name that file.";
    });
    return create_temporary(nullptr);
  }

  static bool is_dangling_link(const std::wstring& full) {
    return try_inspect(full, 0, file_flag_open_reparse_point) && !try_inspect(full);
  }

  OwnedHandle create_temporary(const void* security_descriptor) {
    const std::wstring folder = folder_of(target_);
    // A doomed file denies access instead of saying that it exists, so no two writers that are
    // alive may try one name.
    const std::wstring stem = folder + L".safednn-" + std::to_wstring(get_current_process_id()) +
                              L'-' + std::to_wstring(reinterpret_cast<std::uintptr_t>(this)) + L'-';
    for (int attempt = 0;; ++attempt) {
      std::wstring name = stem + std::to_wstring(attempt) + L".tmp";
      OwnedHandle file =
          try_open(name, generic_write | delete_, create_new, 0, security_descriptor);
      if (file) {
        // A server may refuse to write a doomed file, or to pardon it.
        dies_with_process_ =
            !has_prefix(final_path(file.get()), verbatim_share) && set_doomed(file.get(), true);
        temporary_.swap(name);
        return file;
      }
      const Dword error = GetLastError();
      require<FileError>(error == error_file_exists, [&] {
        return means_missing(error) ? explain_missing_folder(usual_path(folder).parent_path())
                                    : explain_error(error);
      });
    }
  }

  std::wstring target_;
  std::wstring temporary_;  // Empty if the file is written directly, or is in place.
  bool dies_with_process_ = false;
  OpenFile file_;
};

}  // namespace windows

using windows::Replacement;

}  // namespace safednn::detail
