#include <safednn/detail/cuda/architecture.hpp>

#include "support/operands.hpp"

namespace architecture_test {

using sd::detail::held_architecture;
using sd::detail::require_recent;

TEST_CASE("a GPU or a driver that is too old is refused by name") {
  CHECK_NOTHROW(require_recent("Tesla T4", 75, 12000, 12080));
  CHECK_REFUSED(require_recent("Tesla V100", 70, 13000, 13000), sd::NoDevice, "Tesla V100", "7.0",
                "Turing");
  CHECK_REFUSED(require_recent("Tesla T4", 75, 12040, 13000), sd::NoDevice, "driver", "CUDA 12.4",
                "CUDA 13", "Update");
}

TEST_CASE("a GPU runs only as an older one that it can stand in for") {
  CHECK(held_architecture(90, "") == 90);
  CHECK(held_architecture(120, "120") == 120);
  CHECK(held_architecture(90, "80") == 80);
  CHECK(held_architecture(89, "sm_75") == 75);
  for (const char* const text : {"90", "80", "70", "8.0", "ampere"})
    CHECK_REFUSED(held_architecture(89, text), sd::InvalidArgument, "SAFEDNN_ARCHITECTURE", text,
                  "75");
}

}  // namespace architecture_test
