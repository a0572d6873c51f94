#pragma once

// The command line of convolve.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

inline constexpr const char* help = R"(Usage: convolve [x.npy w.npy] [OPTION...]

Convolves the input x (N,C,spatial...) with the filter w (K,C,spatial...), in one to three
dimensions. With no files, it makes up a problem and checks the result against the reference.
With no GPU, it shows the plan for an H100 and computes on the host.

  -o y.npy          save the result, even if it does not match
  --expect ref.npy  compare the result with this file
  --tolerance T     an element matches within T + T * |expected| (default 1e-3)
  --pad N           add N zeros at both ends of each spatial axis (default 0)
  --stride N        move the filter N elements at a time (default 1)
  --flip            flip the filter: true convolution, not cross-correlation
  --half            round x and w to half, and compute in half, channels last. ref.npy and the
                    tolerance stay as given: make ref.npy from inputs rounded to half, or raise
                    the tolerance to cover their rounding
  --tune            time the candidate engines, and take the fastest
  -h, --help        print this text

Exit status: 0 on success, 1 on a mismatch, 2 on bad input, 3 on any other failure.
)";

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
  bool help = false;
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// All of `text` as a number. Errors say that `option` takes `kind`.
template <class Number>
Number parse_number(const std::string& option, const std::string& text, const char* kind) {
  std::istringstream in(text);
  Number number{};
  if (in >> number && in.eof()) return number;
  throw UsageError(option + " takes " + kind + ", but got '" + text + "'.");
}

/// Throws `UsageError`. Whether a number is in range is left to the library.
inline Options parse_options(const std::vector<std::string>& arguments) {
  Options options;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const auto value = [&] {
      if (++i < arguments.size() && arguments[i].rfind("--", 0) != 0) return arguments[i];
      throw UsageError(argument + " needs a value.");
    };
    if (argument == "-o") {
      options.output = value();
    } else if (argument == "--expect") {
      options.expect = value();
    } else if (argument == "--tolerance") {
      options.tolerance = parse_number<double>(argument, value(), "a number");
    } else if (argument == "--pad") {
      options.padding = parse_number<std::int64_t>(argument, value(), "a whole number");
    } else if (argument == "--stride") {
      options.stride = parse_number<std::int64_t>(argument, value(), "a whole number");
    } else if (argument == "--flip") {
      options.flip = true;
    } else if (argument == "--half") {
      options.half = true;
    } else if (argument == "--tune") {
      options.tune = true;
    } else if (argument == "-h" || argument == "--help") {
      options.help = true;
      return options;
    } else if (argument.rfind('-', 0) == 0) {
      throw UsageError("there is no option " + argument + '.');
    } else {
      options.files.push_back(argument);
    }
  }
  if (!options.files.empty() && options.files.size() != 2) {
    throw UsageError("got " + std::to_string(options.files.size()) +
                     " file(s). Give two, the input and the filter, or none.");
  }
  return options;
}
