#pragma once

// What the fuzzers of tensor files share.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "harness.hpp"
#include "safednn/core/host_tensor.hpp"

namespace fuzz {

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

}  // namespace fuzz
