#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "safednn/detail/io/cache_state.hpp"
#include "safednn/io/plan_cache.hpp"

namespace safednn::detail {

/// What the library, and not its user, may do with a cache.
struct CacheAccess {
  static std::optional<std::string> find(const PlanCache& cache, const std::string& key) {
    CacheState& state = cache.state();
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
    CacheState& state = cache.state();
    const std::lock_guard<std::mutex> lock(state.mutex);
    return state.memory_for(key).find(key) || (state.file && state.file->had(key));
  }

  /// As `EntryFile::put`.
  static std::optional<std::string> put(const PlanCache& cache, const std::string& key,
                                        const std::string& value, bool replace) {
    CacheState& state = cache.state();
    if (state.read_only) return std::nullopt;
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

  /// Comes before each new choice is put. It marks a file that the choice begins.
  static void mark_edition(const PlanCache& cache) {
    if (!cache.path().empty() && cache.statistics().entries == 0)
      put(cache, edition, "", /*replace=*/false);
  }

  static bool is_of_older_edition(const PlanCache& cache) {
    return cache.statistics().entries > 0 && !contains(cache, edition);
  }

  /// Whether another process would find `key`.
  static bool is_on_disk(const PlanCache& cache, const std::string& key) {
    CacheState& state = cache.state();
    const std::lock_guard<std::mutex> lock(state.mutex);
    return state.file && !state.memory_for(key).find(key);
  }

  static void count(const PlanCache& cache, bool hit) {
    CacheState& state = cache.state();
    const std::lock_guard<std::mutex> lock(state.mutex);
    ++(hit ? state.hits : state.misses);
  }
};

}  // namespace safednn::detail
