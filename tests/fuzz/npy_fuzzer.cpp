// The input is a .npy file.

#include <algorithm>
#include <cmath>
#include <optional>

#include "harness.hpp"
#include "safednn/io/npy.hpp"

namespace fuzz {
namespace {

namespace sd = safednn;

template <class Read>
auto unless_refused(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const sd::FileError& error) {
    const std::string_view text = error.what();
    expect(std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; }),
           "a message is safe to print");
    return std::nullopt;
  }
}

template <class T, class U>
bool equal(const sd::HostTensor<T>& a, const sd::HostTensor<U>& b) {
  const auto same = [](T t, U u) {
    const auto x = sd::element_cast<double>(t);
    const auto y = sd::element_cast<double>(u);
    return x == y || (std::isnan(x) && std::isnan(y));
  };
  return a.shape() == b.shape() &&
         std::equal(a.values().begin(), a.values().end(), b.values().begin(), same);
}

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
