#include <string>
#include <utility>

#include "safednn/ops/conversion.hpp"
#include "safednn/ops/convolution.hpp"
#include "safednn/ops/pooling.hpp"
#include "support/catch.hpp"

namespace spec_move_test {

namespace sd = safednn;
using sd::detail::message;

template <class Spec>
void check_survives_move(Spec spec) {
  const std::string whole = message(spec);
  const Spec taken = std::move(spec);  // NOLINT(performance-move-const-arg)
  CHECK(message(taken) == whole);
  CHECK(message(spec) == whole);  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("a spec that was moved from is still whole", "[specs]") {
  const auto convolution = sd::convolution<float>().input({2, 4, 8}).filter({5, 4, 3});
  check_survives_move(convolution.stride(2).padding(1).bias().residual().training().spec());
  check_survives_move(sd::max_pooling<float>().input({1, 3, 4, 8}).window({2, 3}).spec());
  check_survives_move(sd::conversion<float, sd::half>().input({2, 3}).spec());
}

}  // namespace spec_move_test
