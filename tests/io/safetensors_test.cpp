#include "safednn/io/safetensors.hpp"

#include <chrono>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <future>
#include <limits>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "io/files.hpp"
#include "support/catch.hpp"

namespace safetensors_test {

namespace fs = std::filesystem;
namespace sd = safednn;
using namespace std::string_literals;
using sd::FileError;
using sd::detail::message;
using Doubles = std::vector<double>;
using Names = std::vector<std::string>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

template <class Stored>
static std::string bytes_of(const std::vector<Stored>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Stored)};
}

static std::string length(std::uint64_t value) { return bytes_of<std::uint64_t>({value}); }

static std::string framed(const std::string& header, const std::string& data = "") {
  return length(header.size()) + header + data;
}

static std::string entry(const std::string& name, const std::string& type, const std::string& shape,
                         std::uint64_t begin, std::uint64_t end) {
  return message('"', name, R"(":{"dtype":")", type, R"(","shape":)", shape, R"(,"data_offsets":[)",
                 begin, ',', end, "]}");
}

static std::string object(const std::vector<std::string>& entries) {
  return '{' + sd::detail::join(entries, ",") + '}';
}

/// A file with these contents, opened. It stays readable after its folder is gone.
static sd::Safetensors opened(const std::string& bytes) {
  const test::TemporaryFolder folder;
  return sd::Safetensors(files::write(folder / "model.safetensors", bytes));
}

/// A file whose one tensor is "w".
static sd::Safetensors single(const std::string& type, const std::string& shape,
                              const std::string& data) {
  return opened(framed(object({entry("w", type, shape, 0, data.size())}), data));
}

template <class Stored>
static sd::Safetensors vector_of(const std::string& type, const std::vector<Stored>& values) {
  return single(type, message('[', values.size(), ']'), bytes_of(values));
}

static sd::Safetensors empty_tensors(const Names& names) {
  std::vector<std::string> entries;
  for (const std::string& name : names) entries.push_back(entry(name, "F32", "[0]", 0, 0));
  return opened(framed(object(entries)));
}

template <class T = double>
static Doubles loaded(const sd::Safetensors& file, const std::string& name = "w") {
  return file.load<T>(name).template as<double>().values();
}

static std::string two_tensors() {
  return framed(object({entry("weight", "F32", "[2,2]", 2, 18), R"("__metadata__":{"format":"pt"})",
                        entry("bias", "I8", "[2]", 0, 2)}),
                "\5\xff" + bytes_of<float>({1, 2, 3, 4}));
}

TEST_CASE("a safetensors file lists and loads its tensors", "[safetensors]") {
  const sd::Safetensors file = opened(two_tensors());
  CHECK(file.names() == Names{"bias", "weight"});
  CHECK(file.contains("bias"));
  for (const char* absent : {"", "bia", "zebra", "__metadata__"}) CHECK(!file.contains(absent));
  CHECK(file.shape("weight") == sd::Shape{2, 2});
  CHECK(file.type("bias") == "I8");
  CHECK(file.metadata() == std::map<std::string, std::string>{{"format", "pt"}});
  CHECK(file.load<float>("weight").shape() == sd::Shape{2, 2});
  CHECK(loaded<float>(file, "weight") == Doubles{1, 2, 3, 4});
  CHECK(loaded<float>(file, "bias") == Doubles{5, -1});
}

TEMPLATE_TEST_CASE("every safetensors type loads as every element type", "[safetensors]", float,
                   double, sd::half, sd::bfloat16, std::int8_t, std::uint8_t, std::int32_t,
                   std::int64_t) {
  for (const sd::Safetensors& file :
       {vector_of<double>("F64", {1, 4}), vector_of<float>("F32", {1, 4}),
        vector_of<std::uint16_t>("F16", {0x3c00, 0x4400}),
        vector_of<std::uint16_t>("BF16", {0x3f80, 0x4080}), vector_of<std::int8_t>("I8", {1, 4}),
        vector_of<std::int16_t>("I16", {1, 4}), vector_of<std::int32_t>("I32", {1, 4}),
        vector_of<std::int64_t>("I64", {1, 4}), vector_of<std::uint8_t>("U8", {1, 4}),
        vector_of<std::uint16_t>("U16", {1, 4}), vector_of<std::uint32_t>("U32", {1, 4}),
        vector_of<std::uint64_t>("U64", {1, 4}), single("F8_E4M3", "[2]", "8H"),
        single("F8_E8M0", "[2]", "\x7f\x81"), single("F4", "[2]", "b")}) {
    INFO(file.type("w"));
    CHECK(loaded<TestType>(file) == Doubles{1, 4});
  }
  CHECK(loaded<TestType>(vector_of<std::uint8_t>("BOOL", {0, 1, 7})) == Doubles{0, 1, 1});
}

TEST_CASE("a safetensors integer has the sign of its type", "[safetensors]") {
  for (const int bits : {8, 16, 32, 64}) {
    const std::string ones(static_cast<std::size_t>(bits / 8), '\xff');
    CHECK(loaded(single(message('I', bits), "[]", ones)) == Doubles{-1});
    CHECK(loaded(single(message('U', bits), "[]", ones)) == Doubles{std::ldexp(1, bits) - 1});
  }
}

/// Every magnitude in the order of its code. A step doubles with each power of two but the first.
static Doubles ladder(double step, std::size_t steps_per_power, std::size_t count) {
  Doubles values{0};
  while (values.size() < count) {
    values.push_back(values.back() + step);
    const std::size_t code = values.size() - 1;
    if (code > steps_per_power && code % steps_per_power == 0) step *= 2;
  }
  return values;
}

static Doubles with_negatives(Doubles values) {
  for (const double value : Doubles(values)) values.push_back(-value);
  return values;
}

static void check_every_code(const std::string& type, const Doubles& expected) {
  std::vector<std::uint8_t> codes(256);
  std::iota(codes.begin(), codes.end(), std::uint8_t{0});
  const sd::Safetensors file = vector_of(type, codes);
  for (const Doubles& actual : {loaded(file), loaded<float>(file), loaded<sd::bfloat16>(file)}) {
    for (std::size_t code = 0; code < codes.size(); ++code) {
      INFO(type << " code " << code);
      if (std::isnan(expected.at(code))) {
        CHECK(std::isnan(actual[code]));
      } else {
        CHECK(actual[code] == expected[code]);
        CHECK(std::signbit(actual[code]) == std::signbit(expected[code]));
      }
    }
  }
}

TEST_CASE("every code of each 8-bit float loads as its value", "[safetensors]") {
  Doubles e4m3 = ladder(0x1p-9, 8, 127);
  REQUIRE(e4m3.back() == 448);
  e4m3.push_back(not_a_number);
  check_every_code("F8_E4M3", with_negatives(e4m3));

  Doubles e5m2;  // It is the upper byte of a half.
  for (unsigned code = 0; code < 256; ++code) {
    __half_raw raw{};
    raw.x = static_cast<std::uint16_t>(code << 8U);
    e5m2.push_back(sd::element_cast<double>(sd::half(raw)));
  }
  check_every_code("F8_E5M2", e5m2);

  Doubles e4m3_fnuz = with_negatives(ladder(0x1p-10, 8, 128));
  Doubles e5m2_fnuz = with_negatives(ladder(0x1p-17, 4, 128));
  REQUIRE(e4m3_fnuz.back() == -240);
  REQUIRE(e5m2_fnuz.back() == -57344);
  e4m3_fnuz[128] = e5m2_fnuz[128] = not_a_number;
  check_every_code("F8_E4M3FNUZ", e4m3_fnuz);
  check_every_code("F8_E5M2FNUZ", e5m2_fnuz);

  Doubles e8m0{0x1p-127};
  while (e8m0.size() < 255) e8m0.push_back(e8m0.back() * 2);
  e8m0.push_back(not_a_number);
  check_every_code("F8_E8M0", e8m0);
}

TEST_CASE("a byte of F4 holds two values, the low bits first", "[safetensors]") {
  const Doubles values = with_negatives({0, 0.5, 1, 1.5, 2, 3, 4, 6});
  std::string data;
  Doubles expected;
  for (std::size_t i = 0; i < 10000; ++i) {  // Several blocks, of which no two are alike.
    const std::size_t byte = i % 257 % 256;
    data += static_cast<char>(byte);
    expected.insert(expected.end(), {values[byte % 16], values[byte / 16]});
  }
  CHECK((loaded(single("F4", "[100,200]", data)) == expected));
}

TEST_CASE("a safetensors value may round, but not to infinity or an integer", "[safetensors]") {
  CHECK(loaded<sd::half>(vector_of<float>("F32", {2049, 1e-30F})) == Doubles{2048, 0});
  CHECK(loaded<sd::half>(vector_of<double>("F64", {-infinity})) == Doubles{-infinity});
  constexpr auto largest = std::numeric_limits<std::int64_t>::max();
  CHECK(vector_of<std::uint64_t>("U64", {largest}).load<std::int64_t>("w").at({0}) == largest);

  CHECK_REFUSED(loaded<sd::half>(vector_of<std::uint16_t>("BF16", {0x4780})), FileError,
                "element [0] is the BF16 65536, but half holds magnitudes up to 65504");
  CHECK_REFUSED(loaded<std::int32_t>(vector_of<float>("F32", {0.5})), FileError, "the F32 0.5");
  CHECK_REFUSED(loaded<std::int32_t>(single("F8_E4M3", "[]", "\x7f")), FileError, "F8_E4M3 nan");

  std::vector<std::int16_t> values(20000);
  values[17003] = 300;
  CHECK_REFUSED(loaded<std::int8_t>(single("I16", "[200,100]", bytes_of(values))), FileError,
                R"(model.safetensors": tensor "w": element [170,3] is the I16 300, but int8_t)");
}

TEST_CASE("the corners of the safetensors format are accepted", "[safetensors]") {
  const std::string w = entry("w", "U8", "[]", 0, 1);
  const std::string deep = std::string(1000000, '[') + std::string(1000000, ']');
  const std::string rest = R"("shape":[],"data_offsets":[0,1],"dtype":"U8")";
  for (const std::string& header :
       {object({w}) + "       ", "\n{\r\n\t" + w + "}\n", object({R"("__metadata__":null)", w}),
        object({w, R"("__metadata__":{})"}),
        R"({"w":{"a":{"dtype":1,"b":[-1,2.5,null,true,"\"",{}]},)" + rest + R"(,"z":"F32"}})",
        message(R"({"w":{)", rest, R"(,"a":)", deep, "}}"),
        object({entry("z", "F32", "[0]", 0, 0), w, entry("a", "F32", "[2,0]", 1, 1)}),
        // Lengths that start like a pickle and like gzip.
        object({w}).append(0x280 - w.size() - 2, ' '),
        object({w}).append(0x8b1f - w.size() - 2, ' ')}) {
    INFO(header.substr(0, 200));
    const sd::Safetensors file = opened(framed(header, "\7"));
    CHECK(file.shape("w") == sd::Shape{});
    CHECK(loaded(file) == Doubles{7});
    CHECK(file.metadata().empty());
  }
  CHECK(opened(framed("{}")).names().empty());
  CHECK(single("F16", "[3,0]", "").load<float>("w").shape() == sd::Shape{3, 0});
  CHECK(single("F32", "[0]", "").load<float>("w").values().empty());
  CHECK(empty_tensors({"", R"(a\u0000b)", R"(\u00e9)", "dtype"}).names() ==
        Names{"", "a\0b"s, "dtype", "\xc3\xa9"});
}

