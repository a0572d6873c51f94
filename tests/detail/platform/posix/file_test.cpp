#include <sys/resource.h>

#include <csignal>
#include <gsl/util>

#include "io/files.hpp"
#include "safednn/detail/platform/output_file.hpp"

namespace posix_file_test {

namespace fs = std::filesystem;
using files::count_entries;
using safednn::FileError;
using safednn::detail::OpenFile;
using safednn::detail::OutputFile;
using safednn::detail::replace_file;

fs::path path_of_open_file(int number) { return "/dev/fd/" + std::to_string(number); }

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
  const fs::path plain = folder / "plain";
  std::ofstream(plain) << "";
  replace_file(folder / "a", "new");
  CHECK(fs::status(folder / "a").permissions() == fs::status(plain).permissions());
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
  replace_file(path_of_open_file(held.get()), "new");
  std::string received(3, ' ');
  CHECK(::read(held.get(), received.data(), received.size()) == 3);
  CHECK(received == "new");
}

TEST_CASE("a redirected stream keeps what it has, and goes on after what is saved", "[io]") {
  const test::TemporaryFolder folder;
  for (const int redirection : {O_WRONLY | O_APPEND, O_RDWR | O_APPEND, O_WRONLY | O_TRUNC}) {
    const OpenFile stream(files::write(folder / "log", "old "), redirection);
    stream.write("before ");
    replace_file(path_of_open_file(stream.get()), "saved ");
    stream.write("after");
    CHECK(files::contents(folder / "log") ==
          ((redirection & O_TRUNC) != 0 ? "before saved after" : "old before saved after"));
  }
}

TEST_CASE("saving to /dev/stdout under >> appends to the log", "[io]") {
  const test::TemporaryFolder folder;
  {
    const OpenFile log(files::write(folder / "log", "old "), O_WRONLY | O_APPEND);
    static_cast<void>(std::fflush(stdout));
    const OpenFile terminal(::dup(STDOUT_FILENO));
    const auto restore = gsl::finally([&] { ::dup2(terminal.get(), STDOUT_FILENO); });
    ::dup2(log.get(), STDOUT_FILENO);
    replace_file("/dev/stdout", "saved");
  }
  CHECK(files::contents(folder / "log") == "old saved");
}

TEST_CASE("a save that is under way has no name that a killed process could leave", "[io]") {
  const test::TemporaryFolder folder;
  const int unnamed = ::open(folder.path().c_str(), O_WRONLY | O_TMPFILE, 0600);
  if (unnamed < 0) SKIP("this file system has no O_TMPFILE");
  ::close(unnamed);
  OutputFile file(folder / "a");
  file.write_text("new");
  CHECK(count_entries(folder.path()) == 0);
  file.commit();
  CHECK(files::contents(folder / "a") == "new");
}

TEST_CASE("a cycle of links is not written", "[io]") {
  const test::TemporaryFolder folder;
  fs::create_symlink("loop", folder / "loop");
  CHECK_REFUSED(replace_file(folder / "loop", "x"), FileError, "loop");
  CHECK(count_entries(folder.path()) == 1);
}

TEST_CASE("a named pipe with no writer is refused for random access, not waited for", "[io]") {
  const test::TemporaryFolder folder;
  REQUIRE(::mkfifo((folder / "fifo").c_str(), 0600) == 0);
  CHECK_REFUSED(safednn::detail::RandomAccessFile(folder / "fifo"), FileError, "it is a pipe");
}

}  // namespace posix_file_test
