#include "safednn/core/philox.hpp"

#include <cstdint>
#include <set>

#include "support/catch.hpp"

namespace philox_test {

using safednn::detail::philox;

TEST_CASE("Philox gives Random123's known answer for a zero counter and key", "[core]") {
  CHECK(philox(0, 0) == 0x6627E8D5);
  CHECK(philox(0, 1) == 0xE169C58D);
  CHECK(philox(0, 2) == 0xBC57AC4C);
  CHECK(philox(0, 3) == 0x9B00DBD8);
}

TEST_CASE("every bit of the seed and of the position changes Philox's number", "[core]") {
  std::set<std::uint32_t> numbers{philox(0, 0)};
  for (int bit = 0; bit < 64; ++bit) {
    numbers.insert(philox(std::uint64_t{1} << bit, 0));
    numbers.insert(philox(0, std::uint64_t{1} << bit));
  }
  CHECK(numbers.size() == 129);
}

}  // namespace philox_test
