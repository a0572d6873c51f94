#pragma once

// Whether anyone but this user, the system and the administrators can decide what a path holds.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

#include "safednn/core/message.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/platform/windows/open_file.hpp"
#include "safednn/detail/platform/windows/security.hpp"

namespace safednn::detail {
namespace windows {

// The rights with which one could put something else in the place of each. As in a sticky folder
// on Linux, others may add to a folder: what they add is theirs, and is refused as such.
inline constexpr Dword to_replace_root = generic_all | write_dac | write_owner | file_delete_child;
inline constexpr Dword to_replace_folder = to_replace_root | delete_;
inline constexpr Dword to_replace_file = generic_all | write_dac | write_owner | delete_ |
                                         generic_write | file_write_data | file_append_data;

inline bool is_trusted(const std::string& account, const std::string& user) {
  return account == user || account == "S-1-5-18" ||  // SYSTEM
         account == "S-1-5-32-544" ||                 // Administrators
         // TrustedInstaller, which owns C:
         account == "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464" ||
         account == "S-1-3-0" || account == "S-1-3-4" ||  // Both stand for the owner.
         starts_with(account, "S-1-15-");  // A sandboxed app, which needs its user's rights too.
}

inline std::string describe_account(const std::string& account) {
  if (account == everyone || account == "S-1-5-11" || account == "S-1-5-32-545")
    return "every user (" + account + ')';  // Everyone, Authenticated Users, Users.
  return "the account " + account;
}

/// Who else owns `path` or has one of `rights` to it, and the fix, as an unfinished sentence.
inline std::optional<std::string> other_writer(const std::filesystem::path& path,
                                               const SecurityDescriptor& security, Dword rights) {
  const std::string user = own_account();
  if (const std::string owner = security.owner(); !is_trusted(owner, user)) {
    return message(path, " belongs to ", describe_account(owner),
                   ". Use a copy in a folder of your own");
  }
  for (const SecurityDescriptor::Grant& grant : security.grants()) {
    if ((grant.rights & rights) == 0 || is_trusted(grant.account, user)) continue;
    return message(describe_account(grant.account), " can write ",
                   rights == to_replace_file ? "" : "the folder ", path,
                   ". Take that right away with icacls, use a path in %LOCALAPPDATA%");
  }
  return std::nullopt;
}

}  // namespace windows

/// Who else can write the file, folder or link that is open, which `path` names.
inline std::optional<std::string> other_writer(const std::filesystem::path& path,
                                               const OpenFile& file) {
  const windows::SecurityDescriptor security(
      file.get(), windows::owner_security_information | windows::dacl_security_information);
  if (file.status().kind != FileKind::folder)
    return windows::other_writer(path, security, windows::to_replace_file);
  // A drive's root cannot be deleted, though by default every user has that right to D:.
  return windows::other_writer(
      path, security,
      path.has_relative_path() ? windows::to_replace_folder : windows::to_replace_root);
}

namespace windows {

/// Checks each part of a `full` path, with a link as itself. Sets `resolved` to the final path of
/// the last part that exists.
inline std::optional<std::string> other_writer_of_parts(const std::wstring& full,
                                                        std::wstring& resolved) {
  for (std::size_t end = verbatim.size(); end < full.size();) {
    end = std::min(full.find(L'\\', end + 1), full.size());
    // "C:" would be the volume.
    const std::wstring part = full.substr(0, full[end - 1] == L':' ? end + 1 : end);
    const OpenFile itself(try_inspect(part, read_control, file_flag_open_reparse_point));
    if (itself.get() == nullptr) continue;
    if (auto writer = detail::other_writer(usual_path(part), itself)) return writer;
    if (const OwnedHandle target = try_inspect(part)) resolved = final_path(target.get());
  }
  return std::nullopt;
}

}  // namespace windows

/// The same for each folder and link on the way to `path`, and on the way to where those lead.
/// What does not exist, or cannot be reached, has no writer.
inline std::optional<std::string> other_writer_on_the_way(const std::filesystem::path& path) {
  const std::wstring full = windows::full_path(path);
  if (!windows::has_prefix(full, windows::verbatim)) return std::nullopt;  // A device.
  std::wstring resolved, ignored;
  if (auto writer = windows::other_writer_of_parts(full, resolved)) return writer;
  if (windows::has_prefix(full, resolved)) return std::nullopt;
  return windows::other_writer_of_parts(resolved, ignored);
}

}  // namespace safednn::detail
