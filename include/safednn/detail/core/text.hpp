#pragma once

// Reading back what `message` wrote.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace safednn::detail {

inline bool starts_with(std::string_view text, std::string_view start) noexcept {
  return text.substr(0, start.size()) == start;
}

/// Takes `start` off the front of `text`, if it is there.
inline bool take_prefix(std::string_view& text, std::string_view start) noexcept {
  const bool found = starts_with(text, start);
  if (found) text.remove_prefix(start.size());
  return found;
}

/// Takes what comes before the first `separator`, or else everything, and drops the separator.
inline std::string_view take_field(std::string_view& text, char separator) noexcept {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

/// Nothing unless all of `text` is one integer.
inline std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10) noexcept {
  std::int64_t value = 0;
  const char* const end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

}  // namespace safednn::detail
