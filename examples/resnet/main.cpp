// Classifies an image with a pretrained ResNet: half, channels last, in one CUDA graph.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <safednn/io/safetensors.hpp>
#include <string>
#include <vector>

#include "image.hpp"
#include "model_file.hpp"

namespace {

struct Options {
  std::string model, image, labels, save;
  bool tuned = false, quick_start = false, explain = false, reference = false;
};

Options parse(int argc, char** argv) {
  Options options;
  CLI::App app("Prints the five likeliest classes of an image.");
  app.add_option("model", options.model,
                 "the model.safetensors of timm/resnet18.a1_in1k or timm/resnet50.a1_in1k")
      ->required();
  app.add_option("image", options.image,
                 "a JPEG, PNG, BMP or PPM, or a .npy of normalised floats (N,3,H,W)")
      ->required();
  app.add_option("--labels", options.labels, "the names of the classes, one on each line");
  app.add_option("--save", options.save, "write the logits as .npy");
  app.add_flag("--tuned", options.tuned,
               "time the candidates; SAFEDNN_PLAN_CACHE keeps the choices");
  app.add_flag("--quick-start", options.quick_start,
               "run on the library's own kernels, which load at once from that cache");
  app.add_flag("--explain", options.explain, "print the pieces of the graph and their engines");
  app.add_flag("--reference", options.reference, "compute on the host, slowly, with no GPU");
  app.failure_message(CLI::FailureMessage::help);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
  }
  return options;
}

std::vector<std::string> read_labels(const std::string& path, std::size_t classes) {
  std::vector<std::string> labels;
  if (path.empty()) return std::vector<std::string>(classes);
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  for (std::string line; std::getline(file, line);) {
    if (line.rfind("\xEF\xBB\xBF", 0) == 0) line.erase(0, 3);  // A byte-order mark.
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (!line.empty()) labels.push_back(line);
  }
  if (labels.size() != classes)
    throw std::runtime_error(path + " has " + std::to_string(labels.size()) +
                             " labels, but the model has " + std::to_string(classes) + " classes.");
  return labels;
}

sd::HostTensor<double> on_gpu(const sd::Graph& graph, const sd::HostTensor<float>& images,
                              std::int64_t classes, const Options& options) {
  sd::Context gpu;
  gpu.use_cache(sd::PlanCache::from_environment());
  const sd::Policy policy = sd::Policy().tuned(options.tuned).quick_start(options.quick_start);
  const sd::FusedGraph network = graph.policy(policy).build(gpu);
  if (options.explain) std::cout << network.explain();

  const auto x = gpu.upload(images.as<sd::half>(), sd::Layout::channels_last(images.shape()));
  auto logits = gpu.uninitialized<sd::half>({images.shape()[0], classes});
  sd::CudaGraph(gpu, [&] { network.forward(x, logits); }).replay();
  return gpu.download_as<double>(logits);
}

void print_top_five(const sd::HostTensor<double>& logits, const std::vector<std::string>& labels) {
  for (const double logit : logits.values()) {
    if (!std::isfinite(logit))
      throw std::runtime_error("a logit is not finite. Are the images finite and normalised?");
  }
  const auto all =
      sd::reference::forward(sd::softmax<double>().input(logits.shape()).spec(), logits);
  std::vector<std::size_t> order(labels.size());
  for (auto rest = all.values(); !rest.empty(); rest = rest.subspan(labels.size())) {
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return rest[a] > rest[b]; });
    for (std::size_t i = 0; i < std::min<std::size_t>(5, order.size()); ++i) {
      std::cout << std::fixed << std::setprecision(2) << std::setw(6) << 100 * rest[order[i]]
                << "%  class " << order[i] << ' ' << labels[order[i]] << '\n';
    }
    if (rest.size() > labels.size()) std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options = parse(argc, argv);
  const sd::Safetensors file(options.model);
  const std::int64_t classes = resnet::architecture_of(file).classes;
  const auto labels = read_labels(options.labels, static_cast<std::size_t>(classes));
  const sd::HostTensor<float> images = resnet::load_images(options.image);

  const sd::Graph graph = resnet::graph_of(file, sd::Layout::channels_last(images.shape()));
  const sd::HostTensor<double> logits =
      options.reference ? sd::reference::forward(graph, {images.as<double>()})[0]
                        : on_gpu(graph, images, classes, options);
  print_top_five(logits, labels);
  if (!options.save.empty()) sd::save_npy(options.save, logits.as<float>());
  return 0;
} catch (const sd::NoDevice& error) {
  std::cerr << error.what() << "\n--reference computes on the host instead.\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
