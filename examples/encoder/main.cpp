// Sentence embeddings from a pretrained encoder, in half.

#include <CLI/CLI.hpp>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <safednn/io/safetensors.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "network.hpp"

namespace {

struct Options {
  std::string model, ids, lengths, embeddings;
  bool tuned = false, explain = false, reference = false;
};

Options parse(int argc, char** argv) {
  Options options;
  CLI::App app("Writes one embedding for each row of token ids.");
  app.add_option("model", options.model,
                 "the model.safetensors of sentence-transformers/all-MiniLM-L6-v2")
      ->required();
  app.add_option("ids", options.ids, "a .npy of (batch, tokens), padded on the right")->required();
  app.add_option("lengths", options.lengths, "a .npy that counts each row's tokens")->required();
  app.add_option("embeddings", options.embeddings, "the .npy to write")->required();
  app.add_flag("--tuned", options.tuned,
               "time the candidates; SAFEDNN_PLAN_CACHE keeps the choices");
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

using Integers = sd::HostTensor<std::int32_t>;

/// The GPU cannot refuse a value, so this does.
void require_within(const char* what, const Integers& tensor, std::int64_t least,
                    std::int64_t most) {
  for (const std::int32_t value : tensor.values()) {
    if (value < least || value > most)
      throw std::runtime_error(std::string(what) + ' ' + std::to_string(value) + " is not from " +
                               std::to_string(least) + " to " + std::to_string(most) + '.');
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Options options = parse(argc, argv);
  const sd::Safetensors file(options.model);
  const Integers ids = sd::load_npy<std::int32_t>(options.ids);
  const Integers lengths = sd::load_npy<std::int32_t>(options.lengths);
  if (ids.shape().rank() != 2 || lengths.shape() != sd::Shape{ids.shape()[0]})
    throw std::runtime_error("the ids must be (batch, tokens), and the lengths (batch).");

  const encoder::Architecture architecture;
  const std::int64_t batch = ids.shape()[0], tokens = ids.shape()[1];
  if (tokens < 1 || tokens > architecture.positions)
    throw std::runtime_error("a row has " + std::to_string(tokens) + " tokens. Give 1 to 512.");
  require_within("the token id", ids, 0, architecture.words - 1);
  require_within("the length", lengths, 1, tokens);
  if (file.contains("encoder.layer.6.output.dense.bias"))
    throw std::runtime_error("the model has more than all-MiniLM-L6-v2's six layers.");

  const auto weights = [&](const std::string& name, const sd::Shape& shape) {
    if (file.shape(name) != shape)
      throw std::runtime_error(name + " has another shape than in all-MiniLM-L6-v2.");
    return file.load<float>(name);
  };
  const sd::Graph graph = encoder::Network::graph(architecture, weights, batch, tokens);
  if (options.reference) {
    const auto outputs = sd::reference::forward(graph, {ids.as<double>(), lengths.as<double>()});
    sd::save_npy(options.embeddings, outputs[0].as<float>());
    return 0;
  }

  sd::Context gpu;
  gpu.use_cache(sd::PlanCache::from_environment());
  const sd::FusedGraph network = graph.policy(sd::Policy().tuned(options.tuned)).build(gpu);
  if (options.explain) std::cout << network.explain();
  sd::save_npy(options.embeddings,
               gpu.download<float>(network(gpu.upload(ids), gpu.upload(lengths))));
  return 0;
} catch (const sd::NoDevice& error) {
  std::cerr << error.what() << "\n--reference computes on the host instead.\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
