#pragma once

// Timing the start of a process, which runs a hidden benchmark and shares a plan cache.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>

#include "harness.hpp"

namespace bench {

/// While it lives, SAFEDNN_PLAN_CACHE names a file that starts empty.
class TemporaryCache {
 public:
  TemporaryCache() {
    close(mkstemp(file_.data()));
    setenv("SAFEDNN_PLAN_CACHE", file_.c_str(), 1);
  }
  TemporaryCache(const TemporaryCache&) = delete;
  TemporaryCache& operator=(const TemporaryCache&) = delete;
  ~TemporaryCache() { std::remove(file_.c_str()); }

  void clear() const { std::filesystem::resize_file(file_, 0); }

 private:
  std::string file_ = std::filesystem::temp_directory_path() / "safednn-XXXXXX";
};

inline void tell_parent(double microseconds) {
  std::cout << "microseconds " << microseconds << std::endl;
}

/// In microseconds.
struct ChildTimes {
  double told;
  double until_told;  ///< From the start of its process.
};

/// Runs the benchmark `name`. CUDA's own disk cache is off, or the first process would warm it for
/// the next.
inline ChildTimes in_new_process(const char* name) {
  const std::string command = sd::detail::message("CUDA_CACHE_DISABLE=1 /proc/", getpid(), "/exe ",
                                                  name, " | sed -un 's/^microseconds //p'");
  const auto start = std::chrono::steady_clock::now();
  const sd::detail::Owned<FILE*, pclose> output(popen(command.c_str(), "r"));
  double microseconds = 0;
  if (!output || std::fscanf(output.get(), "%lf", &microseconds) != 1)
    throw sd::Error("the new process failed");
  return {microseconds, microseconds_since(start)};
}

}  // namespace bench
