#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "safednn/core/integers.hpp"

namespace safednn {
namespace detail {

struct CacheAccess;
struct CacheState;

}  // namespace detail

/// Remembers what building chose and compiled, so that building the same again runs no heuristics,
/// no timing and no compiler. Give it to the `use_cache()` of a `Context` or a `Handle`.
/// Copies share one cache, which any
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

  /// In at most about `bytes` of memory. The least recently used entries are evicted.
  [[nodiscard]] static PlanCache in_memory(Integer bytes);

  /// In a file, which the first entry creates, with its folder, for its owner alone: it holds GPU
  /// code that will be run. Throws `FileError` if the file is something other than a plan cache,
  /// if a user whom `trust` leaves out can write it, or if it is to be read only and cannot be. Any
  /// other trouble goes to `problems()`, and entries that cannot be written stay in memory.
  explicit PlanCache(const std::filesystem::path& file, Mode mode = Mode::read_write,
                     Trust trust = Trust::user_and_root);

  /// The file that `SAFEDNN_PLAN_CACHE` names, or an empty path.
  [[nodiscard]] static std::filesystem::path environment_path();

  /// In that file, or in memory if there is none.
  [[nodiscard]] static PlanCache from_environment(Mode mode = Mode::read_write,
                                                  Trust trust = Trust::user_and_root);

  /// Empty for a cache in memory.
  [[nodiscard]] std::filesystem::path path() const;

  [[nodiscard]] bool is_read_only() const;

  [[nodiscard]] Statistics statistics() const;

  /// Damaged entries, and the last failure to read or write. `explain()` shows them too.
  [[nodiscard]] std::vector<std::string> problems() const;

 private:
  friend struct detail::CacheAccess;

  static constexpr std::size_t default_memory = std::size_t{32} << 20U;

  PlanCache(std::size_t bytes, Mode mode);

  [[nodiscard]] detail::CacheState& state() const { return *detail::alive(state_, "PlanCache"); }

  std::shared_ptr<detail::CacheState> state_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/io/plan_cache-inl.hpp"
#endif
