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

#define SAFEDNN_COLD gnu::cold
#define SAFEDNN_NOINLINE gnu::noinline
#define SAFEDNN_CALLER_FILE __builtin_FILE()
#define SAFEDNN_CALLER_LINE __builtin_LINE()

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "safednn: every CUDA host is little-endian.");

// cuDNN deprecates its descriptor API, which the library wraps.
#define SAFEDNN_BEGIN_DEPRECATED_CALLS \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\"")
#define SAFEDNN_END_DEPRECATED_CALLS _Pragma("GCC diagnostic pop")
