// The library beside <windows.h>, which comes first if WINDOWS_H_FIRST is defined, and else last.

#include <cstddef>

#undef NOMINMAX  // libstdc++ defines it, and MSVC's library does not.

#ifdef WINDOWS_H_FIRST
#include <windows.h>

// As Microsoft's <windows.h> has them. MinGW's leaves them out of C++.
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define small char
#endif

#include "everything.hpp"

#ifdef WINDOWS_H_FIRST
#if !defined(near) || !defined(far) || !defined(small) || !defined(interface)
#error "The library has taken a macro away."
#endif
static_assert(min(1, 2) == 1 && max(1, 2) == 2);
#else
#if defined(_WINDOWS_) || defined(_MINWINDEF_) || defined(NOMINMAX) || defined(WIN32_LEAN_AND_MEAN)
#error "The library has included or configured a header of Windows."
#endif
#include <windows.h>
#endif
