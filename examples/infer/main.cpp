// Runs a network from its ONNX file, on inputs in .npy files.

#include <unistd.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "tensors.hpp"

namespace sd = safednn;

namespace {

using Clock = std::chrono::steady_clock;

struct Options {
  std::string model;
  std::vector<std::string> inputs, in_float;
  std::optional<std::string> output, cache;
  bool half = false, bfloat16 = false, reference = false, tune = false, time = false;
};

Options parse(int argc, char** argv) {
  Options options;
  CLI::App app("Runs an ONNX model. With no inputs, it lists what the model takes and gives.");
  app.footer("Exit status: 0 on success, 2 on bad input, 3 on any other failure.");
  app.add_option("model", options.model, "an ONNX file, of opset 11 or later")->required();
  app.add_option("inputs", options.inputs, "NAME=FILE.npy for each input");
  app.add_option("--output", options.output, "a folder, which gets NAME.npy for each output");
  CLI::Option* const half = app.add_flag("--half", options.half, "compute a float model in half");
  app.add_flag("--bfloat16", options.bfloat16, "or in bfloat16")->excludes(half);
  app.add_option("--in-float", options.in_float,
                 "a node or an operator that stays in float; repeat the option for each")
      ->allow_extra_args(false);
  CLI::Option* const host =
      app.add_flag("--reference", options.reference, "compute on the host, slowly");
  app.add_flag("--tune", options.tune, "time the kernels, and take the fastest")->excludes(host);
  app.add_option("--cache", options.cache, "a file that keeps plans and kernels for the next run")
      ->excludes(host);
  app.add_flag("--time", options.time, "print the times, and the slowest pieces")->excludes(host);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : 2);  // NOLINT(concurrency-mt-unsafe)
  }
  return options;
}

std::string listed(const char* title, const std::vector<sd::OnnxTensor>& tensors) {
  std::string text = title;
  for (const sd::OnnxTensor& tensor : tensors) {
    std::ostringstream line;
    line << tensor << (tensor.must_be_fixed ? ", which decides shapes or settings" : "");
    text += "\n  " + infer::escaped(line.str());
  }
  return text;
}

/// A name may hold an = itself.
infer::Files match(const std::vector<std::string>& arguments,
                   const std::vector<sd::OnnxTensor>& inputs) {
  const auto refuse = [&](const std::string& cause) {
    throw sd::InvalidArgument(infer::escaped(cause) +
                              listed(". Give NAME=FILE.npy once for each input:", inputs));
  };
  infer::Files files;
  for (const std::string& argument : arguments) {
    std::optional<std::string> name;
    for (const sd::OnnxTensor& input : inputs) {
      if (argument.rfind(input.name + '=', 0) == 0 && (!name || input.name.size() > name->size()))
        name = input.name;
    }
    if (!name) refuse('"' + argument + "\" names no input");
    if (!files.emplace(*name, argument.substr(name->size() + 1)).second)
      refuse(*name + " is given twice");
  }
  for (const sd::OnnxTensor& input : inputs) {
    if (files.count(input.name) == 0) refuse(input.name + " is missing");
  }
  return files;
}

/// On a terminal, one line that is rewritten. Elsewhere, a line for each finished piece.
struct Progress {
  std::size_t piece = 1;

  void operator()(const sd::TuningProgress& progress) {
    const bool terminal = isatty(STDERR_FILENO) != 0;
    if (terminal) std::cerr << "\r\033[K";
    if (progress.finished != terminal) {
      std::cerr << std::fixed << std::setprecision(1) << "tuning piece " << piece << ": "
                << progress.candidates << " candidates, " << progress.untuned_microseconds << " -> "
                << progress.best_microseconds << " us" << (terminal ? "" : "\n");
    }
    if (progress.finished) ++piece;
  }
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Of a CUDA graph's replays, for about a fifth of a second.
double microseconds_a_call(const sd::Context& gpu, const sd::CudaGraph& call) {
  for (int calls = 1;; calls *= 2) {
    gpu.synchronize();
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < calls; ++i) call.replay();
    gpu.synchronize();
    if (seconds_since(start) > 0.1) return 1e6 * seconds_since(start) / calls;
  }
}

