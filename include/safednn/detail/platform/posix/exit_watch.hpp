#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace safednn::detail {

inline std::atomic<bool> exit_has_begun{false};

/// The thread-local objects of the thread that exits are destroyed before any static one.
struct ExitWatch {
  ~ExitWatch() {
    if (::syscall(SYS_gettid) == ::getpid()) exit_has_begun = true;
  }
};

inline const bool watches_for_exit = [] {
  thread_local const ExitWatch watch;
  return true;
}();

/// Whether it may be too late to call into another library.
inline bool libraries_may_be_gone() noexcept { return exit_has_begun; }

}  // namespace safednn::detail
