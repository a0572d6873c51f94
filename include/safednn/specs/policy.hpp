#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <ostream>
#include <string>
#include <type_traits>
#include <vector>

#include "safednn/core/changed.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/integers.hpp"
#include "safednn/specs/engine_id.hpp"

namespace safednn {

namespace detail {

inline constexpr const char* sums_in_reduced_precision =
    "adds in reduced precision, which needs Policy().allow_reduced_precision_sums()";

inline constexpr const char* uses_fft = "uses an FFT, which needs Policy().allow_fft()";
inline constexpr const char* uses_winograd =
    "uses Winograd's transform, which needs Policy().allow_winograd()";

/// What `Policy::pin_engine` or `exclude_engine` was told.
struct EngineRule {
  bool pins;
  EngineId engine;
  std::string call;  ///< Empty for all.

  /// "forward" holds for "forward (saving)" too.
  [[nodiscard]] bool holds_for(const std::string& name) const;
};

}  // namespace detail

/// What the planner may trade for speed. By default: no precision, and any amount of workspace.
class Policy {
 public:
  /// No plan uses more than `bytes` of workspace, the route's temporary tensors included.
  template <class Bytes, std::enable_if_t<detail::is_integer<Bytes>, int> = 0>
  [[nodiscard]] Policy workspace_limit(Bytes bytes) const {
    if constexpr (std::is_signed_v<Bytes>) {
      detail::require(bytes >= 0, [&] {
        return detail::message("the workspace limit ", bytes, " is negative. Give a number of ",
                               "bytes, or leave workspace_limit() out for no limit.");
      });
    }
    return detail::changed(*this, &Policy::max_workspace_, static_cast<std::size_t>(bytes));
  }

  /// Every call will bring its own `sd::workspace(...)`, so building allocates none.
  [[nodiscard]] Policy caller_workspace(bool on = true) const {
    return detail::changed(*this, &Policy::caller_workspace_, on);
  }

  /// The same operands give the same bits on every run of a plan.
  [[nodiscard]] Policy deterministic(bool on = true) const {
    return detail::changed(*this, &Policy::deterministic_, on);
  }

  /// Float products may round their factors to TF32's 10 bits, to run on tensor cores.
  [[nodiscard]] Policy allow_tf32(bool on = true) const {
    return detail::changed(*this, &Policy::tf32_, on);
  }

  /// Partial sums of 16-bit tensors may be added in 16 bits, as PyTorch lets them be.
  [[nodiscard]] Policy allow_reduced_precision_sums(bool on = true) const {
    return detail::changed(*this, &Policy::reduced_precision_sums_, on);
  }

  /// Convolutions may use an FFT. Each result's error then follows the largest value in its whole
  /// image, and one NaN or infinity reaches all of it.
  [[nodiscard]] Policy allow_fft(bool on = true) const {
    return detail::changed(*this, &Policy::fft_, on);
  }

  /// Convolutions may use Winograd's transform, whose large tiles are less exact than TF32, and
  /// spread a NaN or an infinity over the tile.
  [[nodiscard]] Policy allow_winograd(bool on = true) const {
    return detail::changed(*this, &Policy::winograd_, on);
  }

  /// Convolutions may pad their filters with zeros, which is faster for narrow groups. A NaN or an
  /// infinity then also reaches some results beside those that depend on it.
  [[nodiscard]] Policy allow_nan_spread(bool on = true) const {
    return detail::changed(*this, &Policy::nan_spread_, on);
  }

  /// Building times the candidates on the GPU and takes the fastest.
  [[nodiscard]] Policy tuned(bool on = true) const {
    return detail::changed(*this, &Policy::tuned_, on);
  }

  /// Tunes, and stops looking for candidates after this long for each call of an operation. A
  /// compilation that has begun, and the last comparison of the best, may run over. Default: 3 s.
  [[nodiscard]] Policy tuning_budget(std::chrono::duration<double> time) const;

  /// Where the library's own kernels suit a call, they run it, even if cuDNN or cuBLASLt would be
  /// faster. From a plan cache they load at once, while those libraries take tenths of a second.
  [[nodiscard]] Policy quick_start(bool on = true) const {
    return detail::changed(*this, &Policy::quick_start_, on);
  }

  /// `call` runs on this engine of cuDNN's, or building fails. Spell it as `explain()` does:
  /// "eng7_k24=2", or "eng7" to leave the knobs open. Engines are numbered anew for each pass.
  /// `forward_algorithm` and its siblings also take an algorithm's number: "algo1".
  [[nodiscard]] Policy pin_engine(const std::string& engine,
                                  const std::string& call = "forward") const {
    return with_rule(true, engine, call);
  }

  /// `call` does not run on this engine. Without a `call`, none does.
  [[nodiscard]] Policy exclude_engine(const std::string& engine,
                                      const std::string& call = "") const {
    return with_rule(false, engine, call);
  }

  /// Only routes with `name` in theirs are tried. `explain()` shows the names.
  [[nodiscard]] Policy only_route(const std::string& name) const {
    return detail::changed(*this, &Policy::route_, name);
  }

  [[nodiscard]] const std::string& required_route() const noexcept { return route_; }
  [[nodiscard]] std::size_t max_workspace() const noexcept { return max_workspace_; }
  [[nodiscard]] bool uses_caller_workspace() const noexcept { return caller_workspace_; }
  [[nodiscard]] bool is_deterministic() const noexcept { return deterministic_; }
  [[nodiscard]] bool allows_tf32() const noexcept { return tf32_; }
  [[nodiscard]] bool allows_reduced_precision_sums() const noexcept {
    return reduced_precision_sums_;
  }
  [[nodiscard]] bool allows_fft() const noexcept { return fft_; }
  [[nodiscard]] bool allows_winograd() const noexcept { return winograd_; }
  [[nodiscard]] bool allows_nan_spread() const noexcept { return nan_spread_; }
  [[nodiscard]] bool wants_quick_start() const noexcept { return quick_start_; }
  [[nodiscard]] bool is_tuned() const noexcept { return tuned_; }
  [[nodiscard]] std::chrono::duration<double> max_tuning_time() const noexcept { return budget_; }
  [[nodiscard]] const std::vector<detail::EngineRule>& engine_rules() const noexcept {
    return rules_;
  }

  /// Prints the expression that makes this policy. That is part of a plan cache's keys, so a
  /// setting that is at its default must print nothing.
  friend std::ostream& operator<<(std::ostream& out, const Policy& policy);

 private:
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();
  static constexpr std::chrono::duration<double> default_budget{3};

  [[nodiscard]] Policy with_rule(bool pins, const std::string& engine,
                                 const std::string& call) const;

  std::size_t max_workspace_ = unlimited;
  bool caller_workspace_ = false;
  bool deterministic_ = false;
  bool tf32_ = false;
  bool reduced_precision_sums_ = false;
  bool fft_ = false;
  bool winograd_ = false;
  bool nan_spread_ = false;
  bool tuned_ = false;
  bool quick_start_ = false;
  std::chrono::duration<double> budget_ = default_budget;
  std::vector<detail::EngineRule> rules_;
  std::string route_;
};

namespace detail {

/// What the last pin for `call` names, or null.
const EngineId* pinned_for(const Policy& policy, const std::string& call);

/// Why the rules for `call` forbid `id`; null if they do not. Pins of engines leave algorithms
/// alone, and the other way round.
const char* rule_against(const Policy& policy, const std::string& call, const EngineId& id);

}  // namespace detail
}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/specs/policy-inl.hpp"
#endif
