#pragma once

// cuDNN and cuBLASLt load parts of themselves on first use, and those are torn down at exit before
// any static object that was made earlier. Destroying a handle after that corrupts the heap.

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace safednn::detail {

/// The library's one global. Once it is set, owners leave their handles to the system.
inline std::atomic<bool> is_exiting{false};

/// The thread-local objects of the thread that exits are destroyed before any static one.
struct ExitWatch {
  ~ExitWatch() {
    if (::syscall(SYS_gettid) == ::getpid()) is_exiting = true;
  }
};

inline const bool watches_for_exit = [] {
  thread_local const ExitWatch watch;
  return true;
}();

}  // namespace safednn::detail
