// Every kind of file, under a name that no code page of Windows has.

#include <gsl/util>
#include <safednn/detail/io/cache_access.hpp>
#include <safednn/detail/onnx/external_data.hpp>
#include <safednn/detail/platform/output_file.hpp>
#include <safednn/io/npy.hpp>
#include <safednn/io/npz.hpp>
#include <safednn/io/safetensors.hpp>

#include "io/files.hpp"

namespace unicode_paths_test {

namespace fs = std::filesystem;
namespace sd = safednn;
using sd::FileError;

// Letters of two, three and four bytes in UTF-8.
constexpr const char16_t* name = u"\u00e9\u6a21\U0001f600";
const std::string in_utf8 = "\xc3\xa9\xe6\xa8\xa1\xf0\x9f\x98\x80";

TEST_CASE("UTF-16 becomes UTF-8", "[core]") {
  using sd::detail::utf8_from_utf16;
  CHECK(utf8_from_utf16(u"a" + std::u16string(name)) == 'a' + in_utf8);
  CHECK(utf8_from_utf16(std::u16string{0xdc00, u'a', 0xd800}) == "\xef\xbf\xbd\x61\xef\xbf\xbd");
}

TEST_CASE("arrays are saved and loaded under any name, which messages give in UTF-8", "[io]") {
  const test::TemporaryFolder folder;
  CHECK_REFUSED(sd::load_npy<float>(folder / name), FileError, in_utf8 + '"', "no such file");
  sd::save_npy(folder / name, sd::HostTensor<float>({1}, {7}));
  CHECK(fs::directory_iterator(folder.path())->path().filename() == name);
  CHECK(sd::load_npy<float>(folder / name).at({0}) == 7);

  files::write(folder / name, files::contents(test::data_path("npz/compressed.npz")));
  CHECK_FALSE(sd::Npz(folder / name).names().empty());
}

TEST_CASE("a file names another in UTF-8", "[io]") {
  const test::TemporaryFolder folder;
  fs::create_directory(folder / name);
  const std::string header = R"({"w":{"dtype":"I8","shape":[],"data_offsets":[0,1]}})";
  const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
  files::write(folder / name / name, length + header + '\7');

  const std::string index = R"({"weight_map":{"w":")" + in_utf8 + "\"}}";
  const sd::Safetensors model(files::write(folder / name / "index.json", index));
  CHECK(model.load<float>("w").at({}) == 7);

  sd::detail::onnx::ExternalData weights(files::write(folder / name / "model.onnx", ""));
  CHECK(*static_cast<const char*>(weights.read(in_utf8, 8 + header.size(), 1).get()) == 7);
}

TEST_CASE("the environment can give a plan cache any name", "[io]") {
  const test::TemporaryFolder folder;
  const auto restore = gsl::finally([] { test::set_environment("SAFEDNN_PLAN_CACHE", ""); });
  test::set_environment("SAFEDNN_PLAN_CACHE", folder / name / name);
  sd::detail::CacheAccess::put(sd::PlanCache::from_environment(), "key", "code", false);
  CHECK_THAT(files::contents(folder / name / name), EndsWith("key\tcode\n"));
}

TEST_CASE("a path may be longer than 260 letters", "[io]") {
  const test::TemporaryFolder folder;
  const fs::path inner = folder / std::string(150, 'a') / std::string(150, 'b');
  sd::detail::CacheAccess::put(sd::PlanCache(inner / "plans"), "key", "code", false);
  CHECK(sd::detail::CacheAccess::find(sd::PlanCache(inner / "plans"), "key") == "code");
  sd::detail::replace_file(inner / "text", "saved");
  CHECK(sd::detail::read_text_file(inner / "text", 9) == "saved");
}

}  // namespace unicode_paths_test
