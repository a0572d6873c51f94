#pragma once

#include <safednn/detail/cudnn/installation.hpp>

#include "support/catch.hpp"

/// Skips a test case of the descriptor API, of recurrent networks or of precompiled engines where
/// cuDNN is JIT-only.
#define REQUIRE_FULL_CUDNN()                                              \
  do {                                                                    \
    if (::safednn::detail::is_jit_only()) SKIP("this cuDNN is JIT-only"); \
  } while (false)
