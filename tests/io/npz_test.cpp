#include "safednn/io/npz.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <future>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "io/files.hpp"
#include "support/catch.hpp"

namespace npz_test {

namespace fs = std::filesystem;
namespace sd = safednn;
using sd::FileError;
using sd::detail::message;
using Doubles = std::vector<double>;
using Names = std::vector<std::string>;

static fs::path from_numpy(const std::string& name) {
  return test::data_path("npz/" + name + ".npz");
}

static Doubles loaded(const sd::Npz& file, const std::string& name = "x") {
  const auto tensor = file.load<double>(name);
  return {tensor.values().begin(), tensor.values().end()};
}

/// A .npy file that claims `count` elements of uint8.
static std::string npy(std::int64_t count, const std::string& data) {
  return sd::detail::format_npy_header({count}, sd::NpyType::uint8) + data;
}

template <class... Numbers>
static std::string little_endian(std::size_t size, Numbers... numbers) {
  std::string bytes;
  for (const std::uint64_t number : {static_cast<std::uint64_t>(numbers)...}) {
    bytes.append(reinterpret_cast<const char*>(&number), size);
  }
  return bytes;
}

/// A member of a zip archive. A test changes the fields that are to lie.
struct Member {
  explicit Member(const std::string& contents, std::string file_name = "x.npy")
      : name(std::move(file_name)), data(contents), size(contents.size()), packed_size(size) {
    for (const char byte : contents) {
      crc ^= static_cast<unsigned char>(byte);
      for (int bit = 0; bit < 8; ++bit) crc = crc / 2 ^ crc % 2 * 0xedb88320;
    }
    crc = ~crc;
  }

  /// As one deflate block that compresses nothing.
  [[nodiscard]] Member deflated() const {
    Member result = *this;
    result.method = 8;
    result.data = '\1' + little_endian(2, size, ~size) + data;
    result.packed_size = result.data.size();
    return result;
  }

  [[nodiscard]] std::string fields(std::size_t extra_size) const {
    return little_endian(2, 45, flags, method, 0, 33) + little_endian(4, crc, -1, -1) +
           little_endian(2, name.size(), extra_size);
  }

