#include "safednn/detail/platform/file.hpp"

#include "io/files.hpp"
#include "safednn/detail/platform/output_file.hpp"
#include "support/catch.hpp"

namespace file_test {

namespace fs = std::filesystem;
using files::count_entries;
using safednn::FileError;
using safednn::detail::OutputFile;
using safednn::detail::read_text_file;
using safednn::detail::replace_file;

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

TEST_CASE("a replaced file has only the new contents, and its readers keep the old", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "a", "the old contents");
  {
    const safednn::detail::RandomAccessFile reader(path);
    replace_file(path, "new");
    CHECK(files::contents(path) == "new");
    CHECK(reader.read_text(4, 3) == "old");
  }
  CHECK(count_entries(folder.path()) == 1);
}

TEST_CASE("a save that is given up leaves the old file and no temporary", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "kept", "old");
  OutputFile(path).write_text("new");
  CHECK(files::contents(path) == "old");
  CHECK(count_entries(folder.path()) == 1);
}

TEST_CASE("the null device takes a save, and stays empty", "[io]") {
  replace_file(test::null_device, "lost");
  CHECK(read_text_file(test::null_device, 9).empty());
}

TEST_CASE("a file with the longest possible name can be written", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder / std::string(255, 'n');
  replace_file(path, "new");
  CHECK(files::contents(path) == "new");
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

TEST_CASE("a write goes through a symbolic link", "[io]") {
  const test::TemporaryFolder folder;
  test::require_symlink(files::write(folder / "target", "old"), folder / "link");
  replace_file(folder / "link", "new");
  CHECK(files::contents(folder / "target") == "new");
}

TEST_CASE("a path that cannot be a file is not written", "[io]") {
  const test::TemporaryFolder folder;
  CHECK_REFUSED(replace_file(folder.path(), "x"), FileError, "is a folder");
  CHECK_REFUSED(replace_file(folder / "absent/a", "x"), FileError, "does not exist");
  CHECK_REFUSED(replace_file("", "x"), FileError, "path is empty");
  CHECK(count_entries(folder.path()) == 0);
}

}  // namespace file_test
