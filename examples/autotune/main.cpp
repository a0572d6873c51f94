// Tunes a list of convolutions into a plan cache. A second run finds them all there.

#include <unistd.h>
#include <CLI/CLI.hpp>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <functional>
#include <iomanip>
#include <iostream>
#include <optional>
#include <random>
#include <safednn/safednn.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "shapes.hpp"

namespace sd = safednn;

namespace {

struct Options {
  std::vector<ConvolutionShape> shapes{{32, 3, 224, 224, 64, 7, 7, 3, 3, 2, 2},
                                       {32, 64, 56, 56, 256, 1, 1},
                                       {32, 128, 28, 28, 128, 3, 3, 1, 1},
                                       {32, 512, 7, 7, 512, 3, 3, 1, 1}};
  std::string cache = "autotune.plans";
  sd::PlanCache::Mode mode = sd::PlanCache::Mode::read_write;
  sd::PlanCache::Trust trust = sd::PlanCache::Trust::user_and_root;
  bool deterministic = false;
  bool explain = false;
};

Options parse(int argc, char** argv) {
  Options options;
  if (const std::string named = sd::PlanCache::environment_path(); !named.empty())
    options.cache = named;
  std::optional<std::string> file;
  CLI::App app(
      "Tunes the forward pass of each convolution, in half and channels last, and keeps the "
      "choices in a\n"
      "plan cache. The file has the columns n,c,h,w,k,r,s, and may have "
      "pad_h,pad_w,stride_h,stride_w,\n"
      "groups, and remarks under id, name, layer, model, source, note or comment. Any other column "
      "is\n"
      "refused. With no file, it tunes some layers of ResNet-50. With no GPU, it lists the "
      "shapes.");
  app.footer("Exit status: 0 on success, 2 on bad input, 3 on any other failure.");
  app.add_option("shapes", file, "a CSV file");
  app.add_option("--cache", options.cache, "the plan cache: $SAFEDNN_PLAN_CACHE, or autotune.plans")
      ->check(
          [](const std::string& text) { return text.rfind("--", 0) == 0 ? "needs a file" : ""; });
  app.add_flag_callback(
      "--trust-cache", [&] { options.trust = sd::PlanCache::Trust::all_writers; },
      "use it even if others can write it, and so choose the GPU code that runs");
  app.add_flag_callback(
      "--read-only", [&] { options.mode = sd::PlanCache::Mode::read_only; },
      "fail for a shape that is not in the cache");
  app.add_flag("--deterministic", options.deterministic,
               "tune among deterministic engines, and print a checksum of each result");
  app.add_flag("--explain", options.explain, "print each report, with every candidate's time");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : 2);  // NOLINT(concurrency-mt-unsafe)
  }
  if (file) options.shapes = ShapeFile::read(*file);
  return options;
}

/// On a terminal, one line that is rewritten. Elsewhere, a line for each finished call.
void show_progress(const sd::TuningProgress& progress) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  if (terminal) std::cerr << "\r\033[K";
  if (progress.finished == terminal) return;
  std::cerr << std::fixed << std::setprecision(1) << "tuning " << progress.call << ": "
            << progress.candidates << " candidates in " << progress.elapsed.count() << " s, "
            << progress.untuned_microseconds << " -> " << progress.best_microseconds << " us"
            << (terminal ? "" : "\n");
}

/// Of the result's bits, on the same operands every time.
std::size_t checksum(const sd::Context& gpu, const sd::Convolution<sd::half>& conv) {
  std::minstd_rand random;
  const auto operand = [&](const sd::Layout& layout) {
    sd::HostTensor<sd::half> host(layout.shape());
    for (sd::half& value : host.values())
      value = sd::element_cast<sd::half>(static_cast<double>(random() % 2001) / 1000 - 1);
    return gpu.upload(host, layout);
  };
  const sd::Tensor<sd::half> x = operand(conv.spec().input());
  const sd::HostTensor<sd::half> y = gpu.download(conv(x, operand(conv.spec().filter())));
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(y.values().data()), y.values().size_bytes()});
}

void tune(const Options& options, const sd::PlanCache& cache) {
  sd::Context gpu;
  gpu.use_cache(cache);
  gpu.on_tuning(show_progress);
  const sd::Policy policy = sd::Policy().tuned().deterministic(options.deterministic);

  std::cout << "cuDNN " << cudnnGetVersion() << ", plan cache " << cache.path() << "\n\n"
            << std::left << std::setw(32) << "shape" << std::right
            << "untuned us  tuned us  build ms  from    route\n"
            << std::fixed << std::setprecision(1);
  for (const ConvolutionShape& shape : options.shapes) {
    const auto start = std::chrono::steady_clock::now();
    const auto conv = shape.builder<sd::half>(/*channels_last=*/true).policy(policy).build(gpu);
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;

    const sd::Report report = conv.explain();
    const sd::PlanReport& plan = report.plans[0];
    std::cout << std::left << std::setw(32) << shape.name() << std::right << std::setw(10);
    const auto untuned =
        std::find_if(plan.trials.begin(), plan.trials.end(), std::mem_fn(&sd::Trial::untuned));
    untuned != plan.trials.end() ? std::cout << untuned->timing.microseconds : std::cout << '-';
    std::cout << std::setw(10) << plan.microseconds.value_or(0) << std::setw(10) << took.count()
              << (report.origin == sd::Origin::cache ? "  cache   " : "  tuning  ") << plan.route
              << std::endl;
    if (options.deterministic) std::cout << "  checksum " << checksum(gpu, conv) << '\n';
    if (options.explain) std::cout << report << '\n';
  }

  const sd::PlanCache::Statistics counts = cache.statistics();
  std::cout << '\n'
            << counts.misses << " tuned, " << counts.hits << " from the cache."
            << (counts.misses == 0 ? " Nothing was tuned again.\n" : "\n");
}

}  // namespace

int main(int argc, char** argv) {
  const auto fail = [](const std::exception& error, int status) {
    std::cerr << "autotune: " << error.what() << '\n';
    return status;
  };
  try {
    const Options options = parse(argc, argv);
    const sd::PlanCache cache(options.cache, options.mode, options.trust);
    if (sd::device_count() > 0) {
      tune(options, cache);
    } else {
      std::cout << "There is no GPU to tune on. These would be tuned:\n";
      for (const ConvolutionShape& shape : options.shapes)
        std::cout << shape.builder<sd::half>(true).spec() << '\n';
    }
    for (const std::string& problem : cache.problems())
      std::cerr << "autotune: " << problem << '\n';
    return EXIT_SUCCESS;
  } catch (const sd::InvalidArgument& error) {
    return fail(error, 2);
  } catch (const sd::FileError& error) {
    return fail(error, 2);
  } catch (const std::exception& error) {
    return fail(error, 3);
  }
}
