#pragma once

// cuDNN and cuBLASLt load parts of themselves on first use, and those are torn down at exit before
// any static object that was made earlier. Destroying a handle after that corrupts the heap.

#ifdef _WIN32
#include "safednn/detail/platform/windows/exit_watch.hpp"
#else
#include "safednn/detail/platform/posix/exit_watch.hpp"
#endif
