#pragma once

// Paths as the system has them: bytes on Linux, and UTF-16 on Windows. The library's own text is
// UTF-8, so it never calls `path.string()`, nor makes a path of a `std::string`.

#ifdef _WIN32
#include "safednn/detail/platform/windows/paths.hpp"
#else
#include "safednn/detail/platform/posix/paths.hpp"
#endif
