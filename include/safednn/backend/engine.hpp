#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "safednn/backend/gpu_profile.hpp"
#include "safednn/backend/node.hpp"

namespace safednn::detail {

/// One of cuDNN's engines for a graph, with its knobs set.
class Engine {
 public:
  explicit Engine(Node configuration) : configuration_(std::move(configuration)) {
    const Node engine =
        configuration_.nodes(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    index_ = engine.value<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    numerics_ = engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, most);
    behaviours_ = engine.values<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, most);
  }

  [[nodiscard]] const Node& configuration() const noexcept { return configuration_; }
  [[nodiscard]] std::int64_t index() const noexcept { return index_; }

  /// For convolutions, the plain engine that takes almost anything. The heuristics offer it when
  /// they have nothing better.
  [[nodiscard]] bool is_catch_all() const noexcept { return index_ == 0; }

  [[nodiscard]] bool has(cudnnBackendNumericalNote_t note) const {
    return std::find(numerics_.begin(), numerics_.end(), note) != numerics_.end();
  }
  [[nodiscard]] bool has(cudnnBackendBehaviorNote_t note) const {
    return std::find(behaviours_.begin(), behaviours_.end(), note) != behaviours_.end();
  }

  /// Known without finalising a plan, which may compile.
  [[nodiscard]] std::size_t workspace_bytes() const {
    return static_cast<std::size_t>(
        configuration_.value<std::int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE));
  }

  /// The index and the knobs as cuDNN's logs spell them, then the notes:
  /// "eng7_k24=2 (tensor cores)".
  [[nodiscard]] std::string name() const {
    std::string text = message("eng", index_);
    constexpr auto knobs = CUDNN_ATTR_ENGINECFG_KNOB_CHOICES;
    for (const Node& knob :
         configuration_.nodes(knobs, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, most)) {
      text += message(
          "_k",
          static_cast<int>(knob.value<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)),
          '=', knob.value<std::int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
    }
    std::vector<const char*> notes;
    if (has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) notes.push_back("tensor cores");
    if (has(CUDNN_NUMERICAL_NOTE_WINOGRAD)) notes.push_back("Winograd");
    if (has(CUDNN_NUMERICAL_NOTE_FFT)) notes.push_back("FFT");
    if (has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) notes.push_back("nondeterministic");
    return notes.empty() ? text : message(text, " (", join(notes, ", "), ')');
  }

 private:
  static constexpr std::size_t most = 64;  // Notes or knobs, with room for those of later cuDNNs.

  Node configuration_;
  std::int64_t index_ = 0;
  std::vector<cudnnBackendNumericalNote_t> numerics_;
  std::vector<cudnnBackendBehaviorNote_t> behaviours_;
};

/// The engines that cuDNN suggests for `graph`, best first. A graph that was finalised without a
/// handle needs a `profile`.
inline std::vector<Engine> suggested_engines(const Node& graph, cudnnBackendHeurMode_t mode,
                                             const GpuProfile* profile) {
  Node heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (profile != nullptr) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, profile->node());
  heuristics.finalize("asking cuDNN's heuristics");
  constexpr auto results = CUDNN_ATTR_ENGINEHEUR_RESULTS;
  const std::vector<Node> configurations =
      heuristics.nodes(results, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                       heuristics.count(results, CUDNN_TYPE_BACKEND_DESCRIPTOR));
  if (configurations.empty()) require_complete_cudnn();
  return {configurations.begin(), configurations.end()};
}

}  // namespace safednn::detail
