#pragma once

// The command line of convolve.

#include <CLI/CLI.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct Options {
  std::vector<std::string> files;  ///< None, or the input and the filter.
  std::optional<std::string> output;
  std::optional<std::string> expect;
  double tolerance = 1e-3;
  std::int64_t padding = 0;
  std::int64_t stride = 1;
  bool flip = false;
  bool half = false;
  bool tune = false;
};

/// Has `app` fill `options`. Whether a number is in range is left to the library.
inline void declare(CLI::App& app, Options& options) {
  app.description(
      "Convolves the input x (N,C,spatial...) with the filter w (K,C,spatial...), in one to three\n"
      "dimensions. With no files, it makes up a problem and checks the result against the "
      "reference.\n"
      "With no GPU, it shows the plan for an H100 and computes on the host.");
  app.footer("Exit status: 0 on success, 1 on a mismatch, 2 on bad input, 3 on any other failure.");
  const auto is_a_file = [](const std::string& text) {
    return text.rfind("--", 0) == 0 ? "needs a file" : "";
  };

  app.add_option("files", options.files, "x.npy w.npy");
  app.callback([&options] {
    if (const std::size_t count = options.files.size(); count != 0 && count != 2)
      throw CLI::ValidationError("give x.npy and w.npy, but got " + std::to_string(count) +
                                 " file(s)");
  });
  app.add_option("-o", options.output, "save the result, even if it does not match")
      ->check(is_a_file);
  app.add_option("--expect", options.expect, "compare the result with this file")->check(is_a_file);
  app.add_option("--tolerance", options.tolerance, "an element matches within T + T * |expected|")
      ->capture_default_str();
  app.add_option("--pad", options.padding, "add so many zeros at both ends of each spatial axis");
  app.add_option("--stride", options.stride, "move the filter so many elements at a time");
  app.add_flag("--flip", options.flip, "flip the filter: true convolution, not cross-correlation");
  app.add_flag("--half", options.half,
               "round x and w to half, and compute in half, channels last.\n"
               "Make the expected file from inputs rounded to half, or raise\n"
               "the tolerance to cover their rounding");
  app.add_flag("--tune", options.tune, "time the candidate engines, and take the fastest");
}