TEST_CASE("a tensor that cannot be loaded leaves the others readable", "[safetensors]") {
  const sd::Safetensors file = opened(
      framed(object({entry("complex", "C64", "[1]", 0, 8), entry("six", "F6_E2M3", "[4]", 8, 11),
                     entry("new", "Q2", "[1000000000000000]", 11, 12),
                     entry("deep", "U8", "[1,1,1,1,1,1,1,1,2]", 12, 14),
                     entry("vast", "U8", "[18446744073709551615,2,0]", 14, 14),
                     entry("w", "U8", "[1,1,1,1,1,1,1,1]", 14, 15)}),
             std::string(15, '\7')));
  CHECK(loaded(file) == Doubles{7});
  CHECK(file.type("new") == "Q2");
  CHECK(file.shape("six") == sd::Shape{4});
  CHECK_REFUSED(loaded(file, "complex"), FileError, R"(tensor "complex")", "real and imaginary");
  CHECK_REFUSED(loaded(file, "six"), FileError, R"("F6_E2M3" cannot be loaded. Save it as F32)");
  CHECK_REFUSED(loaded(file, "new"), FileError, R"(tensor "new": its type "Q2" is unknown)");
  CHECK_REFUSED(loaded(file, "deep"), FileError, R"(tensor "deep": its rank 9 is over the limit)");
  CHECK_REFUSED(file.shape("deep"), FileError, "rank 9");
  CHECK_REFUSED(loaded(file, "vast"), FileError, R"(tensor "vast")", "too large");
}

