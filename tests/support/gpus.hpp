#pragma once

// What the tests' GPU is, or runs as.

#include <safednn/detail/cuda/architecture.hpp>

#include "support/catch.hpp"

namespace test {

inline int architecture() { return safednn::detail::architecture_of(0); }
inline bool is_turing() { return architecture() < 80; }

/// Under SAFEDNN_ARCHITECTURE.
inline bool is_held() { return architecture() != safednn::detail::hardware_of(0); }

/// Skips the test case, for the lack of `what`, on Turing too.
inline void require_ampere(const char* what) {
  REQUIRE_GPU();
  if (is_turing()) SKIP("Turing has no " << what);
}

}  // namespace test
