#include <chrono>
#include <future>
#include <safednn/detail/platform/locked_file.hpp>
#include <safednn/detail/platform/output_file.hpp>
#include <safednn/detail/platform/paths.hpp>
#include <thread>

#include "io/files.hpp"

// Last, for its macros.
#include <windows.h>

namespace windows_file_test {

namespace fs = std::filesystem;
namespace win = safednn::detail::windows;
using safednn::FileError;
using safednn::detail::LockedFile;
using safednn::detail::replace_file;

/// As `fopen` and most programs open a file: it cannot be renamed or deleted meanwhile.
win::OwnedHandle held(const fs::path& path, DWORD sharing) {
  const HANDLE file =
      CreateFileW(path.c_str(), GENERIC_READ, sharing, nullptr, OPEN_EXISTING, 0, nullptr);
  REQUIRE(file != INVALID_HANDLE_VALUE);
  return win::OwnedHandle(file);
}

TEST_CASE("a file that another program holds is waited for, and then left whole", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "held", "old");
  win::OwnedHandle holder =
      held(path, GENERATE(as<DWORD>(), FILE_SHARE_READ, FILE_SHARE_READ | FILE_SHARE_WRITE));
  CHECK_REFUSED(replace_file(path, "new"), FileError, "held", "another program has it open");
  CHECK(files::contents(path) == "old");
  CHECK(files::count_entries(folder.path()) == 1);

  const auto scanner = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    holder.reset();
  });
  replace_file(path, "new");
  CHECK(files::contents(path) == "new");
}

TEST_CASE("a replaced file keeps its access control list", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path secret = folder / "secret", plain = files::write(folder / "plain", "");
  LockedFile(secret, LockedFile::Mode::append).append("old");
  const bool was_private = test::is_private(plain);
  for (const fs::path& path : {secret, plain}) replace_file(path, "new");
  CHECK(test::is_private(secret));
  CHECK(test::is_private(plain) == was_private);
}

TEST_CASE("a read-only file is not replaced", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "kept", "old");
  REQUIRE(SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_READONLY));
  if (win::try_open(path.native(), GENERIC_WRITE)) SKIP("Wine lets root write any file");
  CHECK_REFUSED(replace_file(path, "new"), FileError, "permission is denied");
  CHECK(files::contents(path) == "old");
  SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_NORMAL);
}

TEST_CASE("child: is killed in a save, with a lock", "[.]") {
  const fs::path folder = safednn::detail::path_from_environment("SAFEDNN_TEST_PATH");
  const LockedFile lock(folder / "kept", LockedFile::Mode::append);
  safednn::detail::OutputFile file(folder / "kept");
  file.write_text("new");
  TerminateProcess(GetCurrentProcess(), 9);
}

TEST_CASE("a killed process leaves no temporary and no lock", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "kept", "old");
  const test::Process child("child: is killed in a save*",
                            {"SAFEDNN_TEST_PATH=" + safednn::detail::utf8_of(folder.path())});
  REQUIRE(child.wait() == 9);
  CHECK(LockedFile(path, LockedFile::Mode::append).read(0, 9) == "old");
  CHECK(files::count_entries(folder.path()) == 1);
}

TEST_CASE("a lock does not keep other programs from reading", "[io]") {
  const test::TemporaryFolder folder;
  const LockedFile locked(folder / "plans", LockedFile::Mode::append);
  locked.append("entry");
  CHECK(files::contents(folder / "plans") == "entry");
}

TEST_CASE("paths get the form that has no limit, and lose it again", "[windows]") {
  for (const auto& [usual, full] : {std::pair{LR"(C:\a\b)", LR"(\\?\C:\a\b)"},
                                    {LR"(\\server\share\a)", LR"(\\?\UNC\server\share\a)"},
                                    {LR"(\\.\pipe\a)", LR"(\\.\pipe\a)"}}) {
    CHECK((win::full_path(usual) == full && win::full_path(full) == full));
    CHECK((win::usual_path(full).native() == usual));
  }
  CHECK((win::full_path("C:/a/x/../b") == LR"(\\?\C:\a\b)"));
}

TEST_CASE("half a surrogate pair in a name is printed, not thrown", "[windows]") {
  const std::wstring name{L'a', wchar_t{0xd800}};
  CHECK(safednn::detail::message(fs::path(name)) == "\"a\xef\xbf\xbd\"");
}

}  // namespace windows_file_test
