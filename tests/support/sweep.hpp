#pragma once

// Runs a check on many random problems, and sums up what it finds.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <string>
#include <thread>

#include "support/catch.hpp"
#include "support/random.hpp"
#include "support/system.hpp"

namespace test {

inline std::string text_from_environment(const char* name, const char* usual) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? text : usual;
}

inline std::uint64_t from_environment(const char* name, std::uint64_t usual) {
  const std::string text = text_from_environment(name, "");
  return text.empty() ? usual : std::stoull(text);
}

/// Aborts a scope that takes too long. Catch2 then prints the messages that are in force, which
/// tell where it hung.
class Watchdog {
 public:
  explicit Watchdog(unsigned seconds)
      : watcher_([seconds, ended = ended_.get_future()] {
          if (seconds > 0 &&
              ended.wait_for(std::chrono::seconds(seconds)) == std::future_status::timeout)
            std::abort();
        }) {}
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() {
    ended_.set_value();
    watcher_.join();
  }

 private:
  std::promise<void> ended_;
  std::thread watcher_;
};

/// This process's share of a sweep. A problem depends only on the seed and its number. Those of one
/// family run one after another in one process, which compiles their kernels once.
class Sweep {
 public:
  using Check = std::function<void(Random&)>;

  Sweep() { current() = this; }
  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;
  ~Sweep() { current() = nullptr; }

  /// With fewer than all the `families`, it skips the numbers of the others.
  void run(std::uint64_t first, std::uint64_t size, std::uint64_t families, const Check& check) {
    const std::string shard = text_from_environment("SAFEDNN_SHARD", "0/1");
    const std::uint64_t shards = std::stoull(shard.substr(shard.find('/') + 1));
    for (std::uint64_t i = std::stoull(shard); i < families; i += shards) {
      for (std::uint64_t next = i; next < size && may_go_on(); next += families)
        run_problem(first + i + next / families * Random::families, check);
    }
    sum_up();
  }

  /// Adds to a figure of the summary, if a sweep is running.
  static void count(const char* what, double amount = 1) {
    if (current() != nullptr) current()->figures_[what] += amount;
  }

  /// Fails the test. A sweep prints only its first few faults, and one for each `subject`.
  static void report(const std::string& subject, const std::string& fault) {
    if (Sweep* const sweep = current()) {
      const std::size_t earlier = sweep->faults_[subject]++;
      if (earlier >= (subject.empty() ? 4 : 1) || sweep->faults_.size() > most_printed) return;
    }
    FAIL_CHECK(subject << (subject.empty() ? "" : ":\n") << fault);
  }

  /// Among very many results, a few are sums that cancel to less than their own rounding errors.
  /// Such a comparison shows nothing, so a sweep runs the problem again on other values.
  /// False if it has done so too often, or no sweep is running.
  static bool asks_for_other_values() {
    if (current() == nullptr || current()->draw_ + 1 == most_draws) return false;
    return current()->wants_other_values_ = true;
  }

  /// Reports an error that ended a problem. After some, the GPU runs nothing more.
  static void report_error(const std::exception& error) {
    const std::string text = error.what();
    if (has_gpu() && cudaDeviceSynchronize() != cudaSuccess) {
      current()->gpu_is_lost_ = true;
      FAIL_CHECK("no later problem can run after: " << text);
    } else {
      report("threw " + text.substr(0, text.find_first_of("0123456789\n")), text);
    }
  }

  /// Adds the time of a scope to a figure.
  class Timer {
   public:
    explicit Timer(const char* what) : what_(what) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { count(what_, now() - start_); }

   private:
    const char* what_;
    double start_ = now();
  };

 private:
  static constexpr std::size_t most_printed = 12;
  static constexpr std::uint64_t most_draws = 4;

  static Sweep*& current() {
    static Sweep* sweep = nullptr;
    return sweep;
  }

  static double now() {
    using Seconds = std::chrono::duration<double>;
    return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  [[nodiscard]] bool may_go_on() const {
    return !gpu_is_lost_ && (most_seconds_ == 0 || now() - start_ < double(most_seconds_));
  }

  void run_problem(std::uint64_t number, const Check& check) {
    INFO("seed " << seed_ << ", problem " << number);
    const Watchdog watchdog(static_cast<unsigned>(timeout_));
    count("problems");
    for (draw_ = 0;; ++draw_) {
      Random random(seed_ << 32 | number, draw_);
      wants_other_values_ = false;
      try {
        check(random);
      } catch (const std::exception& error) {
        return report_error(error);
      }
      if (!wants_other_values_) return;
      count("redrawn");
    }
  }

  void sum_up() const {
    const std::string name = Catch::getResultCapture().getCurrentTestName();
    std::cout << "sweep | " << name << " | seconds " << now() - start_;
    for (const auto& [what, amount] : figures_) std::cout << " | " << what << ' ' << amount;
    std::cout << '\n';
    for (const auto& [subject, times] : faults_)
      std::cout << "fault | " << name << " | " << times << " | " << subject << '\n';
    std::cout.flush();
    CHECK(faults_.empty());
  }

  std::uint64_t seed_ = from_environment("SAFEDNN_SWEEP_SEED", 1);
  std::uint64_t timeout_ = from_environment("SAFEDNN_SWEEP_TIMEOUT", 120);
  std::uint64_t most_seconds_ = from_environment("SAFEDNN_SWEEP_SECONDS", 0);
  double start_ = now();
  std::uint64_t draw_ = 0;
  bool wants_other_values_ = false;
  bool gpu_is_lost_ = false;
  std::map<std::string, double> figures_;
  std::map<std::string, std::size_t> faults_;
};

inline void sweep(std::uint64_t usual_size, const Sweep::Check& check, bool resizable = true) {
  Sweep().run(resizable ? from_environment("SAFEDNN_SWEEP_FIRST", 0) : 0,
              resizable ? from_environment("SAFEDNN_SWEEP_SIZE", usual_size) : usual_size,
              Random::families, check);
}

/// For problems that draw from `Random::family`. The first of a family is by far the dearest, so
/// there are only as many families as each has problems.
inline void sweep_families(std::uint64_t usual_size, const Sweep::Check& check) {
  const std::uint64_t size = from_environment("SAFEDNN_SWEEP_SIZE", usual_size);
  const auto families = static_cast<std::uint64_t>(std::sqrt(static_cast<double>(size)));
  Sweep().run(from_environment("SAFEDNN_SWEEP_FIRST", 0), size,
              std::min(families, Random::families), check);
}

}  // namespace test
