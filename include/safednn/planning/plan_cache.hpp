#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/core/integers.hpp"
#include "safednn/detail/io/entry_file.hpp"

namespace safednn {
namespace detail {

/// What the keys of compiled code start with.
inline constexpr const char* code_prefix = "code on ";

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

struct CacheAccess;

}  // namespace detail

/// Remembers what building chose and compiled, so that building the same again runs no heuristics,
/// no timing and no compiler. Give it to `Context::use_cache()`. Copies share one cache, which any
/// number of threads may use, as any number of processes may use one file.
class PlanCache {
 public:
  enum class Mode : std::uint8_t {
    read_write,
    read_only  ///< Building throws `Unsupported` on a miss.
  };

  /// Whose GPU code a cache file may hold: whoever can write the file, or a folder above it.
  enum class Trust : std::uint8_t {
    user_and_root,
    all_writers  ///< The caller vouches for them, as for a folder that a team shares.
  };

  struct Statistics {
    std::size_t hits = 0;  ///< Builds through this cache and its copies.
    std::size_t misses = 0;
    std::size_t entries = 0;  ///< Plans and compiled kernels, those for other machines included.
  };

  /// In memory.
  PlanCache() : PlanCache(in_memory(default_memory)) {}

  /// In at most about `bytes` of memory. What has been unused longest makes room.
  [[nodiscard]] static PlanCache in_memory(Integer bytes) {
    detail::require(bytes >= 0, [&] {
      return detail::message("PlanCache: the size ", +bytes,
                             " is negative. Give a number of bytes.");
    });
    return {static_cast<std::size_t>(bytes), Mode::read_write};
  }

  /// In a file, which the first entry creates, with its folder, for its owner alone: it holds GPU
  /// code that will be run. Throws `FileError` if the file is something other than a plan cache,
  /// if a user whom `trust` leaves out can write it, or if it is to be read only and cannot be. Any
  /// other trouble goes to `problems()`, and entries that cannot be written stay in memory.
  explicit PlanCache(const std::filesystem::path& file, Mode mode = Mode::read_write,
                     Trust trust = Trust::user_and_root)
      : PlanCache(default_memory, mode) {
    detail::naming_file("use the plan cache", file, [&] {
      detail::require<FileError>(!file.empty(), [] { return "the path is empty. Name a file."; });
      if (mode == Mode::read_only) detail::require_system(::access(file.c_str(), R_OK) == 0);
      try {
        state_->file.emplace(std::filesystem::absolute(file), trust == Trust::all_writers)
            .refresh();
      } catch (const detail::EntryFile::Foreign&) {
        throw;
      } catch (const FileError& error) {
        if (mode == Mode::read_only) throw;
        state_->note_failure("read", error);
      }
    });
  }

  /// The file that `SAFEDNN_PLAN_CACHE` names, or an empty path.
  [[nodiscard]] static std::filesystem::path environment_path() {
    const char* const file = std::getenv("SAFEDNN_PLAN_CACHE");
    return file != nullptr ? file : "";
  }

  /// In that file, or in memory if there is none.
  [[nodiscard]] static PlanCache from_environment(Mode mode = Mode::read_write,
                                                  Trust trust = Trust::user_and_root) {
    if (const std::filesystem::path file = environment_path(); !file.empty())
      return PlanCache(file, mode, trust);
    detail::require(mode == Mode::read_write, [] {
      return "PlanCache: a read-only cache needs a file, but SAFEDNN_PLAN_CACHE is not set. Set "
             "it.";
    });
    return {};
  }

  /// Empty for a cache in memory.
  [[nodiscard]] std::filesystem::path path() const {
    return state().file ? state().file->path() : std::filesystem::path();
  }

  [[nodiscard]] bool is_read_only() const { return state().mode == Mode::read_only; }

  [[nodiscard]] Statistics statistics() const {
    State& all = state();
    const std::lock_guard<std::mutex> lock(all.mutex);
    return {all.hits, all.misses,
            all.plans.size() + all.code.size() + (all.file ? all.file->size() : 0)};
  }

