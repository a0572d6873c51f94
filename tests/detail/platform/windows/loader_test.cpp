#include <gsl/util>
#include <safednn/detail/platform/loaded_libraries.hpp>
#include <safednn/detail/platform/shared_library.hpp>

#include "support/catch.hpp"
#include "support/system.hpp"

namespace loader_test {

namespace fs = std::filesystem;
namespace detail = safednn::detail;

TEST_CASE("a DLL is found on PATH, but not in the working folder", "[windows]") {
  const test::TemporaryFolder scratch;
  const fs::path folder = scratch / L"\u6a21\u578b";
  fs::create_directory(folder);
  const std::string name = "Copied_Part64_7.dll";
  fs::copy_file(detail::path_from_utf8(detail::loaded_libraries("libcudnn", 9).at(0)),
                folder / name);

  const fs::path path = detail::path_from_environment("PATH"), working = fs::current_path();
  const auto restore = gsl::finally([&] {
    test::set_environment("PATH", path);
    fs::current_path(working);
  });
  CHECK(detail::is_hidden_from("kernel32.dll", name));
  fs::current_path(folder);
  test::set_environment("PATH", ".;;");
  CHECK_REFUSED(detail::SharedLibrary(name), safednn::Unsupported, name, "error 126", "to PATH");

  const auto before = detail::libraries_loaded();
  test::set_environment("PATH", L"C:\\absent;\"" + folder.native() + L"\";C:\\");
  CHECK_REFUSED(detail::SharedLibrary(name).find<void()>("absent"), safednn::Unsupported,
                "has no function absent");
  CHECK(detail::libraries_loaded() != before);
  CHECK_FALSE(detail::is_hidden_from("kernel32.dll", name));
  const std::vector<std::string> files = detail::loaded_libraries("libcopied", 7);
  REQUIRE(files.size() == 1);
  CHECK(detail::origin_of_library(files[0]) == detail::utf8_of(detail::resolved_path(folder)));
  CHECK(detail::loaded_libraries("libcopied", 9).empty());
}

}  // namespace loader_test
