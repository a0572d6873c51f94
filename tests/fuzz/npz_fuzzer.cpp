// The input is an .npz file. What is inside a member is the business of the .npy fuzzer.

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "harness.hpp"
#include "safednn/io/npz.hpp"
#include "tensor_checks.hpp"

namespace fuzz {

void test_input(std::string_view bytes) {
  const auto file = unless_refused([&] { return sd::Npz(MemoryFile(bytes).path()); });
  if (!file) return;
  const std::vector<std::string> names = file->names();
  expect(std::adjacent_find(names.begin(), names.end(), std::greater_equal()) == names.end(),
         "the names are sorted and distinct");
  for (const std::string& name : names) {
    expect(file->contains(name), "a listed name is found");
    const auto shape = unless_refused([&] { return file->shape(name); });
    const auto tensor = unless_refused([&] { return file->load<std::int8_t>(name); });
    expect(!tensor || shape == tensor->shape(), "shape() gives the shape that loads");
    expect(unless_refused([&] { return file->shape(name); }) == shape,
           "a load, even one that fails, leaves the file as it was");
  }
}

}  // namespace fuzz
