#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "io/files.hpp"
#include "safednn/io/safetensors.hpp"
#include "support/catch.hpp"

namespace safetensors_shards_test {

namespace fs = std::filesystem;
namespace sd = safednn;
using sd::FileError;
using sd::detail::message;

/// A file of one-byte scalars, whose metadata has its name.
static void write_shard(const fs::path& path, const std::map<std::string, char>& tensors) {
  std::string header = message(R"({"__metadata__":{"shard":)", path.filename(), '}'), data;
  for (const auto& [name, value] : tensors) {
    header += message(",\"", name, R"(":{"dtype":"I8","shape":[],"data_offsets":[)", data.size(),
                      ',', data.size() + 1, "]}");
    data += value;
  }
  header += '}';
  const std::uint64_t length = header.size();
  files::write(path, std::string(reinterpret_cast<const char*>(&length), 8) + header + data);
}

struct Checkpoint {
  Checkpoint() {
    write_shard(folder / "one", {{"a", 1}, {"c", 3}, {"tied", 4}});
    write_shard(folder / "two", {{"b", 2}, {"tied", 5}});
  }

  [[nodiscard]] sd::Safetensors open(const std::string& index) const {
    return sd::Safetensors(files::write(folder / "model.safetensors.index.json", index));
  }
  [[nodiscard]] sd::Safetensors open_map(const std::string& pairs) const {
    return open(R"({"weight_map":{)" + pairs + "}}");
  }

  test::TemporaryFolder folder;
};

TEST_CASE("an index opens its shards as one file", "[io]") {
  const Checkpoint checkpoint;
  const std::string start = GENERATE("", "\xEF\xBB\xBF");
  const sd::Safetensors model = checkpoint.open(
      start + "{\r\n\t" + R"("metadata": {"total_size": 5, "weight_map": {"x": "none"}, "l": [{}]},
      "weight_map": {"b": "two", "a": "one", "tied": "./two"}, "after": [null, 1.5]})" +
      "\r\n");
  CHECK(model.names() == std::vector<std::string>{"a", "b", "c", "tied"});
  for (const auto& [name, value] : {std::pair{"a", 1}, {"b", 2}, {"c", 3}, {"tied", 5}})
    CHECK(model.load<std::int32_t>(name).values()[0] == value);
  CHECK(model.metadata().at("shard") == "one");
  CHECK_REFUSED(model.shape("tide"), FileError, "index.json", R"(of its 4: "tied")");
}

TEST_CASE("a shard may be a link to another folder", "[io]") {
  const Checkpoint checkpoint, blobs;
  test::require_symlink(blobs.folder / "two", checkpoint.folder / "link");
  CHECK(checkpoint.open_map(R"("b":"link")").load<float>("b").values()[0] == 2);
}

TEST_CASE("an index names no file outside its folder", "[io]") {
  const Checkpoint checkpoint, other;
  const fs::path outside = other.folder / "one";
  const std::string around = "../" + outside.parent_path().filename().string() + "/one";
  for (const std::string& shard :
       {outside.generic_string(), around, "x/../" + around, std::string(),
        std::string(R"(one\u0000)"), std::string(2000, 'x')}) {
    CHECK_REFUSED(checkpoint.open_map(R"("a":")" + shard + '"'), FileError,
                  "no file inside its folder");
  }
}

TEST_CASE("on Windows, an index names no drive, stream or device", "[io]") {
  if (!test::on_windows) SKIP("they are ordinary names here");
  const Checkpoint checkpoint;
  for (const std::string shard :
       {R"(..\\one)", R"(\\\\server\\one)", "C:one", "one:stream", "NUL", ".. /one"}) {
    CHECK_REFUSED(checkpoint.open_map(R"("a":")" + shard + '"'), FileError,
                  "no file inside its folder");
  }
}

TEST_CASE("an index that is a device is refused", "[io]") {
  const test::TemporaryFolder folder;
  test::require_symlink(test::null_device, folder / "device.json");
  CHECK_REFUSED(sd::Safetensors(folder / "device.json"), FileError, "a pipe or a device");
}

TEST_CASE("an index that does not fit its shards is refused on opening", "[io]") {
  const Checkpoint checkpoint;
  const std::vector<std::pair<std::string, std::string>> maps{
      {R"("a":"three")", "three\": there is no such file"},
      {R"("a":"two")", R"(puts tensor "a" in "two", which lacks it)"},
      {R"("a":"one","b":"two")", R"("tied" is in two shards)"},
      {R"("a":"one","a":"two")", R"(two files for tensor "a")"},
      {R"("a":1)", R"(does not at "a")"},
      {R"("a":{"b":"one"})", R"(does not at "a")"},
      {R"("a":"one",)", "stops being JSON"},
      {"", "no weight_map"}};
  for (const auto& map : maps)
    CHECK_REFUSED(checkpoint.open_map(map.first), FileError, "index.json", map.second);
  CHECK_REFUSED(checkpoint.open("version https://git-lfs.github.com"), FileError, "git lfs pull");
  CHECK_REFUSED(checkpoint.open(std::string(R"({"weight_map":{"a":"one"}})") + '\0'), FileError,
                "at its byte 26");
  CHECK_REFUSED(checkpoint.open(R"({"hidden_size":64})"), FileError, "no weight_map");
  CHECK_REFUSED(checkpoint.open(R"({"weight_map":["one"]})"), FileError, "a file's name");
  CHECK_REFUSED(checkpoint.open(std::string("{}\0x", 4)), FileError, "UTF-8 at its byte 2.");
  CHECK_REFUSED(checkpoint.open(std::string(1'000'000, '[')), FileError, "stops being JSON");
}

}  // namespace safetensors_shards_test
