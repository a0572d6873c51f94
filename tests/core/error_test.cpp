#include "safednn/core/error.hpp"

#include <memory>
#include <type_traits>

#include "support/catch.hpp"

namespace error_test {

namespace sd = safednn;
using sd::detail::require;
using sd::detail::with_error_location;

template <class... Errors>
constexpr bool are_errors = (std::is_base_of_v<sd::Error, Errors> && ...);
static_assert(
    are_errors<sd::InvalidArgument, sd::Unsupported, sd::NoDevice, sd::OutOfMemory, sd::FileError>);
static_assert(std::is_base_of_v<std::runtime_error, sd::Error>);

TEST_CASE("a requirement builds its message only when it fails", "[core]") {
  int built = 0;
  const auto describe = [&] {
    ++built;
    return "broken";
  };
  require(true, describe);
  CHECK(built == 0);
  CHECK_REFUSED(require(false, describe), sd::InvalidArgument, "broken");
  CHECK_REFUSED(require<sd::Unsupported>(false, describe), sd::Unsupported, "broken");
}

TEST_CASE("a null owner is reported as moved from", "[core]") {
  auto owner = std::make_unique<int>(7);
  CHECK(*sd::detail::alive(owner, "Stream") == 7);
  owner.reset();
  CHECK_REFUSED(sd::detail::alive(owner, "Stream"), sd::InvalidArgument, "Stream was moved from");
}

TEST_CASE("an attributed error keeps its type, and gains the operation and line", "[core]") {
  const auto fail = [] { throw sd::Unsupported("too wide."); };
  CHECK_REFUSED(with_error_location("pooling", {"src/main.cpp", 12}, fail), sd::Unsupported,
                "pooling: too wide. (main.cpp:12)");
  CHECK_REFUSED(with_error_location("pooling", {"main.cpp", 3}, fail), sd::Unsupported,
                "(main.cpp:3)");
}

TEST_CASE("results and foreign exceptions pass through attribution unchanged", "[core]") {
  CHECK(with_error_location("pooling", {"main.cpp", 1}, [] { return 7; }) == 7);
  const auto fail = [] { throw std::runtime_error("foreign"); };
  CHECK_THROWS_WITH(with_error_location("pooling", {"main.cpp", 1}, fail), "foreign");
}

static int caller_line(sd::SourceLocation where = sd::SourceLocation::current()) {
  return where.line;
}

TEST_CASE("a default source location is the caller's", "[core]") {
  CHECK(caller_line() == __LINE__);
}

}  // namespace error_test
