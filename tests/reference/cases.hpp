#pragma once

// The cases that tests/data/reference/generate.py computed with PyTorch, and checks on them.

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include "safednn/io/npy.hpp"
#include "safednn/reference/compare.hpp"
#include "safednn/specs/window.hpp"
#include "support/catch.hpp"

namespace reference_cases {

namespace sd = safednn;
using Values = sd::HostTensor<double>;

inline sd::Integers read_integers(std::istream& in) {
  return std::vector<std::int64_t>(std::istream_iterator<std::int64_t>(in), {});
}

/// One problem: its settings, and its operands and results by name ("x", "y", "dy", "dx").
struct Case {
  std::string name;
  std::map<std::string, std::string> settings;
  std::map<std::string, Values> tensors;

  [[nodiscard]] bool has(const std::string& setting) const { return settings.count(setting) > 0; }

  [[nodiscard]] sd::Integers integers(const std::string& setting) const {
    std::istringstream in(settings.at(setting));
    return read_integers(in);
  }

  const Values& operator[](const std::string& tensor) const { return tensors.at(tensor); }
};

/// Every case of `suite`.
inline std::vector<Case> load_cases(const std::string& suite) {
  const Values packed = sd::load_npy<double>(test::data_path("reference") / (suite + ".npy"));
  gsl::span<const double> unread = packed.values();
  std::ifstream manifest(test::data_path("reference") / (suite + ".txt"));
  std::vector<Case> cases;
  for (std::string key, rest; manifest >> key >> std::ws && std::getline(manifest, rest);) {
    if (key == "case") {
      cases.push_back({rest, {}, {}});
    } else if (key == "tensor") {
      std::istringstream in(rest);
      in >> key;
      const sd::Shape shape(read_integers(in));
      const auto values = unread.first(static_cast<std::size_t>(shape.element_count()));
      cases.back().tensors.emplace(key, Values(shape, {values.begin(), values.end()}));
      unread = unread.subspan(values.size());
    } else {
      cases.back().settings.emplace(key, rest);
    }
  }
  REQUIRE(unread.empty());
  REQUIRE_FALSE(cases.empty());
  return cases;
}

/// `builder` with the input, stride, dilation and padding of `problem`.
template <class Builder>
Builder with_window_settings(Builder builder, const Case& problem) {
  if (problem.has("stride")) builder = builder.stride(problem.integers("stride"));
  if (problem.has("dilation")) builder = builder.dilation(problem.integers("dilation"));
  if (problem.has("padding")) {
    const char* const after = problem.has("padding_after") ? "padding_after" : "padding";
    builder = builder.padding(problem.integers("padding"), problem.integers(after));
  }
  if (problem.has("same")) {
    const bool upper = problem.settings.at("same") == "upper";
    builder = builder.padding(upper ? sd::Padding::same_upper : sd::Padding::same_lower);
  }
  return builder.input(problem["x"].shape());
}

/// The gradient of `sum(forward(operand) * dy)`, by central differences.
inline Values numeric_gradient(const std::function<Values(const Values&)>& forward, Values operand,
                               const Values& dy) {
  constexpr double step = 1.0 / 65536;  // Well under the distance between any two stored values.
  const auto loss = [&] {
    const std::vector<double> y = forward(operand).values();
    return std::inner_product(y.begin(), y.end(), dy.values().begin(), 0.0);
  };
  std::vector<double> gradient;
  for (double& value : operand.values()) {
    const double centre = value;
    value = centre + step;
    const double above = loss();
    value = centre - step;
    gradient.push_back((above - loss()) / (2 * step));
    value = centre;
  }
  return {operand.shape(), gradient};
}

/// Checks that two tensors agree to the precision of the files, which hold float.
inline void check_close(const char* name, const Values& actual, const Values& expected) {
  const sd::Comparison comparison = sd::compare(actual, expected, 1e-7);
  INFO(name << ": " << comparison);
  CHECK(comparison.ok());
}

}  // namespace reference_cases