TEST_CASE("a missing tensor is refused with the nearest names", "[safetensors]") {
  const sd::Safetensors file =
      empty_tensors({"bert.pooler.dense.bias", "bert.pooler.dense.weight", "conv1.weight",
                     "fc.bias", "fc.weight", "layer1.0.conv1.weight", "layer1.0.conv2.weight"});
  CHECK_REFUSED(file.load<float>("fc.wieght"), FileError, "model.safetensors",
                R"(no tensor "fc.wieght". The nearest of its 7: "fc.weight", )", "names()");
  CHECK_REFUSED(file.shape("pooler.dense.bias"), FileError,
                R"(: "bert.pooler.dense.bias", "bert.pooler.dense.weight", "fc.bias".)");
  CHECK_REFUSED(file.type("module.layer1.0.conv2.weight"), FileError,
                R"(: "layer1.0.conv2.weight", "layer1.0.conv1.weight")");
  CHECK_REFUSED(empty_tensors({}).shape("w"), FileError, R"(no tensor "w", nor any other)");
}

TEST_CASE("a tensor's name is short and printable in a message", "[safetensors]") {
  const std::string name = R"(\u001b[2J\n)" + std::string(100000, 'x');
  const std::string shown = R"("\x1b[2J\x0a)" + std::string(123, 'x') + "\"...";
  CHECK_REFUSED(empty_tensors({name}).shape("w"), FileError, shown);
  CHECK_REFUSED(empty_tensors({name, name}), FileError, shown + " twice");
}

