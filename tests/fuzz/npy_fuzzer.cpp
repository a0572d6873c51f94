// The input is a .npy file.

#include <optional>

#include "harness.hpp"
#include "safednn/io/npy.hpp"
#include "tensor_checks.hpp"

namespace fuzz {
namespace {

template <class T>
void load_as(const MemoryFile& file, const std::optional<sd::NpyInfo>& info) {
  const auto tensor = unless_refused([&] { return sd::load_npy<T>(file.path()); });
  if (!tensor) {
    expect(!info || sd::detail::facts_of(info->type).data_type != sd::data_type_of<T>,
           "a file that passes inspection loads as its own type");
    return;
  }
  expect(info && info->shape == tensor->shape(), "inspection gives the shape that loads");
  if constexpr (std::is_integral_v<T>) {
    expect(equal(*tensor, sd::load_npy<double>(file.path())), "an integer is never rounded");
  }
  const MemoryFile copy;
  sd::save_npy(copy.path(), *tensor);
  expect(equal(*tensor, sd::load_npy<T>(copy.path())), "what loads comes back from a save");
}

template <class... T>
void load_as_each(const MemoryFile& file) {
  const auto info = unless_refused([&] { return sd::inspect_npy(file.path()); });
  if (info) return (load_as<T>(file, info), ...);
  load_as<float>(file, info);
}

}  // namespace

void test_input(std::string_view bytes) {
  load_as_each<float, double, sd::half, sd::bfloat16, std::int8_t, std::uint8_t, std::int32_t,
               std::int64_t>(MemoryFile(bytes));
}

}  // namespace fuzz
