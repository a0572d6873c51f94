// Trains LeNet, with the whole step in one CUDA graph. Two runs end in the same weights.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <exception>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>
#include <string>

#include "digits.hpp"
#include "network.hpp"

namespace {

constexpr std::size_t batch = 10;

struct Options {
  std::string folder, save;
  int epochs = 5;
};

Options parse(int argc, char** argv) {
  Options options;
  CLI::App app("Trains LeNet on MNIST, or on digits that it draws itself.");
  app.add_option("folder", options.folder, "holds the four IDX files of MNIST");
  app.add_option("--epochs", options.epochs)->check(CLI::Range(1, 10'000))->capture_default_str();
  app.add_option("--save", options.save, "write the weights as .npy");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
  }
  return options;
}

/// The `batch` entries of `order` from `first`, which wrap around at its end.
std::vector<std::size_t> batch_at(const std::vector<std::size_t>& order, std::size_t first) {
  std::vector<std::size_t> which(batch);
  for (std::size_t i = 0; i < batch; ++i) which[i] = order[(first + i) % order.size()];
  return which;
}

std::vector<std::size_t> in_order(const lenet::Digits& digits) {
  std::vector<std::size_t> order(digits.labels.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  return order;
}

void train(const sd::Context& gpu, sd::Trainer& trainer, const lenet::Digits& digits, int epochs) {
  std::vector<std::size_t> order = in_order(digits);
  std::mt19937 engine(1);
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    std::shuffle(order.begin(), order.end(), engine);
    for (std::size_t done = 0; done < order.size();) {
      const auto [images, labels] = digits.upload(gpu, batch_at(order, done));
      trainer.step(images, labels);
      done = std::min(done + batch, order.size());
      if (done % 1000 != 0 && done < order.size()) continue;
      std::cerr << "\rEpoch " << epoch << " of " << epochs << ": " << std::setw(5) << done << " of "
                << order.size() << " images, loss " << std::fixed << std::setprecision(4)
                << trainer.loss();
    }
  }
  std::cerr << '\n';
}

std::size_t count_right(const sd::Context& gpu, const sd::Trainer& trainer,
                        const lenet::Digits& digits) {
  const sd::FusedGraph network = trainer.evaluation();
  const auto guess = sd::argmax<float>().input(network.output_layout()).axes({1}).build(gpu);
  const std::vector<std::size_t> order = in_order(digits);
  std::size_t right = 0;
  for (std::size_t first = 0; first < order.size(); first += batch) {
    const auto [images, labels] = digits.upload(gpu, batch_at(order, first));
    const std::vector<sd::AnyTensor> outputs = network.outputs_for({images, labels});
    const std::vector<std::int64_t> guesses = gpu.download(guess(outputs[0])).values();
    for (std::size_t i = 0; i < std::min(batch, order.size() - first); ++i)
      right += guesses[i] == digits.labels[first + i] ? 1U : 0U;
  }
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Options options = parse(argc, argv);
    const bool drawn = options.folder.empty();
    const lenet::Digits training =
        drawn ? lenet::draw_digits(4000, 1) : lenet::read_mnist(options.folder, "train");
    const lenet::Digits held_out =
        drawn ? lenet::draw_digits(1000, 2) : lenet::read_mnist(options.folder, "t10k");
    std::cout << (drawn ? "Drew " : "Read ") << training.labels.size()
              << " digits to train on, and " << held_out.labels.size() << " to test." << std::endl;

    const sd::Context gpu;
    sd::Trainer trainer = lenet::trainer(batch, sd::Policy().deterministic()).build(gpu);
    train(gpu, trainer, training, options.epochs);
    std::cout << count_right(gpu, trainer, held_out) << " of " << held_out.labels.size()
              << " are recognised.\n";
    if (!options.save.empty()) sd::save_npy(options.save, lenet::weights_of(trainer));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "lenet: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
