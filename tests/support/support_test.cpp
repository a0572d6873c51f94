#include <fstream>
#include <stdexcept>

#include "support/catch.hpp"

namespace support_test {

[[nodiscard]] int refuse() { throw std::out_of_range("3 is not below 2"); }

TEST_CASE("a refusal needs the type and every fragment", "[support]") {
  using test::refusal_mismatch;
  CHECK_REFUSED(refuse(), std::logic_error, "3 is", "below 2");
  CHECK(refusal_mismatch<std::out_of_range>([] {}, {}) == "threw nothing");
  CHECK(refusal_mismatch<std::runtime_error>([] { static_cast<void>(refuse()); }, {}) ==
        "threw std::out_of_range:\n  3 is not below 2");
  CHECK_THAT(refusal_mismatch<std::out_of_range>([] { static_cast<void>(refuse()); }, {"3", "4"}),
             ContainsSubstring("which lacks \"4\""));
}

TEST_CASE("a temporary folder is removed with its files", "[support]") {
  std::filesystem::path path;
  {
    const test::TemporaryFolder folder;
    path = folder.path();
    std::ofstream(folder / "file") << "text";
    CHECK(std::filesystem::exists(path / "file"));
  }
  CHECK_FALSE(std::filesystem::exists(path));
}

TEST_CASE("ctest can select a name with [1,2], \"quotes\"; ~ and \\ in it", "[support]") {
  SUCCEED();
}

TEST_CASE("a test case gets past REQUIRE_GPU only with a GPU", "[support][gpu]") {
  REQUIRE_GPU();
  CHECK(test::has_gpu());
}

}  // namespace support_test
