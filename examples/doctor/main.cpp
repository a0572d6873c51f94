// Checks that safednn works on this machine, and writes a report for a bug tracker.

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <optional>
#include <safednn/safednn.hpp>
#include <sstream>
#include <string>
#include <system_error>
#include <vector>

#include "problems.hpp"

namespace sd = safednn;

namespace {

struct Options {
  int seconds = 60;
  int first = 0;
  int device = 0;
  std::string report = "safednn-report.md";
};

Options parse(int argc, char** argv) {
  Options options;
  CLI::App app(
      "Prints the GPU, the libraries that were loaded and any conflict among them. Then checks\n"
      "random layers against the plain kernels and the host, and writes a report.");
  app.footer("Exit status: 0 if all is well, 1 if it found a fault, 2 on bad input.");
  app.add_option("--seconds", options.seconds, "how long to check layers for")
      ->capture_default_str()
      ->check(CLI::Range(0, 86400));
  app.add_option("--first", options.first, "the number of the first problem")
      ->check(CLI::Range(0, 1'000'000'000));
  app.add_option("--device", options.device, "which GPU")->check(CLI::Range(0, 1023));
  app.add_option("--report", options.report, "the file to write")->capture_default_str();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : 2);  // NOLINT(concurrency-mt-unsafe)
  }
  return options;
}

/// Markdown. It is flushed at once, so that after a crash it ends in the problem that was running.
class ReportFile {
 public:
  explicit ReportFile(const std::string& path) : path_(path), file_(path) {
    note("# safednn's doctor\n\n");
  }

  void note(const std::string& text) {
    if (!(file_ << text << std::flush))
      throw sd::FileError("cannot write \"" + path_ +
                          "\": " + std::generic_category().message(errno) +
                          ". Give another file with --report.");
  }

  /// On the terminal too.
  template <class Text>
  void show(const std::string& heading, const Text& text) {
    const std::string body = (std::ostringstream() << text).str();
    std::cout << heading << '\n' << body << '\n' << std::endl;
    note("\n## " + heading + "\n\n```text\n" + body + "\n```\n\n");
  }

 private:
  std::string path_;
  std::ofstream file_;
};

/// How it differs from the host's results. Empty if it does not.
std::string against_the_host(const sd::Context& gpu, const doctor::Problem& problem,
                             const sd::FusedGraph& fused) {
  std::vector<sd::AnyView> inputs;
  std::vector<sd::HostTensor<double>> values;
  for (const sd::Symbol& x : problem.inputs) {
    const auto drawn = sd::init::uniform(inputs.size(), 1).values<double>(x.shape());
    inputs.push_back(gpu.upload_as(x.type(), drawn, x.layout()));
    values.push_back(gpu.download_as<double>(inputs.back()));
  }
  const std::vector<sd::AnyTensor> actual = fused.outputs_for(inputs);
  const std::vector<sd::HostTensor<double>> expected =
      sd::reference::forward(problem.graph, values);
  const double share = problem.type == sd::DataType::bfloat16  ? 0.04
                       : problem.type == sd::DataType::float16 ? 0.005
                                                               : 1e-4;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    double largest = 0;
    for (const double value : expected[i].values()) largest = std::max(largest, std::abs(value));
    const sd::Comparison found =
        sd::compare(gpu.download_as<double>(actual[i]), expected[i], {share * largest, 0});
    if (!found.ok())
      return (std::ostringstream() << "output " << i << " is not the host's: " << found).str();
  }
  return "";
}

struct Findings {
  int problems = 0, faults = 0, avoided = 0;
};

void check(const sd::Context& gpu, const doctor::Problem& problem, ReportFile& report,
           Findings& findings) {
  const sd::FusedGraph fused = problem.graph.build(gpu);
  const std::string plans = fused.explain().to_string();
  std::string fault = fused.verify().error;
  if (fault.empty() && problem.is_small) fault = against_the_host(gpu, problem, fused);
  if (!fault.empty()) {
    ++findings.faults;
    report.show("Wrong: " + problem.name, fault + '\n' + plans);
  } else if (plans.find("gives wrong values") != std::string::npos) {
    ++findings.avoided;
    report.show("A faulty plan was passed over: " + problem.name, plans);
  }
}

Findings sweep(const sd::Context& gpu, const Options& options, ReportFile& report) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(options.seconds);
  std::cout << "Checking random layers for " << options.seconds << " s\n" << std::endl;
  report.note("## Problems\n\n");
  Findings findings;
  for (auto number = static_cast<std::uint64_t>(options.first);
       std::chrono::steady_clock::now() < end; ++number) {
    const doctor::Problem problem(number);
    report.note("- " + std::to_string(number) + ": `" + problem.name + "`\n");
    try {
      check(gpu, problem, report, findings);
      ++findings.problems;
    } catch (const sd::OutOfMemory&) {
      report.note("  - left out, for want of memory\n");
    } catch (const sd::FileError&) {
      throw;
    } catch (const sd::Error& error) {
      ++findings.problems;
      ++findings.faults;
      report.show("Failed: " + problem.name, error.what());
      if (dynamic_cast<const sd::CudaError*>(&error) != nullptr) break;  // The GPU may run no more.
    }
  }
  return findings;
}

/// Whether all is well.
bool examine(const Options& options, ReportFile& report) {
  const sd::Installation installation = sd::Installation::load();
  report.show("Libraries", installation);
  std::optional<sd::Context> gpu;
  try {
    gpu = sd::Context::on_device(options.device);
    const sd::GpuProfile profile = sd::GpuProfile::of_device(options.device);
    report.show("GPU", profile.name() + ", as sm_" + std::to_string(profile.architecture()) +
                           ", with " + std::to_string(profile.multiprocessors()) + " SMs");
    report.note("Its profile:\n\n```json\n" + profile.json() + "\n```\n\n");
  } catch (const sd::FileError&) {
    throw;
  } catch (const sd::Error& error) {
    report.show("GPU", error.what());
    return false;
  }
  const Findings found = sweep(*gpu, options, report);
  report.show("Result", std::to_string(found.problems) + " problems, of which " +
                            std::to_string(found.faults) + " failed. In " +
                            std::to_string(found.avoided) + ", a faulty plan was passed over.");
  return found.faults == 0 && installation.conflicts.empty();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Options options = parse(argc, argv);
    ReportFile report(options.report);
    const bool is_well = examine(options, report);
    std::cout << "The report is in " << options.report << ".\n";
    return is_well ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << "doctor: " << error.what() << '\n';
    return 2;
  }
}
