#pragma once

// What the benchmarks hand to compare.py: a line of JSON for each ratio.

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#include "harness.hpp"

namespace bench {

/// A JSON object of numbers, booleans, one-line strings, objects, and lists of objects or integers.
class Json {
 public:
  template <class Value>
  [[nodiscard]] Json with(const char* key, const Value& value) const {
    std::ostringstream out;
    out << members_ << (members_.empty() ? "" : ", ") << std::quoted(key) << ": ";
    if constexpr (std::is_arithmetic_v<Value>) {
      out << std::boolalpha << value;
    } else if constexpr (std::is_same_v<Value, Json>) {
      out << value.text();
    } else if constexpr (std::is_same_v<Value, std::vector<Json>>) {
      out << '[';
      for (std::size_t i = 0; i < value.size(); ++i) out << (i > 0 ? ", " : "") << value[i].text();
      out << ']';
    } else if constexpr (std::is_same_v<Value, std::vector<std::int64_t>>) {
      out << '[' << sd::detail::join(value, ", ") << ']';
    } else {
      out << std::quoted(value);
    }
    Json result;
    result.members_ = out.str();
    return result;
  }

  [[nodiscard]] std::string text() const { return '{' + members_ + '}'; }

 private:
  std::string members_;
};

/// safednn's side of a comparison. Add "torch", the name of a function in compare.py's `PROBLEMS`,
/// and its "arguments". With "flop", the table shows TFLOP/s; with "bytes" and the "unit" (half or
/// tf32), the floor too; with "peak_bytes", each side's memory.
inline Json timed_case(const std::string& name, const Timing& timing) {
  return Json()
      .with("name", name)
      .with("microseconds", timing.microseconds)
      .with("calls", timing.calls);
}

/// A comparison of which both sides were timed here.
inline Json peer_case(const std::string& name, double microseconds, const std::string& peer,
                      double peer_microseconds) {
  return Json()
      .with("name", name)
      .with("microseconds", microseconds)
      .with("peer", peer)
      .with("peer_microseconds", peer_microseconds);
}

/// Figures are dropped unless it is open.
inline std::ofstream& figure_file() {
  static std::ofstream file;
  return file;
}

/// The ratio is the geometric mean over `cases` of the peer's time over safednn's. The least
/// of them is a ratio too, if it has a name.
inline void report_ratio(const std::string& name, const std::vector<Json>& cases,
                         const std::string& worst = "") {
  const Json figure = Json()
                          .with("ratio", name)
                          .with("worst", worst)
                          .with("cudnn", cudnnGetVersion())
                          .with("cases", cases);
  figure_file() << figure.text() << '\n' << std::flush;
}

}  // namespace bench
