#pragma once

// The shared libraries that this process has loaded. Callers name a library as Linux does, such as
// "libcudnn", and get its files in UTF-8.

#ifdef _WIN32
#include "safednn/detail/platform/windows/loaded_libraries.hpp"
#else
#include "safednn/detail/platform/posix/loaded_libraries.hpp"
#endif
