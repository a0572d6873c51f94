#include "safednn/core/host_tensor.hpp"

#include <type_traits>
#include <utility>
#include <vector>

#include "support/catch.hpp"

namespace host_tensor_test {

namespace sd = safednn;
using sd::InvalidArgument;
using Floats = sd::HostTensor<float>;

static_assert(!std::is_default_constructible_v<Floats>);

static Floats six() { return {{2, 3}, {1, 2, 3, 4, 5, 6}}; }

TEST_CASE("a host tensor made from a shape alone holds zeros", "[core]") {
  CHECK(Floats(sd::Shape{2}).values() == std::vector<float>{0, 0});
  CHECK(sd::HostTensor<sd::half>(sd::Shape{2}).as<float>().values() == std::vector<float>{0, 0});
  CHECK(Floats(sd::Shape{2, 0}).values().empty());
}

TEST_CASE("a host tensor needs one value per element", "[core]") {
  CHECK_REFUSED(Floats({2, 3}, std::vector<float>(5)), InvalidArgument, "6 elements", "5 values");
  CHECK_REFUSED(Floats({2, 3}, std::vector<float>(7)), InvalidArgument, "7 values");
}

TEST_CASE("a host tensor is indexed in row-major order", "[core]") {
  Floats tensor = six();
  tensor.values()[3] = 40;
  CHECK(tensor.at({0, 2}) == 3);
  CHECK(tensor.at({1, 0}) == 40);
}

TEST_CASE("an index outside a host tensor is refused", "[core]") {
  CHECK_REFUSED(six().at({0, 3}), InvalidArgument, "[0,3]", "[2,3]");
  CHECK_REFUSED(six().at({1, -1}), InvalidArgument, "outside");
  CHECK_REFUSED(six().at({1}), InvalidArgument, "one index per axis");
  CHECK_REFUSED(six().at({0, 0, 0}), InvalidArgument, "one index per axis");
}

TEST_CASE("the values of a temporary outlive it", "[core]") {
  static_assert(std::is_same_v<decltype(six().values()), std::vector<float>>);
  static_assert(
      std::is_same_v<decltype(std::declval<const Floats>().values()), std::vector<float>>);
  float sum = 0;
  for (const float value : six().values()) sum += value;
  CHECK(sum == 21);
}

TEST_CASE("a converted host tensor keeps its shape and rounds its values", "[core]") {
  const auto rounded = Floats({1, 2}, {0.5, 2049}).as<sd::half>();
  CHECK(rounded.shape() == sd::Shape{1, 2});
  CHECK(rounded.as<float>().values() == std::vector<float>{0.5, 2048});
}

// NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move): the misuse under test.
TEST_CASE("a moved-from host tensor is refused until it is assigned to", "[core]") {
  Floats source = six();
  const Floats target = std::move(source);
  CHECK_REFUSED(source.values(), InvalidArgument, "HostTensor was moved from");
  CHECK_REFUSED(source.at({0, 0}), InvalidArgument, "moved from");
  CHECK_REFUSED(source.as<double>(), InvalidArgument, "moved from");
  CHECK_REFUSED(std::move(source).values(), InvalidArgument, "moved from");
  source = target;
  CHECK(source.at({1, 2}) == 6);
}
// NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

}  // namespace host_tensor_test