  std::string name;
  std::string data;
  std::uint64_t size;
  std::uint64_t packed_size;
  std::uint32_t crc = 0xffffffff;
  int flags = 0;
  int method = 0;
  std::streamoff hole = 0;  // Zeros after the data, which take no disk.
};

static fs::path write_zip64(const fs::path& path, const std::vector<Member>& members) {
  std::ofstream out(path, std::ios::binary);
  std::string directory;
  for (const Member& one : members) {
    const std::string sizes = little_endian(8, one.size, one.packed_size);
    directory += message("PK\1\2", little_endian(2, 45), one.fields(28), std::string(10, '\0'),
                         little_endian(4, -1), one.name, little_endian(2, 1, 24), sizes,
                         little_endian(8, out.tellp()));
    out << "PK\3\4" << one.fields(20) << one.name << little_endian(2, 1, 16) << sizes << one.data;
    out.seekp(one.hole, std::ios::cur);
  }
  const auto start = static_cast<std::uint64_t>(out.tellp());
  out << directory << "PK\6\6" << little_endian(8, 44) << little_endian(2, 45, 45, 0, 0, 0, 0)
      << little_endian(8, members.size(), members.size(), directory.size(), start) << "PK\6\7"
      << little_endian(4, 0) << little_endian(8, start + directory.size()) << little_endian(4, 1)
      << "PK\5\6" << little_endian(4, 0, -1, -1, -1) << little_endian(2, 0);
  return path;
}

/// It stays readable after its folder is gone.
static sd::Npz archive_of(const std::vector<Member>& members) {
  const test::TemporaryFolder folder;
  return sd::Npz(write_zip64(folder / "arrays.npz", members));
}

static sd::Npz opened(const std::string& bytes) {
  const test::TemporaryFolder folder;
  return sd::Npz(files::write(folder / "arrays.npz", bytes));
}

/// Why `member` does not load, which must be found before any room is asked for.
static void refuse_unallocated(const Member& member) {
  const test::TemporaryFolder folder;
  const sd::detail::NpzReader reader(write_zip64(folder / "arrays.npz", {member}));
  reader.read("x", sd::DataType::uint8, [](const sd::Shape&) -> gsl::span<std::byte> {
    throw std::logic_error("room was asked for");
  });
}

TEST_CASE("what np.savez and np.savez_compressed write loads", "[npz]") {
  Doubles ramp(24);
  std::iota(ramp.begin(), ramp.end(), 0);
  for (const char* const name : {"stored", "compressed", "zip64"}) {
    INFO(name);
    const sd::Npz file(from_numpy(name));
    CHECK(file.names() == Names{"empty", "fortran", "mask", "scalar", "weight"});
    CHECK(file.contains("mask"));
    CHECK_FALSE(file.contains("mask.npy"));
    CHECK(file.shape("fortran") == sd::Shape{2, 3, 4});
    CHECK(file.type("fortran") == "int16");
    CHECK(file.type("mask") == "bool");
    CHECK(file.load<float>("weight").at({1, 2, 3}) == 23);
    CHECK(loaded(file, "weight") == ramp);
    CHECK(loaded(file, "fortran") == ramp);
    CHECK(loaded(file, "mask") == Doubles{1, 0});
    CHECK(loaded(file, "scalar") == Doubles{2.5});
    CHECK(file.load<float>("empty").shape() == sd::Shape{2, 0});
    CHECK_REFUSED(file.load<std::int32_t>("scalar"), FileError, R"(array "scalar": )", "2.5");
  }
}

TEST_CASE("an unknown array's error lists the nearest names", "[npz]") {
  CHECK_REFUSED(sd::Npz(from_numpy("stored")).shape("wieght"), FileError, "stored.npz",
                R"(no array "wieght". The nearest of its 5: "weight", )");
  CHECK_REFUSED(sd::Npz(from_numpy("nothing")).type("x"), FileError, "nor any other");
}

TEST_CASE("members that cannot be loaded do not stop the others", "[npz]") {
  const sd::Npz file(from_numpy("mixed"));
  CHECK(file.names() == Names{"arr_0", "labels", "objects", "structured", "text"});
  CHECK(file.type("labels") == "<U2");
  CHECK(file.shape("objects") == sd::Shape{2});
  CHECK_REFUSED(loaded(file, "objects"), FileError, R"(array "objects": )", "pickled");
  CHECK_REFUSED(loaded(file, "labels"), FileError, "strings");
  CHECK_REFUSED(file.shape("structured"), FileError, "structured array");
  CHECK_REFUSED(file.type("text"), FileError, "not a .npy file");
  CHECK(loaded(file, "arr_0") == Doubles{0, 1, 2});
}

TEST_CASE("of two members with one name, the last loads", "[npz]") {
  CHECK(loaded(archive_of({Member(npy(1, "\1")), Member(npy(1, "\2")).deflated()})) == Doubles{2});
}

TEST_CASE("a member's CRC is checked", "[npz]") {
  for (Member member : {Member(npy(2, "ab")), Member(npy(2, "ab")).deflated()}) {
    member.data.back() = 'c';
    const sd::Npz file = archive_of({member, Member(npy(1, "\7"), "y.npy")});
    CHECK_REFUSED(loaded(file), FileError, R"(array "x": its data is damaged)", "CRC");
    CHECK(loaded(file, "y") == Doubles{7});
  }
}

TEST_CASE("an encrypted, oddly compressed or garbled member is refused", "[npz]") {
  Member member(npy(2, "ab"));
  member.flags = 1;
  CHECK_REFUSED(loaded(archive_of({member})), FileError, "it is encrypted");
  member.flags = 0;
  member.method = 12;
  CHECK_REFUSED(loaded(archive_of({member})), FileError, "method 12", "np.savez_compressed");
  member.method = 8;
  CHECK_REFUSED(loaded(archive_of({member})), FileError, "its data is damaged");

  std::string bytes = files::contents(from_numpy("ones"));
  bytes[bytes.rfind("PK\1\2") + 44] = 1;  // The member's offset is now past the end.
  CHECK_REFUSED(loaded(opened(bytes)), FileError, "its entry in the archive is damaged");
}

TEST_CASE("a false size in an .npz file is refused before anything is allocated", "[npz]") {
  constexpr std::int64_t count = 50'000'000;
  Member stored(npy(count, std::string(60'000, 'a')));
  Member deflated = stored.deflated();
  CHECK_REFUSED(refuse_unallocated(stored), FileError, "takes 50000000 bytes, but only 60000");
  CHECK_REFUSED(archive_of({stored}).shape("x"), FileError, "takes 50000000 bytes");

  stored.size = count + 128;
  CHECK_REFUSED(refuse_unallocated(stored), FileError, "says that it has 50000128 bytes",
                "its 60128 in the archive cannot unpack to that");
  stored.packed_size = stored.size;
  CHECK_REFUSED(refuse_unallocated(stored), FileError, "the whole file has only");

  deflated.size = count + 128;  // Deflate could reach that.
  CHECK_REFUSED(refuse_unallocated(deflated), FileError, "damaged");
  deflated.size = 2 * count;
  CHECK_REFUSED(refuse_unallocated(deflated), FileError, "cannot unpack to that");
}

constexpr bool has_recent_libzip = LIBZIP_VERSION_MAJOR * 100 + LIBZIP_VERSION_MINOR >= 111;

TEST_CASE("no more of a member is inflated than its shape takes", "[npz]") {
  Member member = Member(npy(2, std::string(60'000, 'a'))).deflated();
  CHECK_REFUSED(loaded(archive_of({member})), FileError, "59998 byte(s) after its last element");
  member.size = 130;
  CHECK_REFUSED(loaded(archive_of({member})), FileError, "130 bytes, but its data goes on");

  member.data.clear();
  member.size = 130;
  member.packed_size = 0;
  CHECK_REFUSED(loaded(archive_of({member})), FileError,
                has_recent_libzip ? "Premature end" : "130 bytes, but its data ends sooner");
}

TEST_CASE("an .npz file that is cut anywhere is refused", "[npz]") {
  const std::string bytes = files::contents(from_numpy("ones"));
  for (std::size_t size = 4; size < bytes.size(); size += 7) {
    CHECK_REFUSED(opened(bytes.substr(0, size)), FileError, "arrays.npz", "it is truncated");
  }
}

TEST_CASE("a zip directory is not read again for each of many ends", "[npz]") {
  std::string bytes = files::contents(from_numpy("ones"));
  const std::size_t start = bytes.rfind("PK\1\2");
  const std::string entry = bytes.substr(start, bytes.rfind("PK\5\6") - start);
  bytes.resize(start);
  constexpr std::size_t count = 1000;
  for (std::size_t i = 0; i < count; ++i) bytes += entry;
  for (std::size_t i = 0; i < count; ++i) {
    bytes += "PK\5\6" + little_endian(2, 0, 0, count, count) +
             little_endian(4, count * entry.size(), start) + little_endian(2, 0);
  }
  if (has_recent_libzip) SKIP("this libzip stops at the first end that is sound");
  CHECK_REFUSED(opened(bytes), FileError, "many records claim to end its directory");
}

TEST_CASE("an .npz file that changes after it was opened is refused", "[npz]") {
  const test::TemporaryFolder folder;
  const fs::path path = write_zip64(folder / "arrays.npz", {Member(npy(1, "\1"))});
  const sd::Npz file(path);
  fs::resize_file(path, 100);
  CHECK_REFUSED(loaded(file), FileError, "truncated after it was opened");
  write_zip64(path, {Member(npy(1, "\2"), "y.npy")});
  CHECK_REFUSED(loaded(file), FileError, "rewritten after it was opened");
}

TEST_CASE("a file that is no .npz file is named for what it is", "[npz]") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it is empty"},
      {npy(0, ""), "load_npy"},
      {"\x1f\x8b\10", "gunzip"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {little_endian(8, 60) + R"({"w":{"data_offsets":)", "sd::Safetensors"},
      {"1,2,3", R"(it starts with "1,2,3")"}};
  for (const auto& one : cases)
    CHECK_REFUSED(opened(one.first), FileError, "arrays.npz", one.second);
  CHECK_REFUSED(archive_of({Member("", "model/data.pkl")}), FileError, "torch.save", "data.pkl");
  CHECK_REFUSED(sd::Npz(from_numpy("absent")), FileError, "absent", "no such file");
  CHECK_REFUSED(sd::Npz(files::Pipe("PK\3\4").path()), FileError, "it is a pipe");
}

TEST_CASE("an array past 4 GiB loads without the ones before it", "[npz]") {
  constexpr std::int64_t count = 5'000'000'000;
  Member large(npy(count, ""), "large.npy");
  large.hole = count;
  large.packed_size = large.size += count;
  const sd::Npz file = archive_of({large, Member(npy(1, "\7"))});
  CHECK(file.shape("large") == sd::Shape{count});
  CHECK(loaded(file) == Doubles{7});
}

TEST_CASE("threads load from one .npz file at once", "[npz]") {
  const sd::Npz file(from_numpy("ones"));
  std::vector<std::future<sd::HostTensor<std::int8_t>>> loads(8);
  for (auto& load : loads) {
    load = std::async(std::launch::async, [&] { return file.load<std::int8_t>("x"); });
  }
  for (auto& load : loads) {
    const auto ones = load.get();
    CHECK(std::count(ones.values().begin(), ones.values().end(), 1) == 300'000);
  }
}

TEST_CASE("a copy of an Npz outlives it, and a moved-from one throws", "[npz]") {
  sd::Npz file(from_numpy("stored"));
  const sd::Npz copy = file;
  { const sd::Npz moved = std::move(file); }
  CHECK(loaded(copy, "mask") == Doubles{1, 0});
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_REFUSED(file.names(), sd::InvalidArgument, "moved from");
}

}  // namespace npz_test
