#pragma once

#include <cstddef>
#include <string>

namespace safednn::detail {

/// Half a surrogate pair, which a name on Windows may have, becomes U+FFFD.
template <class Text>
[[nodiscard]] std::string utf8_from_utf16(const Text& text) {
  const auto is_surrogate = [&](std::size_t i, char32_t first) {
    return i < text.size() && (static_cast<char32_t>(text[i]) & 0xfc00U) == first;
  };
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto code = static_cast<char32_t>(text[i]);
    if (is_surrogate(i, 0xd800) && is_surrogate(i + 1, 0xdc00)) {
      code = 0x10000 + ((code & 0x3ffU) << 10U | (static_cast<char32_t>(text[++i]) & 0x3ffU));
    } else if (is_surrogate(i, 0xd800) || is_surrogate(i, 0xdc00)) {
      code = 0xfffd;
    }
    unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;  // Bytes.
    result += static_cast<char>((more == 0 ? 0 : 0xff80U >> more) | code >> 6 * more);
    while (more-- > 0) result += static_cast<char>(0x80U | (code >> 6 * more & 0x3fU));
  }
  return result;
}

}  // namespace safednn::detail
