#pragma once

#include <array>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace safednn::detail {

/// Two lower-case digits for each byte.
inline std::string hexadecimal(const void* bytes, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    const unsigned byte = static_cast<const unsigned char*>(bytes)[i];
    text += "0123456789abcdef"[byte / 16];
    text += "0123456789abcdef"[byte % 16];
  }
  return text;
}

/// 64-bit FNV-1a. Unlike `std::hash`, it is the same in every process, so files may hold it.
class Hash {
 public:
  Hash& add(const void* bytes, std::size_t count) noexcept {
    const auto* const first = static_cast<const unsigned char*>(bytes);
    std::uint64_t value = value_;
    for (std::size_t i = 0; i < count; ++i) value = (value ^ first[i]) * 0x100000001b3;
    value_ = value;
    return *this;
  }
  Hash& add(std::string_view text) noexcept { return add(text.data(), text.size()); }

  [[nodiscard]] std::uint64_t value() const noexcept { return value_; }

  /// The value in 16 digits.
  [[nodiscard]] std::string text() const {
    std::array<char, 17> digits{};
    static_cast<void>(std::snprintf(digits.data(), digits.size(), "%016" PRIx64, value_));
    return digits.data();
  }

 private:
  std::uint64_t value_ = 0xcbf29ce484222325;
};

}  // namespace safednn::detail
