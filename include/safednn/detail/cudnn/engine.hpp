#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "safednn/descriptors/gpu_profile.hpp"
#include "safednn/detail/cudnn/backend_descriptor.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/specs/engine_id.hpp"

namespace safednn::detail {

/// Has `node` plan for `profile`, if there is one. Throws `Unsupported` where cuDNN would crash.
inline void set_profile(BackendDescriptor& node, Attribute name, const GpuProfile* profile) {
  if (profile == nullptr) return;
  require_sound({profile->architecture(), profile->multiprocessors()}, ProfileJob());
  node.set(name, profile->node());
}

/// One of cuDNN's engines for a graph, with its knobs set.
class Engine {
 public:
  /// One that the heuristics suggested.
  explicit Engine(const BackendDescriptor& configuration)
      : Engine(configuration.nodes(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
                   .at(0),
               configuration) {}

  /// Asks no heuristics. Throws `CudnnError` if the engine does not take `graph` or those knobs.
  /// `profile` as for `suggested_engines`.
  [[nodiscard]] static Engine named(const EngineId& id, const BackendDescriptor& graph,
                                    const GpuProfile* profile) {
    BackendDescriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, id.index);
    set_profile(engine, CUDNN_ATTR_ENGINE_DEVICEPROP, profile);
    return configured(engine.finalize("choosing the engine"), id);
  }

  /// The same engine with the knobs of `id`. Throws likewise.
  [[nodiscard]] Engine with_knobs(const EngineId& id) const { return configured(engine_, id); }

  [[nodiscard]] const BackendDescriptor& configuration() const noexcept { return configuration_; }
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

  [[nodiscard]] bool uses_fft() const { return has(CUDNN_NUMERICAL_NOTE_FFT); }
  [[nodiscard]] bool uses_winograd() const {
    return has(CUDNN_NUMERICAL_NOTE_WINOGRAD) || has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4) ||
           has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6) ||
           has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
  }

  /// Known without finalising a plan, which may compile.
  [[nodiscard]] std::size_t workspace_bytes() const {
    return static_cast<std::size_t>(
        configuration_.value<std::int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE));
  }

  [[nodiscard]] EngineId id() const {
    EngineId result{index_, {}};
    for (const BackendDescriptor& knob : configuration_.nodes(
             CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, most_knobs)) {
      result.knobs[knob.value<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)] =
          knob.value<std::int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
    }
    return result;
  }

  /// What one turn of one knob leads to. Of a long range: the near values, and then ever fewer.
  [[nodiscard]] std::vector<EngineId> neighbours() const {
    const EngineId own = id();
    std::vector<EngineId> list;
    for (const BackendDescriptor& knob : engine_.nodes(
             CUDNN_ATTR_ENGINE_KNOB_INFO, CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, most_knobs)) {
      const std::int64_t type = knob.value<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_INFO_TYPE);
      const auto least = knob.value<std::int64_t>(CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE);
      const auto stride =
          std::max<std::int64_t>(1, knob.value<std::int64_t>(CUDNN_ATTR_KNOB_INFO_STRIDE));
      const auto steps =
          (knob.value<std::int64_t>(CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE) - least) / stride;
      constexpr std::int64_t short_range = 100;
      for (std::int64_t step = 0; step <= steps; step += steps <= short_range ? 1 : 1 + step / 8) {
        EngineId turned = own;
        turned.knobs[type] = least + step * stride;
        if (turned.knobs != own.knobs) list.push_back(std::move(turned));
      }
    }
    return list;
  }

  /// What sets it apart, such as " (tensor cores)", or nothing.
  [[nodiscard]] std::string notes() const {
    std::vector<const char*> list;
    if (has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) list.push_back("tensor cores");
    if (uses_winograd()) list.push_back("Winograd");
    if (uses_fft()) list.push_back("FFT");
    if (has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) list.push_back("nondeterministic");
    return list.empty() ? "" : message(" (", join(list, ", "), ')');
  }

 private:
  // With room for those of later cuDNNs.
  static constexpr std::size_t most_notes = 64;
  static constexpr std::size_t most_knobs = 64;

  Engine(BackendDescriptor engine, BackendDescriptor configuration)
      : engine_(std::move(engine)),
        configuration_(std::move(configuration)),
        index_(engine_.value<std::int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)),
        numerics_(engine_.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                              most_notes)),
        behaviours_(engine_.values<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                               most_notes)) {}

  static Engine configured(const BackendDescriptor& engine, const EngineId& id) {
    std::vector<BackendDescriptor> knobs;
    for (const auto& [type, value] : id.knobs) {
      // Only a number that fits may become an enumerator; cuDNN refuses those that it does not
      // know.
      require<Unsupported>(type < 64,
                           [&] { return message(id, " has a knob that no engine has"); });
      knobs.push_back(
          BackendDescriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
              .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, static_cast<cudnnBackendKnobType_t>(type))
              .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
              .finalize("setting a knob"));
    }
    BackendDescriptor configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (!knobs.empty()) configuration.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
    return {engine, configuration.finalize("setting the knobs")};
  }

  BackendDescriptor engine_;
  BackendDescriptor configuration_;
  std::int64_t index_;
  std::vector<cudnnBackendNumericalNote_t> numerics_;
  std::vector<cudnnBackendBehaviorNote_t> behaviours_;
};

/// The engines that cuDNN suggests for `graph`, best first. A graph that was finalised without a
/// handle needs a `profile`.
inline std::vector<Engine> suggested_engines(const BackendDescriptor& graph,
                                             cudnnBackendHeurMode_t mode,
                                             const GpuProfile* profile) {
  BackendDescriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  set_profile(heuristics, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, profile);
  heuristics.finalize("asking cuDNN's heuristics");
  constexpr auto results = CUDNN_ATTR_ENGINEHEUR_RESULTS;
  const std::vector<BackendDescriptor> configurations =
      heuristics.nodes(results, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                       heuristics.count(results, CUDNN_TYPE_BACKEND_DESCRIPTOR));
  if (configurations.empty()) require_complete_cudnn();
  return {configurations.begin(), configurations.end()};
}

}  // namespace safednn::detail
