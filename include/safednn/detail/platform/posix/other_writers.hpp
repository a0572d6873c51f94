#pragma once

// Whether anyone but this user and root can decide what a path holds.

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "safednn/detail/platform/posix/open_file.hpp"

namespace safednn::detail {

/// Many systems give each user a group of the same name, and a umask that lets it write to every
/// new folder. Root's group is not one: containers put every user in it.
inline bool is_private_group(gid_t id) {
  std::vector<char> user_text(1U << 14U), group_text(1U << 14U);
  passwd user{}, *found_user = nullptr;
  group its{}, *found_group = nullptr;
  ::getpwuid_r(::geteuid(), &user, user_text.data(), user_text.size(), &found_user);
  ::getgrgid_r(id, &its, group_text.data(), group_text.size(), &found_group);
  if (id == 0 || found_user == nullptr || found_group == nullptr || user.pw_gid != id) return false;
  const std::string_view name = user.pw_name;
  for (char** member = its.gr_mem; *member != nullptr; ++member) {
    if (*member != name) return false;
  }
  return its.gr_name == name;
}

inline std::optional<std::string> other_owner(const std::filesystem::path& path,
                                              const struct stat& status) {
  if (status.st_uid == 0 || status.st_uid == ::geteuid()) return std::nullopt;
  return message(path, " belongs to another user (uid ", status.st_uid,
                 "). Use a copy in a folder of your own");
}

/// Who else can write the file or folder at `path`, and the fix, as an unfinished sentence.
inline std::optional<std::string> other_writer(const std::filesystem::path& path,
                                               const struct stat& status) {
  if (auto owner = other_owner(path, status)) return owner;
  const bool folder = S_ISDIR(status.st_mode);
  if (folder && (status.st_mode & S_ISVTX) != 0) return std::nullopt;  // Sticky, as /tmp is.
  const bool by_all = (status.st_mode & S_IWOTH) != 0;
  if (!by_all && (status.st_mode & S_IWGRP) == 0) return std::nullopt;
  // Under an access control list, the group's bits stand for everyone whom it names.
  if (!by_all && folder && is_private_group(status.st_gid) &&
      ::getxattr(path.c_str(), access_control_list, nullptr, 0) < 0)
    return std::nullopt;
  return message(by_all ? "every user" : "its group", " can write ", folder ? "the folder " : "",
                 path, ". Run chmod go-w on it, use another path");
}

inline std::optional<std::string> other_writer(const std::filesystem::path& path,
                                               const OpenFile& file) {
  return other_writer(path, file.native_status());
}

/// The same for each folder and symbolic link on the way to the absolute `path`, and for the file
/// there. What does not exist, or cannot be reached, has no writer.
inline std::optional<std::string> other_writer_on_the_way(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> ahead;  // The next step is last.
  const auto go_through = [&](const std::filesystem::path& steps) {
    const std::vector<std::filesystem::path> all(steps.begin(), steps.end());
    ahead.insert(ahead.end(), all.rbegin(), all.rend());
  };
  go_through(path);
  std::filesystem::path here;
  for (int links = 0; !ahead.empty() && links <= 40;) {  // Linux follows no more.
    const std::filesystem::path next = (here / ahead.back()).lexically_normal();
    ahead.pop_back();
    struct stat status {};
    if (::lstat(next.c_str(), &status) != 0) break;
    if (S_ISLNK(status.st_mode)) {
      if (auto owner = other_owner(next, status)) return owner;
      std::error_code ignored;
      go_through(std::filesystem::read_symlink(next, ignored));
      ++links;
    } else if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) {
      if (auto writer = other_writer(next, status)) return writer;
      here = next;
    } else {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace safednn::detail
