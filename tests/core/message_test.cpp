#include "safednn/core/message.hpp"

#include <gsl/util>
#include <locale>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace message_test {

using safednn::detail::join;
using safednn::detail::message;

struct Thousands : std::numpunct<char> {
  Thousands() : std::numpunct<char>(/*refs=*/1) {}  // No locale deletes it.
  [[nodiscard]] std::string do_grouping() const override { return "\3"; }
};

TEST_CASE("a message streams its pieces in order", "[core]") {
  const char* const pointer = "b";
  CHECK(message("a", pointer, std::string("c"), 'd', -1, ' ', 2.5) == "abcd-1 2.5");
}

TEST_CASE("a message ignores the program's locale", "[core]") {
  static Thousands thousands;
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), &thousands));
  const auto restore = gsl::finally([&] { std::locale::global(before); });
  CHECK(message(1024) == "1024");
}

TEST_CASE("joining puts the separator only between elements", "[core]") {
  CHECK(join(std::vector<int>{}, ", ").empty());
  CHECK(join(std::vector<int>{1}, ", ") == "1");
  CHECK(join(std::vector<int>{1, 2, 3}, ", ") == "1, 2, 3");
}

}  // namespace message_test
