#include "safednn/io/npy.hpp"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "io/files.hpp"
#include "support/catch.hpp"

namespace npy_test {

namespace fs = std::filesystem;
namespace sd = safednn;
using sd::FileError;
using sd::detail::message;

/// A file that NumPy saved. See tests/data/npy/generate.py.
static fs::path from_numpy(const std::string& name) { return test::data_path("npy/" + name); }

static sd::HostTensor<double> ramp(const sd::Shape& shape = {2, 3, 4}) {
  sd::HostTensor<double> tensor(shape);
  std::iota(tensor.values().begin(), tensor.values().end(), 0.0);
  return tensor;
}

template <class T>
static bool same(const sd::HostTensor<T>& actual, sd::HostTensor<double> expected) {
  return actual.shape() == expected.shape() &&
         actual.template as<double>().values() == std::move(expected).values();
}

static std::string npy(const std::string& header, const std::string& data = "") {
  return message("\x93NUMPY\1", '\0', static_cast<char>(header.size()), '\0', header, data);
}

static std::string dict(const std::string& descr, const std::string& shape, bool fortran = false) {
  return message("{'descr': '", descr, "', 'fortran_order': ", fortran ? "True" : "False",
                 ", 'shape': ", shape, ", }\n");
}

template <class Stored>
static std::string bytes_of(const std::vector<Stored>& values) {
  std::string bytes(values.size() * sizeof(Stored), '\0');
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

/// A file of one `value`, whose `kind` is 'f', 'i', 'u' or 'b'.
template <class Stored>
static std::string scalar(char kind, Stored value, bool swapped = false) {
  std::string data = bytes_of<Stored>({value});
  if (swapped) std::reverse(data.begin(), data.end());
  const char order = swapped ? '>' : '<';
  return npy(dict(message(order, kind, sizeof value), "()"), data);
}

template <class T = float>
static sd::HostTensor<T> load(const std::string& bytes) {
  const test::TemporaryFolder folder;
  return sd::load_npy<T>(files::write(folder / "x.npy", bytes));
}

template <class T>
static std::string saved(const sd::HostTensor<T>& tensor) {
  const test::TemporaryFolder folder;
  sd::save_npy(folder / "x.npy", tensor);
  return files::contents(folder / "x.npy");
}

template <class T>
static void check_both_ways(const std::string& name) {
  CAPTURE(name);
  CHECK(same(sd::load_npy<T>(from_numpy(name)), ramp()));
  CHECK(same(sd::load_npy<T>(from_numpy("big_endian_fortran.npy")), ramp()));
  CHECK(saved(ramp().as<T>()) == files::contents(from_numpy(name)));
}

TEST_CASE("each element type loads NumPy's file and saves the same bytes", "[io]") {
  check_both_ways<sd::half>("float16.npy");
  check_both_ways<float>("float32.npy");
  check_both_ways<double>("float64.npy");
  check_both_ways<std::int8_t>("int8.npy");
  check_both_ways<std::uint8_t>("uint8.npy");
  check_both_ways<std::int32_t>("int32.npy");
  check_both_ways<std::int64_t>("int64.npy");
}

TEST_CASE("bfloat16 is saved as float32 and loads back unchanged", "[io]") {
  check_both_ways<sd::bfloat16>("float32.npy");
  const auto large = ramp({40'000}).as<sd::bfloat16>();
  CHECK(same(load<sd::bfloat16>(saved(large)), large.as<double>()));
}

TEST_CASE("scalars, vectors and empty arrays load and save as in NumPy", "[io]") {
  const auto check = [](const char* name, const sd::HostTensor<double>& expected) {
    CAPTURE(name);
    CHECK(same(sd::load_npy<float>(from_numpy(name)), expected));
    CHECK(saved(expected.as<float>()) == files::contents(from_numpy(name)));
  };
  check("scalar.npy", {sd::Shape{}, {2.5}});
  check("vector.npy", {{3}, {1, 2, 3}});
  check("empty.npy", {{2, 0, 3}, {}});
}

TEST_CASE("the shape with the longest header is saved", "[io]") {
  const sd::Shape shape{0, 1000, 1000, 1000, 1000, 100, 100, 100};
  CHECK(load(saved(sd::HostTensor<float>(shape))).shape() == shape);
}

TEST_CASE("format versions 2 and 3 load, and later ones are refused", "[io]") {
  CHECK(same(sd::load_npy<float>(from_numpy("version2.npy")), ramp()));
  CHECK(same(sd::load_npy<float>(from_numpy("version3.npy")), ramp()));
  std::string bytes = files::contents(from_numpy("version3.npy"));
  bytes[6] = 4;
  CHECK_REFUSED(load(bytes), FileError, "version is 4.0");
}

TEST_CASE("headers from Python 2 and from other writers load", "[io]") {
  for (const char* header : {
           "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 3L), }        \n",
           "{u'descr': u'|u1', u'fortran_order': False, u'shape': (1, 3)}\n",
           R"({"shape":(1,3,),"fortran_order":False,"descr":"u1"})",
       }) {
    CAPTURE(header);
    CHECK(same(load(npy(header, "\1\2\3")), {{1, 3}, {1, 2, 3}}));
  }
}

TEST_CASE("every stored type converts, in either byte order", "[io]") {
  const bool swapped = GENERATE(false, true);
  const auto value_of = [&](char kind, auto stored) {
    return load<double>(scalar(kind, stored, swapped)).at({});
  };
  CHECK(value_of('b', std::uint8_t{0}) == 0);
  CHECK(value_of('b', std::uint8_t{2}) == 1);
  CHECK(value_of('i', std::int8_t{-100}) == -100);
  CHECK(value_of('i', std::int16_t{-30'000}) == -30'000);
  CHECK(value_of('i', std::int32_t{-2'000'000'000}) == -2e9);
  CHECK(value_of('i', std::int64_t{-9'000'000'000'000'000'000}) == -9e18);
  CHECK(value_of('u', std::uint8_t{200}) == 200);
  CHECK(value_of('u', std::uint16_t{60'000}) == 60'000);
  CHECK(value_of('u', std::uint32_t{4'000'000'000}) == 4e9);
  CHECK(value_of('u', std::uint64_t{18'000'000'000'000'000'000U}) == 18e18);
  CHECK(value_of('f', std::uint16_t{0xC100}) == -2.5);
  CHECK(value_of('f', -2.5F) == -2.5);
  CHECK(value_of('f', 0.1) == 0.1);
  CHECK(value_of('f', -2.5L) == -2.5);
}

TEST_CASE("the longdouble of another kind of processor is refused", "[io]") {
  using Words = std::array<std::uint64_t, 2>;
  const Words on_x86{1ULL << 63U, 0x3fff}, on_arm{0, 0x3fffULL << 48U};  // Both are 1.
  const bool is_x86 = std::numeric_limits<long double>::digits != 113;
  CHECK(load<double>(scalar('f', is_x86 ? on_x86 : on_arm)).at({}) == 1);
  CHECK_REFUSED(load<double>(scalar('f', is_x86 ? on_arm : on_x86)), FileError, "np.float64");
}

TEST_CASE("a large Fortran array is transposed", "[io]") {
  std::vector<std::int32_t> columns;
  for (int column = 0; column < 201; ++column) {
    for (int row = 0; row < 103; ++row) columns.push_back(row * 201 + column);
  }
  const std::string bytes = npy(dict("=i4", "(103, 201)", true), bytes_of(columns));
  CHECK(same(load<std::int32_t>(bytes), ramp({103, 201})));
  CHECK(same(load<double>(bytes), ramp({103, 201})));
}

TEST_CASE("an integer type takes its extremes exactly, and nothing past them", "[io]") {
  constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
  CHECK(load<std::int64_t>(scalar('u', largest)).at({}) == std::int64_t{largest});
  CHECK(load<std::int8_t>(scalar('f', -128.0)).at({}) == -128);
  CHECK_REFUSED(load<std::int64_t>(scalar('u', largest + 1)), FileError, "9223372036854775808,");
  CHECK_REFUSED(load<std::int64_t>(scalar('f', 0x1p63)), FileError, "int64_t holds");
  CHECK_REFUSED(load<std::int8_t>(scalar('i', -129)), FileError, "int32 -129", "-128 to 127");
  CHECK_REFUSED(load<std::uint8_t>(scalar('i', -1)), FileError, "int32 -1", "0 to 255");
}

TEST_CASE("an integer type refuses fractions, NaN and infinity", "[io]") {
  CHECK_REFUSED(load<std::int32_t>(scalar('f', 1.5)), FileError, "1.5", "whole numbers");
  CHECK_REFUSED(load<std::int32_t>(scalar('f', NAN)), FileError, "float32 nan");
  CHECK_REFUSED(load<std::int32_t>(scalar('f', INFINITY)), FileError, "float32 inf");
}

TEST_CASE("a float type rounds, but never to infinity", "[io]") {
  CHECK(same(load<sd::half>(scalar('f', 65519.0)), {sd::Shape{}, {65504}}));
  CHECK(load<float>(scalar('f', 1e-300)).at({}) == 0);
  CHECK_REFUSED(load<sd::half>(scalar('i', 65520)), FileError, "65520", "half", "65504");
  CHECK_REFUSED(load<sd::bfloat16>(scalar('f', 3.4e38F)), FileError, "bfloat16 holds");
  CHECK_REFUSED(load<float>(scalar('f', -1e100)), FileError, "-1e+100", "float holds");
  CHECK_REFUSED(load<double>(scalar('f', 1e400L)), FileError, "longdouble", "double holds");
}

TEST_CASE("NaN and infinity pass between float types", "[io]") {
  CHECK(std::isnan(load<sd::half>(scalar('f', NAN)).as<float>().at({})));
  CHECK(load<sd::half>(scalar('f', -INFINITY)).as<float>().at({}) == -INFINITY);
}

TEST_CASE("a refused value is named by its index, in either order", "[io]") {
  std::vector<std::int16_t> values(20'000);
  values[10'003] = 300;
  const auto file = [&](bool fortran) {
    return npy(dict("=i2", "(100, 200)", fortran), bytes_of(values));
  };
  CHECK_REFUSED(load<std::int8_t>(file(false)), FileError, "x.npy", "[50,3] is the int16 300");
  CHECK_REFUSED(load<std::int8_t>(file(true)), FileError, "[3,100] is the int16 300");
}

TEST_CASE("a file cut at any byte is refused as truncated", "[io]") {
  const std::string whole = files::contents(from_numpy("int8.npy"));
  for (std::size_t size = 1; size < whole.size(); ++size) {
    CAPTURE(size);
    CHECK_REFUSED(load(whole.substr(0, size)), FileError, "x.npy", "truncated");
  }
}

TEST_CASE("a header that claims too much is refused before allocating", "[io]") {
  const std::string claim = npy(dict("<f4", "(1000000000, 1000000000)"), "data");
  CHECK_REFUSED(load(claim), FileError, "takes 4000000000000000000 bytes", "only 4 follow");
  CHECK_REFUSED(sd::load_npy<float>(files::Pipe(claim).path()), FileError, "only 4 follow");
  CHECK_REFUSED(load(npy(dict("<f4", "(4294967296, 4294967296)"))), FileError, "too many");
  CHECK_REFUSED(load(npy(dict("<f4", "(18446744073709551617,)"))), FileError, "memory could hold");
  CHECK_REFUSED(load(npy(dict("<f4", "(1,1,1,1,1,1,1,1,1)"))), FileError, "x.npy", "rank 9");
  CHECK_REFUSED(load(message("\x93NUMPY\2", '\0', "\xff\xff\xff\xff")), FileError, "4294967295");
}

TEST_CASE("a damaged header is refused with what was expected", "[io]") {
  CHECK_REFUSED(load(npy(dict("<f4", "(-1,)"))), FileError, "extent of 0 or more", "-1");
  CHECK_REFUSED(load(npy(dict("<f4", "(1 2)"))), FileError, "expected \")\"");
  CHECK_REFUSED(load(npy(dict("<f4", "()") + "junk")), FileError, "only padding", "junk");
  CHECK_REFUSED(load(npy("{'descr': '<f4")), FileError, "quoted string");
  CHECK_REFUSED(load(npy("{'fortran_order': 0}")), FileError, "True or False");
  CHECK_REFUSED(load(npy("{'colour': 1}")), FileError, "colour");
  CHECK_REFUSED(load(npy("{'shape': (), 'fortran_order': True}")), FileError, "key 'descr'");
  CHECK_REFUSED(load(npy("{'shape': (), 'descr': 'f4'}")), FileError, "key 'fortran_order'");
  CHECK_REFUSED(load(npy("{'fortran_order': True, 'descr': 'f4'}")), FileError, "key 'shape'");
}

TEST_CASE("arrays of anything but real numbers are refused with the fix", "[io]") {
  const auto load_numpy = [](const char* name) { return sd::load_npy<float>(from_numpy(name)); };
  CHECK_REFUSED(load_numpy("object.npy"), FileError, "object.npy", "Python objects", "astype");
  CHECK_REFUSED(load_numpy("structured.npy"), FileError, "structured array", "each field");
  CHECK_REFUSED(load_numpy("complex.npy"), FileError, "complex numbers", "a.real");
  CHECK_REFUSED(load_numpy("string.npy"), FileError, "strings", "astype");
  CHECK_REFUSED(load_numpy("date.npy"), FileError, "dates", "np.int64");
  CHECK_REFUSED(load(npy(dict("<V2", "()"))), FileError, "bfloat16", "np.float32");
  CHECK_REFUSED(load(npy(dict("<i3", "()"))), FileError, "\"i3\"", "unknown type");
}

TEST_CASE("files of other formats are refused by name", "[io]") {
  CHECK_REFUSED(sd::load_npy<float>(from_numpy("archive.npz")), FileError, "zip", "sd::Npz");
  CHECK_REFUSED(sd::load_npy<float>(from_numpy("array.pickle")), FileError, "Python pickle");
  CHECK_REFUSED(sd::load_npy<float>(from_numpy("absent.npy")), FileError, "no such file");
  CHECK_REFUSED(sd::load_npy<float>(from_numpy("")), FileError, "is a folder");
  CHECK_REFUSED(load("1,2\n3,4\n"), FileError, "text", "1,2", "np.loadtxt");
  CHECK_REFUSED(load("\x1f\x8b\x08"), FileError, "gunzip");
  CHECK_REFUSED(load(bytes_of<float>({1, 2})), FileError, "tofile");
  CHECK_REFUSED(load(""), FileError, "is empty");
}

TEST_CASE("bytes of a file reach a message escaped and cut short", "[io]") {
  CHECK_REFUSED(load(npy(dict("\x1b[2J" + std::string(150, 'x'), "()"))), FileError,
                "\"\\x1b[2J" + std::string(28, 'x') + "\"...");
}

TEST_CASE("a mutated file loads or throws FileError", "[io]") {
  const std::string whole = files::contents(from_numpy("big_endian_fortran.npy"));
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string bytes = whole;
    const std::size_t at = random() % bytes.size();
    bytes[at] = static_cast<char>(random());
    try {
      static_cast<void>(sd::load_npy<float>(files::Pipe(bytes).path()));
    } catch (const FileError&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
  CHECK(refused < 400);
}

TEST_CASE("arrays load one after another from a pipe", "[io]") {
  if (test::on_windows) SKIP("a named pipe ends when its reader closes it");
  const files::Pipe pipe(files::contents(from_numpy("big_endian_fortran.npy")) +
                         files::contents(from_numpy("vector.npy")));
  CHECK(same(sd::load_npy<float>(pipe.path()), ramp()));
  CHECK(same(sd::load_npy<float>(pipe.path()), {{3}, {1, 2, 3}}));
}

TEST_CASE("bytes after the array are ignored, as NumPy ignores them", "[io]") {
  CHECK(same(load(files::contents(from_numpy("int8.npy")) + "more"), ramp()));
}

TEST_CASE("inspecting gives the shape and the stored type from the header alone", "[io]") {
  const sd::NpyInfo info = sd::inspect_npy(files::Pipe(npy(dict(">u2", "(5, 7)", true))).path());
  CHECK(info.shape == sd::Shape{5, 7});
  CHECK(info.type == sd::NpyType::uint16);
  CHECK(message(info.type) == "uint16");
}

TEST_CASE("inspecting refuses a truncated file", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "cut.npy", npy(dict("<f4", "(2,)"), "data"));
  CHECK_REFUSED(sd::inspect_npy(path), FileError, "cut.npy", "truncated");
}

TEST_CASE("a failed save names the file", "[io]") {
  const test::TemporaryFolder folder;
  CHECK_REFUSED(sd::save_npy(folder / "absent/y.npy", ramp()), FileError, "y.npy", "Create it");
}

}  // namespace npy_test
