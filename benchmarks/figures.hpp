#pragma once

// What the benchmarks hand to compare.py: a line of JSON for each ratio.

#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "harness.hpp"

namespace bench {

using Json = nlohmann::json;

/// safednn's side of a comparison. Add a "problem" for torch_problems.py, with the "operands" and
/// the "results" of `Operands`. With "flop", the table shows TFLOP/s; with "bytes" and the "unit"
/// (half or tf32), the floor too; with "peak_bytes", each side's memory.
inline Json timed_case(const std::string& name, const Timing& timing) {
  return {{"name", name}, {"microseconds", timing.microseconds}, {"calls", timing.calls}};
}

/// A comparison of which both sides were timed here.
inline Json peer_case(const std::string& name, double microseconds, const std::string& peer,
                      double peer_microseconds) {
  return {{"name", name},
          {"microseconds", microseconds},
          {"peer", peer},
          {"peer_microseconds", peer_microseconds}};
}

/// Figures are dropped unless it is open.
inline std::ofstream& figure_file() {
  static std::ofstream file;
  return file;
}

/// The ratio is the geometric mean over `cases` of the peer's time over safednn's. The least
/// of them is a ratio too, if it has a name. That leaves out those whose "in_worst" is false.
inline void report_ratio(const std::string& name, const std::vector<Json>& cases,
                         const std::string& worst = "") {
  const Json figure{
      {"ratio", name}, {"worst", worst}, {"cudnn", cudnnGetVersion()}, {"cases", cases}};
  figure_file() << figure << '\n' << std::flush;
}

}  // namespace bench
