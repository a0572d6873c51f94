#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/config.hpp"
#include "safednn/core/error.hpp"
#include "safednn/detail/io/file_signatures.hpp"

namespace safednn::detail {

/// Visits each pair of neighbouring bytes as a number under 65536, with a zero at both ends.
template <class Visit>
void for_each_byte_pair(std::string_view name, const Visit& visit) {
  std::size_t before = 0;
  for (const char c : name) {
    const std::size_t byte = static_cast<unsigned char>(c);
    visit(std::exchange(before, byte) * 256 + byte);
  }
  visit(before * 256);
}

/// Up to `count` of `names`, the most like `wanted` first. Likeness is the share of neighbouring
/// pairs of bytes in common. Unlike an edit distance, it takes linear time and forgives a prefix.
[[SAFEDNN_COLD]] inline std::vector<std::string_view> nearest_names(
    std::string_view wanted, const std::vector<std::string_view>& names, std::size_t count) {
  std::vector<std::ptrdiff_t> unmatched(std::size_t{1} << 16U);
  for_each_byte_pair(wanted, [&](std::size_t pair) { ++unmatched[pair]; });

  std::vector<std::pair<double, std::string_view>> ranked;
  ranked.reserve(names.size());
  for (const std::string_view name : names) {
    double shared = 0;
    for_each_byte_pair(name, [&](std::size_t pair) { shared += unmatched[pair]-- > 0 ? 1 : 0; });
    for_each_byte_pair(name, [&](std::size_t pair) { ++unmatched[pair]; });
    ranked.emplace_back(-shared / static_cast<double>(wanted.size() + name.size() + 2), name);
  }

  std::vector<std::string_view> nearest(std::min(count, names.size()));
  const auto last = ranked.begin() + static_cast<std::ptrdiff_t>(nearest.size());
  std::partial_sort(ranked.begin(), last, ranked.end());
  std::transform(ranked.begin(), last, nearest.begin(), [](const auto& one) { return one.second; });
  return nearest;
}

/// That a file with these `names` has no such `kind` of thing as `wanted`, and the fix.
[[SAFEDNN_COLD]] inline std::string explain_missing(const char* kind, std::string_view wanted,
                                                    const std::vector<std::string_view>& names) {
  const std::string cause = message("it has no ", kind, ' ', quoted_name(wanted));
  if (names.empty()) return cause + ", nor any other. Check that it is the right file.";
  std::vector<std::string> nearest;
  for (const auto one : nearest_names(wanted, names, 3)) nearest.push_back(quoted_name(one));
  return message(cause, ". The nearest of its ", names.size(), ": ", join(nearest, ", "),
                 ". Use one that names() lists.");
}

}  // namespace safednn::detail
