#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "safednn/detail/io/cache_state.hpp"
#include "safednn/detail/platform/paths.hpp"
#include "safednn/io/plan_cache.hpp"

namespace safednn {

SAFEDNN_INLINE PlanCache PlanCache::in_memory(Integer bytes) {
  detail::require(bytes >= 0, [&] {
    return detail::message("PlanCache: the size ", +bytes, " is negative. Give a number of bytes.");
  });
  return {static_cast<std::size_t>(bytes), Mode::read_write};
}

SAFEDNN_INLINE PlanCache::PlanCache(const std::filesystem::path& file, Mode mode, Trust trust)
    : PlanCache(default_memory, mode) {
  detail::naming_file("use the plan cache", file, [&] {
    detail::require<FileError>(!file.empty(), [] { return "the path is empty. Name a file."; });
    if (mode == Mode::read_only) detail::require_readable(file);
    try {
      state_->file.emplace(std::filesystem::absolute(file), trust == Trust::all_writers).refresh();
    } catch (const detail::EntryFile::Foreign&) {
      throw;
    } catch (const FileError& error) {
      if (mode == Mode::read_only) throw;
      state_->note_failure("read", error);
    }
  });
}

SAFEDNN_INLINE std::filesystem::path PlanCache::environment_path() {
  return detail::path_from_environment("SAFEDNN_PLAN_CACHE");
}

SAFEDNN_INLINE PlanCache PlanCache::from_environment(Mode mode, Trust trust) {
  if (const std::filesystem::path file = environment_path(); !file.empty())
    return PlanCache(file, mode, trust);
  detail::require(mode == Mode::read_write, [] {
    return "PlanCache: a read-only cache needs a file, but SAFEDNN_PLAN_CACHE is not set. Set "
           "it.";
  });
  return {};
}

SAFEDNN_INLINE std::filesystem::path PlanCache::path() const {
  return state().file ? state().file->path() : std::filesystem::path();
}

SAFEDNN_INLINE bool PlanCache::is_read_only() const { return state().read_only; }

SAFEDNN_INLINE PlanCache::Statistics PlanCache::statistics() const {
  detail::CacheState& all = state();
  const std::lock_guard<std::mutex> lock(all.mutex);
  std::size_t on_disk = all.file ? all.file->size() : 0;
  if (on_disk > 0 && all.file->had(detail::edition)) --on_disk;
  return {all.hits, all.misses, all.plans.size() + all.code.size() + on_disk};
}

SAFEDNN_INLINE std::vector<std::string> PlanCache::problems() const {
  detail::CacheState& all = state();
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

SAFEDNN_INLINE PlanCache::PlanCache(std::size_t bytes, Mode mode)
    : state_(std::make_shared<detail::CacheState>(bytes, mode == Mode::read_only)) {}

}  // namespace safednn
