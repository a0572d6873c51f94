#pragma once

// What the copies of a `PlanCache` share.

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "safednn/detail/io/entry_file.hpp"

namespace safednn::detail {

/// What the keys of compiled code start with.
inline constexpr const char* code_prefix = "code on ";

/// Of the default choices, and of the way that a graph is cut into pieces. It is also the key of an
/// empty entry, in a file that was begun in this edition.
inline constexpr const char* edition = "edition 2";

/// Keys and values in memory. Past its limit, it drops the older half.
class EntryMemory {
 public:
  explicit EntryMemory(std::size_t limit) noexcept : limit_(limit) {}

  [[nodiscard]] std::size_t size() const noexcept { return newer_.size() + older_.size(); }

  /// An entry that is found counts as new.
  [[nodiscard]] std::optional<std::string> find(const std::string& key) {
    if (const auto found = newer_.find(key); found != newer_.end()) return found->second;
    const auto found = older_.find(key);
    if (found == older_.end()) return std::nullopt;
    const std::string value = found->second;
    put(key, value);
    return value;
  }

  void put(const std::string& key, const std::string& value) {
    constexpr std::size_t overhead = 128;
    const std::size_t bytes = key.size() + value.size() + overhead;
    older_.erase(key);
    newer_.erase(key);
    if (bytes > limit_ / 2) return;
    if (newer_bytes_ + bytes > limit_ / 2) {
      older_ = std::exchange(newer_, {});
      newer_bytes_ = 0;
    }
    newer_[key] = value;
    newer_bytes_ += bytes;
  }

 private:
  std::size_t limit_;
  std::map<std::string, std::string> newer_, older_;
  std::size_t newer_bytes_ = 0;
};

struct CacheState {
  CacheState(std::size_t bytes, bool its_read_only) noexcept
      : read_only(its_read_only), plans(bytes / 4), code(bytes - bytes / 4) {}

  /// Code is a hundred times as large, and must not push out the choices, which cost more to
  /// lose.
  EntryMemory& memory_for(const std::string& key) {
    return starts_with(key, code_prefix) ? code : plans;
  }

  void note_failure(const char* verb, const FileError& error) {
    failure = message("cannot ", verb, " the plan cache ", file->path(), ": ", error.what());
  }

  bool read_only;
  std::mutex mutex;
  std::optional<EntryFile> file;
  EntryMemory plans, code;  // What no file took.
  std::string failure;
  std::size_t hits = 0;
  std::size_t misses = 0;
};

}  // namespace safednn::detail
