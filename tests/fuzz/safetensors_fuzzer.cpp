// The input is a safetensors file. It is also read as a header, a line break and the data, and
// given the right length: otherwise almost any change to a header would stop at that check. And
// it is read as the index of a checkpoint's shards.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "harness.hpp"
#include "safednn/io/safetensors.hpp"
#include "tensor_checks.hpp"

namespace fuzz {
namespace {

template <class T>
void load_as(const sd::Safetensors& file, const std::string& name,
             const sd::HostTensor<double>& wide) {
  const bool is_own_type =
      sd::detail::find_safetensors_type(file.type(name))->data_type == sd::data_type_of<T>;
  const auto tensor = unless_refused([&] { return file.load<T>(name); });
  expect(tensor || !is_own_type, "a tensor loads as its own type");
  if (tensor && (is_own_type || std::is_integral_v<T>)) {
    expect(equal(*tensor, wide), "neither an integer nor a tensor's own type is rounded");
  }
}

template <class... T>
void load_as_each(const sd::Safetensors& file, const std::string& name) {
  const auto shape = unless_refused([&] { return file.shape(name); });
  const auto wide = unless_refused([&] { return file.load<double>(name); });
  const auto* const type = sd::detail::find_safetensors_type(file.type(name));
  expect(wide.has_value() == (shape && type != nullptr && type->decode != nullptr),
         "a tensor loads as double unless its type or its shape is unsupported");
  if (!wide) return;
  expect(wide->shape() == *shape, "shape() gives the shape that loads");
  (load_as<T>(file, name, *wide), ...);
}

void read_all(std::string_view bytes) {
  const auto file = unless_refused([&] { return sd::Safetensors(MemoryFile(bytes).path()); });
  if (!file) return;
  const std::vector<std::string> names = file->names();
  expect(std::adjacent_find(names.begin(), names.end(), std::greater_equal()) == names.end(),
         "the names are sorted and distinct");
  for (const std::string& name : names) {
    expect(file->contains(name), "a listed name is found");
    load_as_each<float, sd::half, sd::bfloat16, std::int8_t, std::uint8_t, std::int32_t,
                 std::int64_t>(*file, name);
  }
  expect(unless_refused([&] { return file->type("w"); }).has_value() == file->contains("w"),
         "only a missing name has no type");

  const auto cut = bytes.substr(0, bytes.size() - 1);
  expect(!unless_refused([&] { return sd::Safetensors(MemoryFile(cut).path()); }),
         "a truncated file is refused");
}

void read_index(std::string_view bytes) {
  const auto index =
      unless_refused([&] { return sd::detail::SafetensorsIndexParser::parse(std::string(bytes)); });
  if (!index) return;
  for (const auto& [tensor, shard] : *index) {
    expect(shard.front() != '/' && ('/' + shard + '/').find("/../") == std::string::npos,
           "a shard is inside the index's folder");
  }
}

std::string framed(std::string_view bytes) {
  const std::string_view header = sd::detail::take_field(bytes, '\n');
  std::string file;
  for (std::size_t rest = header.size(); file.size() < 8; rest /= 256) {
    file += static_cast<char>(rest % 256);
  }
  return file.append(header).append(bytes);
}

}  // namespace

void test_input(std::string_view bytes) {
  read_all(bytes);
  read_all(framed(bytes));
  read_index(bytes);
}

}  // namespace fuzz
