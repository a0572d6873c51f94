#pragma once

// cuDNN and cuBLASLt load parts of themselves on first use, and those are torn down at exit before
// any static object that was made earlier. Destroying a handle after that corrupts the heap.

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

}  // namespace safednn::detail
