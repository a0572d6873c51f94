#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <map>
#include <optional>
#include <safednn/safednn.hpp>
#include <string>
#include <vector>

struct Options {
  std::string model;
  std::vector<std::int32_t> prompt;
  std::int32_t tokens = 32;
  safednn::DataType type = safednn::DataType::bfloat16;
  std::optional<double> temperature, top_p;
  std::optional<std::int32_t> top_k;
  std::uint64_t seed = 0;
  std::optional<std::string> logits;
  bool reference = false, time = false, explain = false;
};

inline Options parse(int argc, char** argv) {
  using safednn::DataType;
  const std::map<std::string, DataType> types{
      {"bfloat16", DataType::bfloat16}, {"half", DataType::float16}, {"float", DataType::float32}};
  Options options;
  std::string type = "bfloat16";
  CLI::App app(
      "Continues a sequence of token ids with a Llama-family model, and prints the new ids.");
  app.add_option("model", options.model, "a folder with config.json and the safetensors")
      ->required();
  app.add_option("ids", options.prompt, "the prompt's token ids")->required()->delimiter(',');
  app.add_option("--tokens", options.tokens, "the most new tokens")
      ->check(CLI::Range(1, std::numeric_limits<std::int32_t>::max()))
      ->capture_default_str();
  app.add_option("--type", type, "the element type")
      ->check(CLI::IsMember(types))
      ->capture_default_str();
  app.add_option("--logits", options.logits,
                 "a .npy that gets the logits after each id but the last");
  CLI::Option* const host =
      app.add_flag("--reference", options.reference, "compute on the host, slowly and greedily");
  CLI::Option* const random =
      app.add_option("--temperature", options.temperature, "sample, rather than take the likeliest")
          ->excludes(host);
  app.add_option("--top-k", options.top_k, "among this many of the likeliest")->needs(random);
  app.add_option("--top-p", options.top_p, "among the fewest that have this probability")
      ->needs(random);
  app.add_option("--seed", options.seed, "of the samples")->needs(random)->capture_default_str();
  app.add_flag("--time", options.time, "print the times")->excludes(host);
  app.add_flag("--explain", options.explain, "print the pieces of a step")->excludes(host);
  app.failure_message(CLI::FailureMessage::help);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
  }
  options.type = types.at(type);
  return options;
}
