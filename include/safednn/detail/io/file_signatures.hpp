#pragma once

// Telling from a file's first bytes what it is, for a reader that was given the wrong one.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/paths.hpp"

namespace safednn::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

inline bool is_zip(std::string_view bytes) noexcept {
  return starts_with(bytes, "PK\3\4") || starts_with(bytes, "PK\5\6");
}

inline bool is_gzip(std::string_view bytes) noexcept { return starts_with(bytes, "\x1f\x8b"); }

/// A pickle starts with its protocol, and then an opcode.
inline bool is_pickle(std::string_view bytes) noexcept {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5 && bytes[2] != 0;
}

/// No control character, and no byte that UTF-8 leaves unused at the top.
inline bool is_text(std::string_view bytes) noexcept {
  return std::all_of(bytes.begin(), bytes.end(), [](unsigned char c) {
    return (c >= ' ' && c < 0xf5) || c == '\t' || c == '\n' || c == '\r';
  });
}

/// The start of `bytes` in quotes, safe to print whatever a file held.
inline std::string excerpt(std::string_view bytes, std::size_t limit = 32) {
  std::string text = "\"";
  for (const char c : bytes.substr(0, limit)) {
    if (c == '"' || c == '\\') {
      text += {'\\', c};
    } else if (c >= ' ' && c <= '~') {
      text += c;
    } else {
      text += "\\x" + hexadecimal(&c, 1);
    }
  }
  return text + (bytes.size() > limit ? "\"..." : "\"");
}

/// A name from a file, as a message shows it.
inline std::string quoted_name(std::string_view name) { return excerpt(name, 128); }

/// The normal form, in UTF-8, of a path that one file gives to another. Links are not resolved:
/// Hugging Face's cache consists of them. `fix` says what to put where.
inline std::string inside_folder(const std::string& name, const char* fix) {
  constexpr std::size_t longest_name = 1024;
  const auto is_control = [](unsigned char c) { return c < ' '; };
  const bool is_name = !name.empty() && name.size() <= longest_name &&
                       std::none_of(name.begin(), name.end(), is_control);
  const auto path = path_from_utf8(is_name ? name : "..").lexically_normal();
  const bool is_inside = !path.has_root_path() && *path.begin() != ".." &&
                         std::all_of(path.begin(), path.end(), is_plain_name);
  require<FileError>(is_inside, [&] {
    return message("it names ", quoted_name(name), ", which is no file inside its folder. Put ",
                   fix, ", and give their plain names.");
  });
  return utf8_of(path);
}

/// If a failed download left the text that starts with `bytes`, what it is and the fix. Else null.
inline const char* explain_failed_download(std::string_view bytes) {
  take_prefix(bytes, byte_order_mark);
  bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
  if (starts_with(bytes, "version https://git-lfs")) {
    return "it is a Git LFS pointer, not the weights that it stands for. Run git lfs pull.";
  }
  if (starts_with(bytes, "<")) {
    return "it is an HTML or XML page, such as a failed download leaves. Check the address and "
           "your access to it, and download it again.";
  }
  return nullptr;
}

}  // namespace safednn::detail
