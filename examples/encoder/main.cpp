// Sentence embeddings from a pretrained encoder, in half.

#include <cstdint>
#include <exception>
#include <iostream>
#include <safednn/io/safetensors.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "network.hpp"

namespace {

constexpr const char* usage =
    R"(Usage: encoder MODEL.safetensors IDS.npy LENGTHS.npy EMBEDDINGS.npy [OPTION...]
Writes one embedding for each row of token ids. MODEL is the model.safetensors of
sentence-transformers/all-MiniLM-L6-v2. IDS is (batch, tokens), padded on the right, and LENGTHS
(batch) counts the tokens of each row.

  --tuned         time the candidates; SAFEDNN_PLAN_CACHE names a file that keeps the choices
  --explain       print the pieces of the graph and their engines
  --reference     compute on the host, slowly, with no GPU
)";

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
  std::vector<std::string> files;
  bool tuned = false, explain = false, reference = false;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    if (word == "--help") return (std::cout << usage) ? 0 : 1;
    if (word == "--tuned" || word == "--explain" || word == "--reference") {
      (word == "--tuned" ? tuned : word == "--explain" ? explain : reference) = true;
    } else if (word[0] != '-') {
      files.push_back(word);
    } else {
      throw std::runtime_error("cannot use " + word + ".\n" + usage);
    }
  }
  if (files.size() != 4) throw std::runtime_error(usage);

  const sd::Safetensors file(files[0]);
  const Integers ids = sd::load_npy<std::int32_t>(files[1]);
  const Integers lengths = sd::load_npy<std::int32_t>(files[2]);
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
  if (reference) {
    const auto outputs = sd::reference::forward(graph, {ids.as<double>(), lengths.as<double>()});
    sd::save_npy(files[3], outputs[0].as<float>());
    return 0;
  }

  sd::Context gpu;
  gpu.use_cache(sd::PlanCache::from_environment());
  const sd::FusedGraph network = graph.policy(sd::Policy().tuned(tuned)).build(gpu);
  if (explain) std::cout << network.explain();
  sd::save_npy(files[3], gpu.download<float>(network(gpu.upload(ids), gpu.upload(lengths))));
  return 0;
} catch (const sd::NoDevice& error) {
  std::cerr << error.what() << "\n--reference computes on the host instead.\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
