#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/assert>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/cudnn/engine.hpp"
#include "safednn/detail/cudnn/graph_recorder.hpp"
#include "safednn/detail/cudnn/variant_packs.hpp"

namespace safednn::detail {

/// An engine made ready to run. Throws `CudnnError` if it turns out not to take the graph.
class ExecutionPlan {
 public:
  /// `profile` as for `suggested_engines`.
  ExecutionPlan(const Engine& engine, std::vector<GraphRecorder::Binding> bindings,
                cudnnHandle_t handle, const GpuProfile* profile)
      : bindings_(std::move(bindings)), packs_(ids()) {
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.configuration());
    finalize(handle, profile);
  }

  /// From the `json()` of a plan for the same graph, GPU and cuDNN. Compiles nothing.
  ExecutionPlan(const std::string& json, std::vector<GraphRecorder::Binding> bindings,
                cudnnHandle_t handle)
      : bindings_(std::move(bindings)), packs_(ids()) {
    plan_.set(json_attribute, json);
    finalize(handle, nullptr);
  }

  /// Holds the code that was compiled for it.
  [[nodiscard]] std::string json() const { return plan_.text(json_attribute); }

  [[nodiscard]] std::size_t workspace_bytes() const {
    return static_cast<std::size_t>(
        plan_.value<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  }

  void enqueue(cudnnHandle_t handle, const Addresses& addresses, void* workspace) const {
    std::array<void*, most_tensors + 1> pointers;
    void** next = pointers.data();
    for (GraphRecorder::Binding& binding : bindings_)
      *next++ = binding.tensor ? addresses.of(*binding.tensor) : &binding.constant;
    *next = workspace;
    safednn::check(cudnnBackendExecute(handle, plan_.get(), packs_.get(pointers.data())),
                   "cudnnBackendExecute");
  }

 private:
  static constexpr std::size_t most_tensors = 32;
  static constexpr auto json_attribute = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;

  [[nodiscard]] std::vector<std::int64_t> ids() const {
    std::vector<std::int64_t> list;
    for (const GraphRecorder::Binding& binding : bindings_) list.push_back(binding.id);
    return list;
  }

  void finalize(cudnnHandle_t handle, const GpuProfile* profile) {
    Expects(bindings_.size() <= most_tensors);
    Expects(handle != nullptr || profile != nullptr);  // cuDNN crashes with neither.
    if (profile != nullptr) {
      plan_.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, profile->node());
    } else {
      plan_.set(plan_handle_attribute, handle);
    }
    plan_.finalize("planning");
  }

  BackendDescriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  mutable std::vector<GraphRecorder::Binding> bindings_;  // cuDNN takes no pointer to const.
  mutable VariantPacks packs_;
};

}  // namespace safednn::detail