TEST_CASE("a malformed safetensors header is refused", "[safetensors]") {
  const auto w = [](const std::string& fields) { return R"({"w":{)" + fields + "}}"; };
  const std::string shape = R"(a list of whole numbers for the shape of tensor "w", but found )";
  const std::string offsets = R"(two whole numbers for the data_offsets of tensor "w", but found )";
  const std::vector<std::pair<std::string, std::string>> cases{
      {" ", "its JSON ends too soon"},
      {R"({"w":{"dtype")", "its JSON ends too soon"},
      {"{} x", R"(stops being JSON in UTF-8 at its byte 3, the last of "{} x")"},
      {"{\"\xff\":1}", R"(at its byte 2, the last of "{\"\xff")"},
      {"{\"\\\"\n\":1}", "stops being JSON in UTF-8 at its byte 4"},
      {"{}\0x"s, R"(at its byte 2, the last of "{}\x00")"},
      {" []", "expected an object, but found a list"},
      {R"({"w":null})", R"(expected an object for tensor "w", but found null)"},
      {R"({"w":)" + std::string(100000, '['), "but found a list"},
      {R"({"__metadata__":"pt"})", "an object for __metadata__, but found a string"},
      {R"({"__metadata__":{"a":1}})", R"(a string for the metadata "a", but found a number)"},
      {R"({"__metadata__":{"a":{}}})", "but found an object"},
      {R"({"__metadata__":{"a":null}})", "but found null"},
      {R"({"__metadata__":{"a":"","a":""}})", R"(the metadata has "a" twice)"},
      {R"({"__metadata__":null,"__metadata__":{}})", "it has __metadata__ twice"},
      {object({entry("w", "U8", "[0]", 0, 0), entry("x", "U8", "[0]", 0, 0),
               entry(R"(\u0077)", "U8", "[0]", 0, 0)}),
       R"(it has tensor "w" twice)"},
      {w(""), R"(tensor "w" has no dtype)"},
      {w(R"("dtype":"U8")"), "has no shape"},
      {w(R"("dtype":"U8","shape":[])"), "has no data_offsets"},
      {w(R"("shape":[],"shape":[])"), R"(tensor "w" has shape twice)"},
      {w(R"("dtype":true)"), R"(a string for the dtype of tensor "w", but found true)"},
      {w(R"("shape":2)"), shape + "a number"},
      {w(R"("shape":[-1])"), shape + "a negative number"},
      {w(R"("shape":[2.0])"), shape + R"(the number "2.0")"},
      {w(R"("shape":["2"])"), shape + "a string"},
      {w(R"("shape":[[2]])"), shape + "a list"},
      {w(R"("data_offsets":[0])"), offsets + "a shorter list"},
      {w(R"("data_offsets":[0,0,0])"), offsets + "a longer list"},
      {w(R"("data_offsets":[0,18446744073709551616])"), offsets + "the number"}};
  for (const auto& one : cases) {
    CHECK_REFUSED(opened(framed(one.first)), FileError, "model.safetensors", "header is damaged",
                  one.second, "Download or save it again.");
  }
}

TEST_CASE("offsets that disagree with a shape are refused", "[safetensors]") {
  CHECK_REFUSED(opened(framed(object({entry("w", "Q2", "[0]", 4, 0)}))), FileError,
                R"(tensor "w" has the data_offsets [4,0], which run backwards)");
  CHECK_REFUSED(single("F32", "[2,3]", "1234"), FileError,
                "[0,4], which span 4 bytes, but shape [2,3] of F32 takes 24.");
  CHECK_REFUSED(single("F4", "[3]", "1"), FileError, "takes 12 bits");
  CHECK_REFUSED(single("U8", "[1,1,1,1,1,1,1,1,2]", "1"), FileError, ",1,...] of U8 takes 2.");
  // Each of these wraps around to a size of 0.
  CHECK_REFUSED(single("U8", "[4294967296,4294967296]", ""), FileError, "more than a file can");
  CHECK_REFUSED(single("F32", "[4611686018427387904]", ""), FileError, "more than a file can");
}

TEST_CASE("tensors must cover a safetensors file exactly once", "[safetensors]") {
  const auto second_at = [](std::uint64_t begin, std::uint64_t end, std::size_t size) {
    return opened(framed(object({entry("a", "U8", "[4]", 0, 4),
                                 entry("b", "U8", message('[', end - begin, ']'), begin, end)}),
                         std::string(size, '\0')));
  };
  CHECK_REFUSED(second_at(3, 7, 7), FileError, R"("b" at [3,7] overlaps tensor "a" at [0,4])");
  CHECK_REFUSED(second_at(0, 4, 4), FileError, "overlaps");
  CHECK_REFUSED(second_at(2, 2, 4), FileError, "overlaps");
  CHECK_REFUSED(second_at(6, 8, 8), FileError, R"(hole of 2 byte(s) before tensor "b" at [6,8])");
  CHECK_REFUSED(opened(framed(object({entry("w", "U8", "[1]", 1, 2)}), "12")), FileError, "hole");
  CHECK_REFUSED(second_at(4, 8, 9), FileError, "ends with 1 byte(s) that belong to no tensor");
  CHECK_REFUSED(second_at(4, 1000000000000000, 8), FileError,
                "truncated: its tensors take 1000000000000000 bytes, but only 8 follow");
}

TEST_CASE("a safetensors file that is cut anywhere is refused as truncated", "[safetensors]") {
  const std::string whole = two_tensors();
  CHECK_REFUSED(opened(""), FileError, "it is empty");
  for (std::size_t size = 1; size < whole.size(); ++size) {
    CAPTURE(size);
    CHECK_REFUSED(opened(whole.substr(0, size)), FileError, "model.safetensors", "truncated");
  }

  const test::TemporaryFolder folder;
  const sd::Safetensors file(files::write(folder / "w", whole));
  fs::resize_file(folder / "w", whole.size() - 1);
  CHECK_REFUSED(file.load<float>("weight"), FileError, "truncated after it was opened");
  CHECK_REFUSED(file.load<double>("weight"), FileError, "truncated after it was opened");
}

TEST_CASE("an oversized safetensors header is refused unread", "[safetensors]") {
  CHECK_REFUSED(opened(length(100000001) + "{}"), FileError,
                "claims to be 100000001 bytes long, over the limit of 100000000");
  CHECK_REFUSED(opened(length(UINT64_MAX) + "{}"), FileError, "18446744073709551615 bytes long");
  CHECK_REFUSED(opened(length(100000000) + "{}"), FileError, "after 2 of 100000000 bytes");
}

TEST_CASE("a file that is no safetensors file is named for what it is", "[safetensors]") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"},
      {"PK\3\4\0\0\10\10\0\0"s, "If torch.save wrote it"},
      {files::contents(test::data_path("npy/archive.npz")), "Read an .npz with sd::Npz"},
      {"\x80\2\x8a\nl\xfc\x9c\x46\xf9 j\xa8P\x19.", "pickle"},
      {files::contents(test::data_path("npy/float32.npy")), "load_npy"},
      {"\x1f\x8b\10\0\0\0\0\0\0\3"s, "gunzip"},
      {"GGUF\3\0\0\0\1\0"s, "GGUF"},
      {"\x89HDF\r\n\x1a\n\0\0"s, "HDF5"},
      {"{\n  \"metadata\": {\"total_size\": 8},\n  \"weight_map\": {}\n}", "in several files"},
      {"\n<!DOCTYPE html><title>404</title>", "HTML"},
      {"Entry not found", R"(text that starts with "Entry not found")"},
      {std::string(64, '\0'), R"(it starts with "\x00\x00)"}};
  for (const auto& one : cases) {
    CHECK_REFUSED(opened(one.first), FileError, "model.safetensors", one.second);
  }

  const test::TemporaryFolder folder;
  CHECK_REFUSED(sd::Safetensors(folder / "absent"), FileError, "absent", "no such file");
  CHECK_REFUSED(sd::Safetensors(folder.path()), FileError, "it is a folder");
  CHECK_REFUSED(sd::Safetensors(files::Pipe(two_tensors()).path()), FileError, "it is a pipe");
}

