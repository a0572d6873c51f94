#include "safednn/detail/io/entry_file.hpp"

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <chrono>
#include <csignal>
#include <ctime>
#include <fstream>
#include <functional>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "io/files.hpp"

namespace entry_file_test {

namespace fs = std::filesystem;
using safednn::detail::EntryFile;
using safednn::detail::message;

/// One for each key, so that another's cannot pass for it.
std::string value_of(const std::string& key, std::size_t padding = 0) {
  return "value of " + key + std::string(padding, 'x');
}

void add(EntryFile& file, const std::string& key, std::size_t padding = 0) {
  file.put(key, value_of(key, padding), /*replace=*/false);
}

TEST_CASE("a file in format 1 is read, and written the same way", "[io]") {
  const std::string stored = files::contents(test::data_path("cache/format-1.cache"));
  const std::string awkward("tab\t, lines\r\n, slash\\n, nul\0, \xff", 31);
  const test::TemporaryFolder folder;
  EntryFile written(folder / "new");
  written.put("plain", "first", false);
  written.put(awkward, awkward, false);
  written.put("plain", "second", true);
  CHECK(files::contents(folder / "new") == stored);

  std::string from_windows = "\xEF\xBB\xBF";
  for (const char byte : stored) from_windows += byte == '\n' ? "\r\n" : std::string(1, byte);
  for (const std::string& text : {stored, from_windows, stored.substr(0, stored.size() - 1)}) {
    EntryFile file(files::write(folder / "old", text));
    CHECK(file.find("plain") == "second");
    CHECK(file.find(awkward) == awkward);
    CHECK_FALSE(file.find("plai"));
    CHECK(file.damaged() == 0);
  }
}

TEST_CASE("the first entry for a key stays, and a later writer is told it", "[io]") {
  const test::TemporaryFolder folder;
  EntryFile one(folder / "cache");
  EntryFile other(folder / "cache");
  CHECK_FALSE(other.find("key"));
  CHECK_FALSE(one.put("key", "mine", false));
  CHECK(other.put("key", "yours", false) == "mine");
  CHECK(other.find("key") == "mine");
}

TEST_CASE("a file that is cut off at any offset loses only what is cut, and takes more", "[io]") {
  const test::TemporaryFolder folder;
  EntryFile whole(folder / "whole");
  std::vector<std::size_t> ends;
  for (int i = 0; i < 4; ++i) {
    add(whole, message("key\n", i));
    ends.push_back(fs::file_size(whole.path()) - 1);  // The last line break is not needed.
  }
  const std::string bytes = files::contents(whole.path());
  for (std::size_t size = 0; size <= bytes.size(); ++size) {
    CAPTURE(size);
    EntryFile cut(files::write(folder / "cut", bytes.substr(0, size)));
    add(cut, "later");
    EntryFile reopened(cut.path());
    REQUIRE(reopened.find("later") == value_of("later"));
    REQUIRE(reopened.damaged() <= 1);
    for (std::size_t i = 0; i < ends.size(); ++i) {
      const std::string key = message("key\n", i);
      REQUIRE(reopened.find(key).value_or("") == (size >= ends[i] ? value_of(key) : ""));
    }
  }
}

TEST_CASE("a reader that saw half of a line takes the entry once the rest has come", "[io]") {
  const test::TemporaryFolder folder;
  EntryFile whole(folder / "whole");
  add(whole, "first");
  add(whole, "second");
  const std::string bytes = files::contents(whole.path());
  for (std::size_t size = 0; size <= bytes.size(); ++size) {
    CAPTURE(size);
    EntryFile reader(files::write(folder / "copy", bytes.substr(0, size)));
    reader.refresh();
    std::ofstream(reader.path(), std::ios::app | std::ios::binary)
        << bytes.substr(size);  // As cp does: no lock.
    REQUIRE(reader.find("first") == value_of("first"));
    REQUIRE(reader.find("second") == value_of("second"));
    REQUIRE(reader.damaged() == 0);
  }
}

TEST_CASE("a changed byte anywhere in an entry makes it a miss, and spares the others", "[io]") {
  const test::TemporaryFolder folder;
  EntryFile whole(folder / "whole");
  add(whole, "before");
  const std::size_t begin = fs::file_size(whole.path()) + 1;
  add(whole, "victim");
  const std::size_t end = fs::file_size(whole.path()) - 1;
  add(whole, "after");
  for (std::size_t i = begin; i < end; ++i) {
    CAPTURE(i);
    std::string bytes = files::contents(whole.path());
    bytes[i] ^= 1;
    EntryFile file(files::write(folder / "damaged", bytes));
    REQUIRE_FALSE(file.find("victim"));
    REQUIRE(file.damaged() == 1);
    REQUIRE(file.size() == 2);
    add(file, "victim");
    REQUIRE(file.find("victim") == value_of("victim"));
  }
}

TEST_CASE("child: one of 8 writers", "[.]") {
  EntryFile file(safednn::detail::path_from_environment("SAFEDNN_TEST_PATH"));
  const std::string me = safednn::detail::path_from_environment("SAFEDNN_TEST_WRITER").string();
  add(file, "ready " + me);
  for (int other = 0, patience = 60'000; other < 8; --patience) {
    REQUIRE(patience > 0);
    if (file.find(message("ready ", other))) ++other;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  for (std::size_t i = 0; i < 100; ++i) {
    add(file, message(me, '.', i), i * 101);
    const std::string taken = file.put(message("shared ", i), me, false).value_or(me);
    file.put(message(me, " took ", i), taken, false);
  }
}

TEST_CASE("8 processes that write at once lose nothing, and agree on a shared key", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder / "new/folder/cache";
  std::vector<test::Process> children;
  while (children.size() < 8) {
    children.push_back(test::Process("child: one of 8 writers",
                                     {"SAFEDNN_TEST_PATH=" + safednn::detail::utf8_of(path),
                                      message("SAFEDNN_TEST_WRITER=", children.size())}));
  }
  for (const test::Process& child : children) CHECK(child.wait() == 0);
  EntryFile file(path);
  for (std::size_t me = 0; me < 8; ++me) {
    for (std::size_t i = 0; i < 100; ++i) {
      REQUIRE(file.find(message(me, '.', i)) == value_of(message(me, '.', i), i * 101));
      REQUIRE(file.find(message(me, " took ", i)) == file.find(message("shared ", i)).value());
    }
  }
  CHECK(file.damaged() == 0);
}

TEST_CASE("a process that is killed in mid-write loses only that entry", "[io]") {
#ifdef _WIN32
  SKIP("Windows has no limit on a file's size with which to cut a write short");
#else
  const test::TemporaryFolder folder;
  EntryFile survivor(folder / "cache");
  add(survivor, "first");
  constexpr int kills = 12;
  for (int round = 0; round < kills; ++round) {
    // The kernel cuts a write short at the size limit, and kills the process at the next.
    const pid_t victim = ::fork();
    REQUIRE(victim >= 0);
    if (victim == 0) {
      [&]() noexcept {
        EntryFile file(survivor.path());
        add(file, message("finished ", round));
        const rlim_t size = fs::file_size(file.path()) + 2 + 83 * static_cast<rlim_t>(round);
        const rlimit limit{size, size};
        ::setrlimit(RLIMIT_FSIZE, &limit);
        static_cast<void>(
            std::signal(SIGXFSZ, [](int) { static_cast<void>(std::raise(SIGKILL)); }));
        add(file, message("torn ", round), 1000);
      }();
      ::_exit(0);
    }
    int status = 0;
    REQUIRE(::waitpid(victim, &status, 0) == victim);
    REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    add(survivor, message("after ", round));  // So its lock has gone with it.
  }
  EntryFile file(survivor.path());
  for (int round = 0; round < kills; ++round) {
    CHECK_FALSE(file.find(message("torn ", round)));
    for (const std::string& key : {message("finished ", round), message("after ", round)})
      CHECK(file.find(key) == value_of(key));
  }
  CHECK(file.damaged() == kills);
#endif
}

TEST_CASE("a file that is deleted, emptied or replaced is read anew", "[io]") {
  const test::TemporaryFolder folder;
  EntryFile file(folder / "cache");
  EntryFile other(folder / "other");
  add(other, "two");
  add(other, "three");
  const std::vector<std::function<void()>> changes{
      [&] { fs::remove(file.path()); }, [&] { fs::resize_file(file.path(), 0); },
      [&] { files::write(file.path(), files::contents(other.path())); }};
  for (const auto& change : changes) {
    add(file, "one");
    REQUIRE(EntryFile(file.path()).find("one"));
    change();
    CHECK_FALSE(file.find("one"));
  }
  CHECK(file.find("three") == value_of("three"));
}

TEST_CASE("a file of 100,000 entries opens in time linear in its size", "[io]") {
  const test::TemporaryFolder folder;
  const auto seconds_to_open = [&](std::size_t entries) {
    std::string text = "safednn plan cache, format 1";
    for (std::size_t i = 0; i < entries; ++i) {
      const std::string entry = std::string(100, 'k') + std::to_string(i) + "\tvalue";
      text += '\n' + safednn::detail::Hash().add(entry).text() + ' ' + entry + '\n';
    }
    const fs::path path = files::write(folder / "cache", text);
    std::clock_t least = std::numeric_limits<std::clock_t>::max();
    for (int round = 0; round < 3; ++round) {
      const std::clock_t before = std::clock();
      EntryFile file(path);
      file.refresh();
      least = std::min(least, std::clock() - before);
      REQUIRE(file.size() == entries);
    }
    return static_cast<double>(least) / CLOCKS_PER_SEC;
  };
  // Ten times the entries: a hundred times the time, if it were quadratic.
  CHECK(seconds_to_open(100'000) < 25 * std::max(seconds_to_open(10'000), 0.004));
}

}  // namespace entry_file_test
