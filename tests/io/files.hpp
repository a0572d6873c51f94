#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <string_view>

#include "support/catch.hpp"
#include "support/system.hpp"

/// Files made and read without the code under test.
namespace files {

inline std::string contents(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

/// Only its owner can write it, whatever the umask.
inline std::filesystem::path write(const std::filesystem::path& path, std::string_view bytes) {
  using std::filesystem::perms;
  std::ofstream(path, std::ios::binary) << bytes;
  if constexpr (!test::on_windows) {
    std::filesystem::permissions(path, perms::group_write | perms::others_write,
                                 std::filesystem::perm_options::remove);
  }
  return path;
}

inline auto count_entries(const std::filesystem::path& folder) {
  using std::filesystem::directory_iterator;
  return std::distance(directory_iterator(folder), directory_iterator());
}

using test::Pipe;

}  // namespace files
