#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>

#include "model.hpp"

struct Options {
  std::string tokens, from, checkpoint;
  gpt::Architecture architecture;
  std::int64_t batch = 8, length = 1024, steps = 1000, every = 500, until = 0;
  double rate = 6e-4;
  std::uint32_t seed = 0;
  bool deterministic = false, reference = false;
};

inline Options parse(int argc, char** argv) {
  using safednn::DataType;
  const std::map<std::string, DataType> types{
      {"bfloat16", DataType::bfloat16}, {"half", DataType::float16}, {"float", DataType::float32}};
  Options options;
  gpt::Architecture& a = options.architecture;
  std::string type = "bfloat16";
  CLI::App app("Trains GPT-2 on a file of token ids.");
  app.option_defaults()->always_capture_default();
  const auto count = [&](const char* name, std::int64_t& value, const char* text) {
    return app.add_option(name, value, text)->check(CLI::Range(1, 1 << 30));
  };
  app.add_option("tokens", options.tokens, "a .npy of ids, or a .bin of 16-bit ones")->required();
  CLI::Option* const from =
      app.add_option("--from", options.from, "a folder with config.json and model.safetensors");
  count("--words", a.words, "the size of the vocabulary")->excludes(from);
  count("--width", a.width, "of the model")->excludes(from);
  count("--layers", a.layers, "of the model")->excludes(from);
  count("--heads", a.heads, "of each attention")->excludes(from);
  count("--batch", options.batch, "sequences in a step");
  count("--length", options.length, "tokens in a sequence");
  count("--steps", options.steps, "in the whole run, over which the rate falls");
  count("--until", options.until, "stop early, after this step")->default_str("");
  app.add_option("--rate", options.rate, "the highest learning rate")
      ->check(CLI::Range(1e-12, 1.0));
  CLI::Option* const dropout = app.add_option("--dropout", a.dropout)->check(CLI::Range(0.0, 0.99));
  app.add_option("--type", type, "of the layers; the weights stay float")
      ->check(CLI::IsMember(types));
  app.add_option("--seed", options.seed, "of the weights and the batches");
  CLI::Option* const file =
      app.add_option("--checkpoint", options.checkpoint,
                     "a .safetensors to save to, and to resume from if it exists");
  count("--every", options.every, "steps between checkpoints")->needs(file);
  app.add_flag("--deterministic", options.deterministic, "repeat every bit, also after resuming");
  app.add_flag("--reference", options.reference,
               "only print the first batch's loss, computed on the host")
      ->excludes(file, dropout);
  try {
    app.parse(argc, argv);
    if (a.width % a.heads != 0) throw CLI::ValidationError("--heads", "it must divide --width");
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
  }
  a.type = types.at(type);
  a.context = options.length;
  return options;
}
