#pragma once

// The model on a GPU, with all that changes from one token to the next.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model.hpp"

namespace llama {

using Integers = sd::HostTensor<std::int32_t>;

/// Makes each tensor when it is first asked for, so that all graphs share it.
class DeviceTensors {
 public:
  using Make = std::function<sd::AnyTensor(const std::string& name, const sd::Shape& shape)>;

  explicit DeviceTensors(Make make) : make_(std::move(make)) {}

  sd::AnyView operator()(const std::string& name, const sd::Shape& shape) {
    auto found = made_.find(name);
    if (found == made_.end()) found = made_.emplace(name, make_(name, shape)).first;
    return found->second;
  }

 private:
  Make make_;
  std::map<std::string, sd::AnyTensor> made_;
};

/// Continues `batch` sequences to at most `capacity` tokens.
class Decoder {
 public:
  Decoder(const sd::Context& gpu, Architecture architecture, DeviceTensors::Make weights,
          DeviceTensors::Make caches, const sd::SamplingBuilder<void>& sampling, std::int64_t batch,
          std::int64_t capacity)
      : gpu_(gpu),
        architecture_(std::move(architecture)),
        weights_(std::move(weights)),
        caches_(std::move(caches)),
        capacity_(capacity),
        ids_(gpu.zeros<std::int32_t>({batch, 1})),
        positions_(gpu.zeros<std::int32_t>({batch})),
        one_(gpu.upload(Integers({1}, {1}))),
        logits_(gpu.uninitialized(architecture_.type, {batch, 1, architecture_.words})),
        model_(build(/*tokens=*/1, /*with_all_logits=*/false)),
        sample_(sampling.input(logits_.layout()).build(gpu)),
        add_(sd::arithmetic<std::int32_t>(sd::Operator::add)
                 .left(positions_.layout())
                 .right(one_.layout())
                 .build(gpu)) {}

  /// Starts from `prompts` (batch, tokens), and draws the token after each. If `all_logits` is
  /// given, it gets the logits of every token: (batch, tokens, words).
  void prefill(const Integers& prompts, const std::optional<sd::AnyView>& all_logits = {}) {
    const std::int64_t tokens = prompts.shape()[1];
    std::vector<sd::AnyView> outputs{logits_.view()};
    if (all_logits) outputs.push_back(*all_logits);
    const sd::Tensor<std::int32_t> ids = gpu_.upload(prompts);
    seek(0);
    build(tokens, all_logits.has_value())
        .forward(std::vector<sd::AnyView>{ids, positions_}, outputs);
    sample_.forward(logits_, ids_);
    seek(tokens);
  }

  /// Has the next step go on from the first `position` tokens in the caches.
  void seek(sd::Integer position) {
    Integers all(positions_.shape());
    for (std::int32_t& one : all.values()) one = static_cast<std::int32_t>(position);
    gpu_.upload_into(all, positions_);
  }

  /// Appends `ids()`, and draws the next ones. It leaves the host nothing to do, so a `CudaGraph`
  /// of it serves every token.
  void step() {
    model_.forward({ids_, positions_}, {logits_});
    sample_.forward(logits_, ids_);
    add_.forward(positions_, one_, positions_);
  }

  /// The tokens that were drawn last, (batch, 1), and their logits, (batch, 1, words).
  [[nodiscard]] const sd::Tensor<std::int32_t>& ids() const noexcept { return ids_; }
  [[nodiscard]] const sd::AnyTensor& logits() const noexcept { return logits_; }

  /// What a step runs, from the ids to the logits.
  [[nodiscard]] const sd::FusedGraph& model() const noexcept { return model_; }

 private:
  sd::FusedGraph build(std::int64_t tokens, bool with_all_logits) {
    sd::Graph g;
    const auto weight = [&](const std::string& name, const sd::Shape& shape) {
      return g.constant(weights_(name, shape), name);
    };
    const auto cache = [&](const std::string& name, const sd::Shape& shape) {
      return g.state(caches_(name, shape), name);
    };
    Model model(g, architecture_, weight, cache, capacity_);
    const sd::Symbol ids = g.input<std::int32_t>(ids_.shape().with(1, tokens), "ids");
    const sd::Symbol x =
        model.features(ids, g.input<std::int32_t>(positions_.shape(), "positions"));
    g.output(model.logits(tokens == 1 ? x : x.slice(1, tokens - 1, tokens)));
    if (with_all_logits) g.output(model.logits(x));
    return g.build(gpu_);
  }

  const sd::Context& gpu_;
  Architecture architecture_;
  DeviceTensors weights_, caches_;
  std::int64_t capacity_;
  sd::Tensor<std::int32_t> ids_, positions_, one_;
  sd::AnyTensor logits_;
  sd::FusedGraph model_;
  sd::Sampling<void> sample_;
  sd::Arithmetic<std::int32_t> add_;
};

}  // namespace llama
