// The library under clang for MSVC's target: its ABI, its types and its dialect of C++.

#include <cstddef>
#include <limits>

static_assert(_MSC_VER >= 1930 && sizeof(long) == 4);
static_assert(std::numeric_limits<long double>::digits == 53);

// So that config.hpp takes its branch for MSVC.
#pragma push_macro("__clang__")
#undef __clang__
#include <safednn/core/config.hpp>
#pragma pop_macro("__clang__")

#include "everything.hpp"
#include "instantiate.cpp"