  /// Damaged entries, and the last failure to read or write. `explain()` shows them too.
  [[nodiscard]] std::vector<std::string> problems() const {
    State& all = state();
    const std::lock_guard<std::mutex> lock(all.mutex);
    std::vector<std::string> list;
    if (all.file && all.file->damaged() > 0) {
      list.push_back(detail::message(
          "the plan cache ", all.file->path(), " has ", all.file->damaged(),
          " damaged line(s), which are ignored. Deleting the file clears them, and all else."));
    }
    if (!all.failure.empty()) list.push_back(all.failure);
    return list;
  }

 private:
  friend struct detail::CacheAccess;

  static constexpr std::size_t default_memory = std::size_t{32} << 20U;

  struct State {
    State(std::size_t bytes, Mode its_mode) noexcept
        : mode(its_mode), plans(bytes / 4), code(bytes - bytes / 4) {}

    /// Code is a hundred times as large, and must not push out the choices, which cost more to
    /// lose.
    detail::EntryMemory& memory_for(const std::string& key) {
      return detail::starts_with(key, detail::code_prefix) ? code : plans;
    }

    void note_failure(const char* verb, const FileError& error) {
      failure =
          detail::message("cannot ", verb, " the plan cache ", file->path(), ": ", error.what());
    }

    Mode mode;
    std::mutex mutex;
    std::optional<detail::EntryFile> file;
    detail::EntryMemory plans, code;  // What no file took.
    std::string failure;
    std::size_t hits = 0;
    std::size_t misses = 0;
  };

  PlanCache(std::size_t bytes, Mode mode) : state_(std::make_shared<State>(bytes, mode)) {}

  [[nodiscard]] State& state() const { return *detail::alive(state_, "PlanCache"); }

  std::shared_ptr<State> state_;
};

namespace detail {

/// What the library, and not its user, may do with a cache.
struct CacheAccess {
  static std::optional<std::string> find(const PlanCache& cache, const std::string& key) {
    PlanCache::State& state = cache.state();
    const std::lock_guard<std::mutex> lock(state.mutex);
    std::optional<std::string> value = state.memory_for(key).find(key);
    try {
      if (!value && state.file) value = state.file->find(key);
    } catch (const FileError& error) {
      state.note_failure("read", error);
    }
    return value;
  }

  /// As of the last look at the file, which it spares another.
  static bool contains(const PlanCache& cache, const std::string& key) {
    PlanCache::State& state = cache.state();
    const std::lock_guard<std::mutex> lock(state.mutex);
    return state.memory_for(key).find(key) || (state.file && state.file->had(key));
  }

  /// As `EntryFile::put`.
  static std::optional<std::string> put(const PlanCache& cache, const std::string& key,
                                        const std::string& value, bool replace) {
    PlanCache::State& state = cache.state();
    if (state.mode == PlanCache::Mode::read_only) return std::nullopt;
    const std::lock_guard<std::mutex> lock(state.mutex);
    std::optional<std::string> earlier = state.memory_for(key).find(key);
    if (earlier && !replace) return earlier;
    try {
      if (!earlier && state.file) return state.file->put(key, value, replace);
    } catch (const FileError& error) {
      state.note_failure("write", error);
    }
    state.memory_for(key).put(key, value);
    return std::nullopt;
  }

  /// Whether another process would find `key`.
  static bool is_on_disk(const PlanCache& cache, const std::string& key) {
    PlanCache::State& state = cache.state();
    const std::lock_guard<std::mutex> lock(state.mutex);
    return state.file && !state.memory_for(key).find(key);
  }

  static void count(const PlanCache& cache, bool hit) {
    PlanCache::State& state = cache.state();
    const std::lock_guard<std::mutex> lock(state.mutex);
    ++(hit ? state.hits : state.misses);
  }
};

}  // namespace detail
}  // namespace safednn
