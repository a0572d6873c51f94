#pragma once

#include <chrono>
#include <iomanip>
#include <ostream>
#include <sstream>
#include <string>

/// Where the time went: a table with one row per phase.
class Timeline {
 public:
  /// Ends the phase that began when the last row was added.
  void finished(const std::string& phase) { add(phase, Clock::now() - start_); }

  /// A phase that another clock timed.
  void add(const std::string& phase, std::chrono::duration<double, std::milli> time) {
    rows_ << "  " << std::left << std::setw(16) << phase << std::right << std::setw(10)
          << std::fixed << std::setprecision(3) << time.count() << " ms\n";
    start_ = Clock::now();
  }

  friend std::ostream& operator<<(std::ostream& out, const Timeline& timeline) {
    return out << timeline.rows_.str();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  std::ostringstream rows_;
};
