#include "safednn/io/file.hpp"

#include <sys/resource.h>

#include <csignal>
#include <gsl/util>
#include <iterator>

#include "io/files.hpp"
#include "support/catch.hpp"

namespace file_test {

namespace fs = std::filesystem;
using safednn::FileError;
using safednn::detail::OpenFile;
using safednn::detail::OutputFile;
using safednn::detail::read_text_file;
using safednn::detail::replace_file;

static auto count_entries(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

TEST_CASE("a text file is read up to its limit and refused past it", "[io]") {
  const test::TemporaryFolder folder;
  const std::string text(200'000, 'x');
  const fs::path path = files::write(folder / "long.txt", text);
  CHECK((read_text_file(path, text.size()) == text));
  CHECK_REFUSED(read_text_file(path, text.size() - 1), FileError, "long.txt", "limit of 199999");
  CHECK_REFUSED(read_text_file(files::Pipe("eleven byte").path(), 10), FileError, "limit of 10");
}

TEST_CASE("a missing file or a folder cannot be read", "[io]") {
  const test::TemporaryFolder folder;
  CHECK_REFUSED(read_text_file(folder / "absent", 1), FileError, "absent", "no such file");
  CHECK_REFUSED(read_text_file(folder.path(), 1), FileError, "is a folder");
}

TEST_CASE("a replaced file has only the new contents, and its old permissions", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "a", "the old contents");
  fs::permissions(path, fs::perms{0750});
  replace_file(path, "new");
  CHECK(files::contents(path) == "new");
  CHECK(fs::status(path).permissions() == fs::perms{0750});
  CHECK(count_entries(folder.path()) == 1);
}

TEST_CASE("a new file gets the permissions that any new file gets", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path plain = files::write(folder / "plain", "");
  replace_file(folder / "a", "new");
  CHECK(fs::status(folder / "a").permissions() == fs::status(plain).permissions());
}

TEST_CASE("a file with the longest possible name can be written", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder / std::string(255, 'n');
  replace_file(path, "new");
  CHECK(files::contents(path) == "new");
}

TEST_CASE("a write that fails midway leaves the old file and no temporary", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "kept", "old");
  const auto replace_with_little_room = [&] {
    rlimit before{};
    ::getrlimit(RLIMIT_FSIZE, &before);
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const auto restore = gsl::finally([&] {
      ::setrlimit(RLIMIT_FSIZE, &before);
      static_cast<void>(std::signal(SIGXFSZ, handler));
    });
    const rlimit little{4, before.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &little);
    replace_file(path, "longer than four bytes");
  };
  CHECK_REFUSED(replace_with_little_room(), FileError, "cannot write", "kept");
  CHECK(files::contents(path) == "old");
  CHECK(count_entries(folder.path()) == 1);
}

TEST_CASE("two writers of one file do not mix, and the last to commit wins", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder / "a";
  OutputFile slow(path);
  slow.write_text("slow");
  replace_file(path, "a quick writer");
  CHECK(files::contents(path) == "a quick writer");
  slow.commit();
  CHECK(files::contents(path) == "slow");
}

TEST_CASE("a write goes through symbolic links, dangling or not", "[io]") {
  const test::TemporaryFolder folder;
  fs::create_directory(folder / "inner");
  fs::create_symlink("inner/second", folder / "first");
  fs::create_symlink("target", folder / "inner/second");
  for (const char* text : {"created", "replaced"}) {
    replace_file(folder / "first", text);
    CHECK(files::contents(folder / "inner/target") == text);
    CHECK(fs::is_symlink(folder / "first"));
  }
}

TEST_CASE("a special file is written into, not replaced", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder / "fifo";
  REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
  const OpenFile reader(path, O_RDONLY | O_NONBLOCK);
  replace_file(path, "sent");
  std::string received(4, ' ');
  CHECK(::read(reader.get(), received.data(), received.size()) == 4);
  CHECK(received == "sent");
  CHECK(fs::is_fifo(path));
}

TEST_CASE("redirected output reaches the file that is held open", "[io]") {
  const test::TemporaryFolder folder;
  const OpenFile held(files::write(folder / "out", "old"), O_RDWR);
  replace_file(files::path_of_open_file(held.get()), "new");
  std::string received(3, ' ');
  CHECK(::read(held.get(), received.data(), received.size()) == 3);
  CHECK(received == "new");
}

TEST_CASE("a path that cannot be a file is not written", "[io]") {
  const test::TemporaryFolder folder;
  fs::create_symlink("loop", folder / "loop");
  CHECK_REFUSED(replace_file(folder.path(), "x"), FileError, "is a folder");
  CHECK_REFUSED(replace_file(folder / "absent/a", "x"), FileError, "does not exist");
  CHECK_REFUSED(replace_file(folder / "loop", "x"), FileError, "loop");
  CHECK_REFUSED(replace_file("", "x"), FileError, "path is empty");
  CHECK(count_entries(folder.path()) == 1);
}

}  // namespace file_test