TEST_CASE("a tensor past 4 GiB loads without the ones before it", "[safetensors]") {
  constexpr std::uint64_t gap = 5'000'000'000;
  const std::string start = framed(object(
      {entry("gap", "U8", message('[', gap, ']'), 0, gap), entry("w", "U8", "[]", gap, gap + 1)}));
  const test::TemporaryFolder folder;
  const fs::path path = files::write(folder / "sparse", start);
  fs::resize_file(path, start.size() + gap);
  std::ofstream(path, std::ios::app) << '\7';
  CHECK(loaded(sd::Safetensors(path)) == Doubles{7});
}

TEST_CASE("a header of 200,000 tensors opens quickly", "[safetensors]") {
  constexpr std::size_t count = 200000;
  std::vector<std::string> entries;
  for (std::size_t i = 0; i < count; ++i) {
    entries.push_back(entry(message("layers.", i, ".weight"), "U8", "[1]", i, i + 1));
  }
  const std::string bytes = framed(object(entries), std::string(count, '\7'));

  const auto start = std::chrono::steady_clock::now();
  const sd::Safetensors file = opened(bytes);
  CHECK(file.names().size() == count);
  CHECK(loaded(file, "layers.199999.weight") == Doubles{7});
  CHECK_REFUSED(file.shape("layer.123456.weight"), FileError, R"(: "layers.123456.weight")");
  // Room for a sanitizer on a busy machine. Quadratic work would take minutes.
  CHECK(std::chrono::steady_clock::now() - start < std::chrono::seconds(30));
}

TEST_CASE("threads load from one safetensors file at once", "[safetensors]") {
  std::vector<std::int32_t> values(50000);
  std::iota(values.begin(), values.end(), 0);
  const sd::Safetensors file = vector_of("I32", values);
  std::vector<std::future<Doubles>> loads(8);
  for (auto& load : loads) load = std::async(std::launch::async, [&] { return loaded(file); });
  for (auto& load : loads) CHECK((load.get() == Doubles(values.begin(), values.end())));
}

TEST_CASE("a copy of a Safetensors outlives it, and a moved-from one throws", "[safetensors]") {
  sd::Safetensors file = opened(two_tensors());
  const sd::Safetensors copy = file;
  { const sd::Safetensors moved = std::move(file); }
  CHECK(loaded(copy, "bias") == Doubles{5, -1});
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_REFUSED(file.names(), sd::InvalidArgument, "moved from");
}

}  // namespace safetensors_test