void print_slowest(std::vector<sd::PlanReport> pieces) {
  constexpr std::size_t shown = 12;
  std::stable_sort(pieces.begin(), pieces.end(),
                   [](const auto& a, const auto& b) { return a.microseconds > b.microseconds; });
  std::cout << "\nThe slowest of " << pieces.size() << " pieces, each timed alone:\n"
            << std::setw(9) << "us"
            << "  " << std::left << std::setw(28) << "route"
            << "piece\n";
  pieces.resize(std::min(pieces.size(), shown));
  for (const sd::PlanReport& piece : pieces) {
    std::cout << std::right << std::setw(9) << piece.microseconds.value_or(0) << "  " << std::left
              << std::setw(28) << piece.route << piece.call.substr(piece.call.find(' ') + 1)
              << '\n';
  }
}

void run_on_gpu(const Options& options, const sd::OnnxModel& model, const sd::Graph& graph,
                const infer::Files& files, double loading) {
  sd::Context gpu;
  if (options.cache) gpu.use_cache(sd::PlanCache(*options.cache));
  gpu.on_tuning(Progress());
  const std::vector<sd::AnyView> inputs = infer::upload_inputs(gpu, model, files);

  const Clock::time_point start = Clock::now();
  const auto network =
      sd::dynamic(gpu, graph.policy(sd::Policy().tuned(options.tune))).for_inputs(inputs);
  std::vector<sd::AnyTensor> outputs = network->outputs_for(inputs);
  gpu.synchronize();
  const double building = seconds_since(start);
  for (const std::string& note : network->explain().notes) std::cerr << "note: " << note << '\n';
  if (options.output) infer::download_outputs(gpu, model, outputs, *options.output);
  if (!options.time) return;

  const sd::CudaGraph call(gpu, [&] { network->forward(inputs, outputs); });
  std::cout << std::fixed << std::setprecision(2) << "loaded in " << loading << " s, first result "
            << building << " s later, then " << std::setprecision(1)
            << microseconds_a_call(gpu, call) << " us a call\n";
  print_slowest(network->time_pieces().plans);
}

void run(const Options& options) {
  const Clock::time_point start = Clock::now();
  sd::OnnxModel model(options.model);
  if (options.inputs.empty() && !options.output && !options.time) {
    const std::vector<sd::OnnxTensor> inputs = model.inputs();
    std::cout << listed("inputs:", inputs) << '\n'
              << listed("outputs:", model.outputs()) << std::endl;
    // It says what stands in the way, unless that may be only what the inputs would fix.
    if (std::none_of(inputs.begin(), inputs.end(), std::mem_fn(&sd::OnnxTensor::must_be_fixed)))
      static_cast<void>(model.graph());
    return;
  }
  const infer::Files files = match(options.inputs, model.inputs());
  if (!options.output && !options.time)
    throw sd::InvalidArgument("the results would be lost. Give --output FOLDER.");
  if (options.half || options.bfloat16)
    model = model.precision(options.half ? sd::DataType::float16 : sd::DataType::bfloat16);
  for (const std::string& name : options.in_float) model = model.in_float(name);
  model = infer::with_shapes_fixed(model, files);
  const sd::Graph graph = model.graph();

  std::error_code error;
  if (options.output) std::filesystem::create_directories(*options.output, error);
  if (error)
    throw sd::FileError("cannot make the output folder: " + error.message() +
                        ". Give another with --output.");
  if (options.reference) return infer::run_on_host(model, graph, files, *options.output);
  run_on_gpu(options, model, graph, files, seconds_since(start));
}

int fail(const std::exception& error, int status) {
  std::cerr << "infer: " << error.what() << '\n';
  return status;
}

}  // namespace

int main(int argc, char** argv) try {
  run(parse(argc, argv));
} catch (const sd::InvalidArgument& error) {
  return fail(error, 2);
} catch (const sd::FileError& error) {
  return fail(error, 2);
} catch (const sd::Unsupported& error) {
  return fail(error, 2);
} catch (const std::filesystem::filesystem_error& error) {
  return fail(error, 2);
} catch (const std::exception& error) {
  return fail(error, 3);
}
