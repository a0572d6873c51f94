#pragma once

// The drafts that a tuner has timed.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "safednn/detail/planner/planner.hpp"

namespace safednn::detail {

/// Even steady timings differ by about this share between runs.
inline constexpr double least_gain = 0.01;

/// The indices of `values`, from that of the least. Equal ones keep their order.
inline std::vector<std::size_t> ascending(const std::vector<double>& values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return values[a] < values[b]; });
  return order;
}

/// Disturbances only ever add time, so the lower of two middle samples counts.
inline Timing timing_of(const std::vector<double>& samples) {
  const std::vector<std::size_t> order = ascending(samples);
  const std::size_t last = samples.size() - 1;
  return {samples[order[last / 2]],
          (samples[order[last - last / 4]] - samples[order[last / 4]]) / 2, samples.size()};
}

/// Whether the gain is more than the noise.
inline bool beats(const Timing& challenger, const Timing& holder) noexcept {
  const double noise =
      std::max(least_gain * holder.microseconds, challenger.spread + holder.spread);
  return challenger.microseconds < holder.microseconds - noise;
}

struct TimedDraft {
  Draft draft;
  Timing timing;
  std::string route;
  std::string engines;  ///< Whatever their knobs. Drafts that share it may share a fault.
  std::string route_and_engines;
  bool finalist = false;
};

/// The first draft is the one that an untuned build would take, if that ran.
class TimedDrafts {
 public:
  void add(const Draft& draft, const Timing& timing) {
    const std::string& route = draft.option->name;
    std::string engines;
    for (const Choice& choice : draft.choices) {
      if (const std::string family = choice.candidate->family(); !family.empty())
        engines += family + ' ';
    }
    const std::string kernel = draft.option->kernel != nullptr ? draft.option->kernel : route;
    drafts_.push_back({draft, timing, route, engines.empty() ? kernel : engines, route + engines});
    best_ = std::min(best_, timing.microseconds);
  }

  [[nodiscard]] bool empty() const noexcept { return drafts_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return drafts_.size(); }
  [[nodiscard]] TimedDraft& operator[](std::size_t i) { return drafts_[i]; }
  [[nodiscard]] const TimedDraft& operator[](std::size_t i) const { return drafts_[i]; }

  [[nodiscard]] bool has(const RouteOption* route) const noexcept {
    for (const TimedDraft& timed : drafts_) {
      if (timed.draft.option == route) return true;
    }
    return false;
  }

  /// The least time that any was entered with.
  [[nodiscard]] double best() const noexcept { return best_; }

  /// The fastest first. The finalists' times are the surer ones, and go before the rest.
  [[nodiscard]] std::vector<std::size_t> ranking() const {
    std::vector<double> times;
    for (const TimedDraft& timed : drafts_) times.push_back(timed.timing.microseconds);
    std::vector<std::size_t> order;
    const std::vector<std::size_t> by_time = ascending(times);
    for (const bool finalists : {true, false}) {
      for (const std::size_t i : by_time) {
        if (drafts_[i].finalist == finalists) order.push_back(i);
      }
    }
    return order;
  }

  /// The ranking, with only the first `each` of those that are of one `kind`.
  [[nodiscard]] std::vector<std::size_t> leaders(std::string TimedDraft::*kind,
                                                 std::size_t each) const {
    std::vector<std::size_t> list;
    for (const std::size_t i : ranking()) {
      std::size_t alike = 0;
      for (const std::size_t earlier : list)
        alike += drafts_[earlier].*kind == drafts_[i].*kind ? 1U : 0U;
      if (alike < each) list.push_back(i);
    }
    return list;
  }

 private:
  std::vector<TimedDraft> drafts_;
  double best_ = std::numeric_limits<double>::max();
};

}  // namespace safednn::detail
