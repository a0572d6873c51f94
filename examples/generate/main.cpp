// Generates tokens with a Llama-family model. Each decoding step is one replay of a CUDA graph.

#include <chrono>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "checkpoint.hpp"
#include "config.hpp"
#include "decoder.hpp"
#include "options.hpp"

namespace {

/// The prompt and what has followed it, with the logits if they are wanted.
class Sequence {
 public:
  /// Throws if the model cannot take the prompt, or cannot add that many tokens.
  Sequence(const Options& options, const llama::Config& config)
      : config_(config), ids_(options.prompt), limit_(size() + options.tokens) {
    for (const std::int32_t id : ids_) {
      if (id < 0 || id >= config.architecture.words)
        throw std::runtime_error("the token id " + std::to_string(id) + " is not from 0 to " +
                                 std::to_string(config.architecture.words - 1) + '.');
    }
    if (limit_ > config.longest)
      throw std::runtime_error("the prompt and --tokens come to " + std::to_string(limit_) +
                               " tokens, but max_position_embeddings is " +
                               std::to_string(config.longest) + ". Ask for fewer.");
  }

  [[nodiscard]] std::int64_t size() const { return sd::Integer(ids_.size()); }
  [[nodiscard]] std::int64_t limit() const { return limit_; }
  [[nodiscard]] llama::Integers ids() const { return {{1, size()}, ids_}; }

  /// Prints `id`, and tells whether another should follow.
  bool append(std::int32_t id) {
    ids_.push_back(id);
    const bool goes_on = size() < limit_ && config_.end_ids.count(id) == 0;
    std::cout << id << (goes_on ? ' ' : '\n') << std::flush;
    return goes_on;
  }

  void append_logits(const sd::HostTensor<float>& rows) {
    logits_.insert(logits_.end(), rows.values().begin(), rows.values().end());
  }

  void save_logits(const std::string& path) const {
    sd::save_npy(path, sd::HostTensor<float>({size() - 1, config_.architecture.words}, logits_));
  }

 private:
  const llama::Config& config_;
  std::vector<std::int32_t> ids_;
  std::int64_t limit_;
  std::vector<float> logits_;
};

/// The host's reference has no state, so each token computes the whole sequence again.
void generate_on_host(const Options& options, const llama::Architecture& architecture,
                      const sd::Safetensors& file, Sequence& sequence) {
  for (;;) {
    const std::int64_t tokens = sequence.size();
    sd::Graph g;
    llama::Model model(g, architecture, [&](const std::string& name, const sd::Shape& /*shape*/) {
      return g.constant(architecture.type, file.load<float>(name), name);
    });
    const sd::Symbol x =
        model.features(g.constant(sequence.ids()), g.constant(llama::Integers({1})));
    g.output(
        g.apply(sd::sampling(architecture.type), model.logits(x.slice(1, tokens - 1, tokens))));
    if (options.logits) g.output(model.logits(x));

    const std::vector<sd::HostTensor<double>> outputs = sd::reference::forward(g, {});
    if (sequence.append(static_cast<std::int32_t>(outputs[0].values()[0]))) continue;
    if (options.logits) sequence.append_logits(outputs[1].as<float>());
    return;
  }
}

/// Throws for a bad setting now, and not after the weights have been loaded.
sd::SamplingBuilder<void> sampling_for(const Options& options) {
  auto sampling = sd::sampling(options.type);
  if (options.temperature) sampling = sampling.temperature(*options.temperature).seed(options.seed);
  if (options.top_k) sampling = sampling.top_k(*options.top_k);
  if (options.top_p) sampling = sampling.top_p(*options.top_p);
  static_cast<void>(sampling.input({1}).spec());
  return sampling;
}

void generate_on_gpu(const Options& options, const llama::Architecture& architecture,
                     const sd::Safetensors& file, Sequence& sequence) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const sd::SamplingBuilder<void> sampling = sampling_for(options);
  sd::Context gpu;
  gpu.use_cache(sd::PlanCache::from_environment());
  const auto upload = [&](const std::string& name, const sd::Shape& /*shape*/) {
    return sd::with_float_type(options.type, [&](auto zero) {
      return gpu.upload_as(options.type, file.load<decltype(zero)>(name));
    });
  };
  const auto empty_cache = [&](const std::string& /*name*/, const sd::Shape& shape) {
    return gpu.zeros(options.type, shape);
  };
  llama::Decoder decoder(gpu, architecture, upload, empty_cache, sampling, /*batch=*/1,
                         sequence.limit());
  if (options.explain) std::cerr << decoder.model().explain();
  const Clock::time_point loaded = Clock::now();

  const std::int64_t prompt = sequence.size();
  std::optional<sd::AnyView> all_logits;
  if (options.logits)
    all_logits = gpu.uninitialized(options.type, {1, prompt, architecture.words}).view();
  decoder.prefill(sequence.ids(), all_logits);
  if (all_logits) sequence.append_logits(gpu.download_as<float>(*all_logits));
  const sd::CudaGraph step(gpu, [&] { decoder.step(); });
  gpu.synchronize();
  const Clock::time_point prefilled = Clock::now();

  while (sequence.append(gpu.download(decoder.ids()).values()[0])) {
    step.replay();
    if (options.logits) sequence.append_logits(gpu.download_as<float>(decoder.logits()));
  }

  if (!options.time) return;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const Milliseconds decoding = Clock::now() - prefilled;
  std::cerr << std::fixed << std::setprecision(3)
            << "loading and planning a step: " << Milliseconds(loaded - start).count() << " ms\n"
            << "planning and running the prefill: " << Milliseconds(prefilled - loaded).count()
            << " ms\n";
  if (const std::int64_t steps = sequence.size() - prompt - 1; steps > 0)
    std::cerr << "each of " << steps << " steps: " << (decoding / steps).count() << " ms\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options = parse(argc, argv);
  const std::filesystem::path folder = options.model;
  const llama::Config config = llama::read_config(folder / "config.json", options.type);
  const sd::Safetensors file = llama::open_checkpoint(folder, config.architecture);
  Sequence sequence(options, config);
  (options.reference ? generate_on_host : generate_on_gpu)(options, config.architecture, file,
                                                           sequence);
  if (options.logits) sequence.save_logits(*options.logits);
  return 0;
} catch (const sd::NoDevice& error) {
  std::cerr << error.what() << "\n--reference computes on the host instead.\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
