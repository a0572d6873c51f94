#pragma once

// The library's definitions, for a program that defines SAFEDNN_SEPARATE_COMPILATION in all its
// files. Exactly one of them includes this. The CMake target `safednn::compiled` sees to both.

#if !defined(SAFEDNN_SEPARATE_COMPILATION)
#error \
    "safednn: define SAFEDNN_SEPARATE_COMPILATION for every file, or leave implementation.hpp out."
#elif defined(SAFEDNN_INLINE)
#error "safednn: include implementation.hpp before any other header of safednn."
#endif

#include "safednn/core/hide_macros.hpp"  // First.

#define SAFEDNN_WITH_DEFINITIONS
#include "safednn/safednn.hpp"
#include "safednn/training/gradients.hpp"
#include "safednn/training/trainer.hpp"

#include "safednn/core/restore_macros.hpp"
