#pragma once

#include <cstdint>
#include <initializer_list>
#include <ostream>
#include <sstream>
#include <string>
#include <type_traits>
#include <utility>

#include "safednn/core/config.hpp"
#include "safednn/core/utf8.hpp"

namespace safednn::detail {

/// Whether `T` is a `std::filesystem::path` of Windows. That would print itself in the user's code
/// page, and throw for a letter that the page lacks.
template <class T, class = void>
inline constexpr bool is_wide_path = false;
template <class T>
inline constexpr bool is_wide_path<T, std::void_t<decltype(std::declval<T>().native())>> =
    std::is_same_v<typename T::string_type, std::wstring>;

/// A borrowed printable value. Erasing its type keeps each message site down to a few stores,
/// which matters in a header-only library that has hundreds of them.
class Printable {
 public:
  template <class T, std::enable_if_t<!std::is_array_v<T>, int> = 0>
  Printable(const T& value) noexcept : value_(&value), print_(&print_value<T>) {}
  Printable(const char* text) noexcept : value_(text), print_(&print_text) {}

  void print(std::ostream& out) const { print_(out, value_); }

 private:
  template <class T>
  static void print_value(std::ostream& out, const void* value) {
    if constexpr (is_wide_path<T>) {
      out << '"' << utf8_from_utf16(static_cast<const T*>(value)->native()) << '"';
    } else {
      out << *static_cast<const T*>(value);
    }
  }
  static void print_text(std::ostream& out, const void* text) {
    out << static_cast<const char*>(text);
  }

  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

[[SAFEDNN_COLD]] inline std::string concatenate(std::initializer_list<Printable> pieces) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);  // Or a lack of memory would cut a cache key short.
  // Kernel sources are built here too: no "1.024" for 1024. Imbuing is slow, and rarely needed.
  if (out.getloc() != std::locale::classic()) out.imbue(std::locale::classic());
  for (const Printable& piece : pieces) piece.print(out);
  return out.str();
}

/// Everything in `pieces`, streamed into one string.
template <class... Pieces>
[[nodiscard]] std::string message(const Pieces&... pieces) {
  return concatenate({Printable(pieces)...});
}

/// The elements of `range` with `separator` between them.
template <class Range>
[[nodiscard]] std::string join(const Range& range, const char* separator) {
  std::string text;
  const char* before = "";
  for (const auto& element : range) {
    text += std::exchange(before, separator);
    if constexpr (std::is_same_v<decltype(element), const std::int64_t&>) {
      text += std::to_string(element);  // Every build prints its shapes.
    } else {
      text += message(element);
    }
  }
  return text;
}

}  // namespace safednn::detail
