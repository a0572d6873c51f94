#pragma once

// How the library is compiled, and what it asks of the compiler.

// A public header declares, and its `-inl.hpp` defines. Those definitions go into every file,
// unless the program has them compiled once, by `implementation.hpp`.
#ifdef SAFEDNN_SEPARATE_COMPILATION
#define SAFEDNN_INLINE
#else
#define SAFEDNN_INLINE inline
#define SAFEDNN_WITH_DEFINITIONS
#endif

// No other header names an attribute, a built-in or a pragma of one compiler's.
#if defined(_MSC_VER) && !defined(__clang__)
#define SAFEDNN_COLD
#define SAFEDNN_NOINLINE msvc::noinline
#define SAFEDNN_BEGIN_DEPRECATED_CALLS __pragma(warning(push)) __pragma(warning(disable : 4996))
#define SAFEDNN_END_DEPRECATED_CALLS __pragma(warning(pop))
#else
#define SAFEDNN_COLD gnu::cold
#define SAFEDNN_NOINLINE gnu::noinline
// cuDNN deprecates its descriptor API, which the library wraps.
#define SAFEDNN_BEGIN_DEPRECATED_CALLS \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\"")
#define SAFEDNN_END_DEPRECATED_CALLS _Pragma("GCC diagnostic pop")

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "safednn: every CUDA host is little-endian.");
#endif

// MSVC has these too.
#define SAFEDNN_CALLER_FILE __builtin_FILE()
#define SAFEDNN_CALLER_LINE __builtin_LINE()

#define SAFEDNN_IMPORTED __declspec(dllimport)  // Only for Windows.
