// Trains GPT-2 on a file of token ids, from scratch or from published weights.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <safednn/training/checkpoint.hpp>
#include <stdexcept>
#include <string>

#include "options.hpp"
#include "tokens.hpp"
#include "weights.hpp"

namespace {

/// It rises for a twentieth of the run, and then falls along a cosine to a tenth.
double rate_at(std::int64_t step, const Options& options) {
  const double done = static_cast<double>(step + 1) / static_cast<double>(options.steps);
  return options.rate * std::min(20 * done, 0.55 + 0.45 * std::cos(3.141592653589793 * done));
}

void train(const Options& options, const gpt::Tokens& text, const sd::Graph& g,
           const sd::Symbol& loss) {
  const sd::Context gpu;
  const auto adamw =
      sd::adamw<float>().learning_rate().betas(0.9, 0.95).weight_decay(0.1).clip_norm(1);
  sd::Trainer trainer =
      sd::trainer(g.policy(sd::Policy().deterministic(options.deterministic)), loss, adamw)
          .decay_if(
              [](const std::string& /*name*/, const sd::Shape& shape) { return shape.rank() > 1; })
          .build(gpu);
  const bool saves = !options.checkpoint.empty();
  if (saves && std::filesystem::exists(options.checkpoint)) {
    sd::load_checkpoint(options.checkpoint, trainer);
    std::cout << "Resuming after step " << trainer.steps() << ".\n";
  } else if (saves) {
    sd::save_checkpoint(options.checkpoint, trainer);  // A bad path then shows at once.
  }

  const std::int64_t last =
      options.until > 0 ? std::min(options.until, options.steps) : options.steps;
  const std::int64_t first = trainer.steps();
  const auto start = std::chrono::steady_clock::now();
  while (trainer.steps() < last) {
    const gpt::Tokens::Batch batch =
        text.batch({options.batch, options.length}, options.seed, trainer.steps());
    trainer.set_learning_rate(rate_at(trainer.steps(), options));
    trainer.step(gpu.upload(batch.tokens), gpu.upload(batch.targets));

    const std::int64_t done = trainer.steps();
    const bool saves_now = saves && (done % options.every == 0 || done == last);
    if (done % 10 != 0 && done != first + 1 && done != last && !saves_now) continue;
    const double now = trainer.loss(), norm = trainer.gradient_norm();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cerr << "\rStep " << done << " of " << options.steps << ": loss " << std::fixed
              << std::setprecision(4) << now << ", gradient norm " << norm << ", "
              << std::setprecision(0)
              << static_cast<double>((done - first) * options.batch * options.length) / time.count()
              << " tokens/s   ";
    // In half, a step whose gradients overflow is skipped.
    if (!std::isfinite(now) ||
        (options.architecture.type != sd::DataType::float16 && !std::isfinite(norm)))
      throw std::runtime_error(
          "the loss or its gradient is not finite, so nothing more is saved. Try a lower --rate.");
    if (saves_now) sd::save_checkpoint(options.checkpoint, trainer);
  }
  std::cerr << '\n';
  if (last > first) std::cout << "Loss " << trainer.loss() << " at step " << last << ".\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Options options = parse(argc, argv);
    gpt::Architecture& a = options.architecture;
    if (!options.from.empty()) gpt::read_sizes(options.from, a);
    if (options.length > a.context)
      throw std::runtime_error("the model has " + std::to_string(a.context) +
                               " positions. Give at most that --length.");
    const gpt::Tokens text(options.tokens, a.words, options.length);

    sd::Graph g;
    const sd::Shape shape{options.batch, options.length};
    const sd::Symbol tokens = g.input<std::int32_t>(shape, "tokens");
    const sd::Symbol targets = g.input<std::int32_t>(shape, "targets");
    const sd::Symbol loss =
        gpt::loss(g, a,
                  options.from.empty() ? gpt::random_weights(a, options.seed)
                                       : gpt::published_weights(options.from, a),
                  tokens, targets);
    if (!options.reference) {
      train(options, text, g, loss);
      return EXIT_SUCCESS;
    }
    g.output(loss);
    const gpt::Tokens::Batch batch = text.batch(shape, options.seed, 0);
    std::cout
        << "Loss "
        << sd::reference::forward(g, {batch.tokens.as<double>(), batch.targets.as<double>()})[0].at(
               {})
        << " on the host.\n";
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "train_gpt: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
