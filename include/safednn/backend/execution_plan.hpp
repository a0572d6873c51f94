#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/assert>
#include <string>
#include <utility>
#include <vector>

#include "safednn/backend/engine.hpp"
#include "safednn/backend/graph_recorder.hpp"

namespace safednn::detail {

/// An engine made ready to run. Throws `CudnnError` if it turns out not to take the graph.
class ExecutionPlan {
 public:
  /// `profile` as for `suggested_engines`.
  ExecutionPlan(const Engine& engine, std::vector<GraphRecorder::Binding> bindings,
                cudnnHandle_t handle, const GpuProfile* profile)
      : bindings_(std::move(bindings)) {
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.configuration());
    finalize(handle, profile);
  }

  /// From the `json()` of a plan for the same graph, GPU and cuDNN. Compiles nothing.
  ExecutionPlan(const std::string& json, std::vector<GraphRecorder::Binding> bindings,
                cudnnHandle_t handle)
      : bindings_(std::move(bindings)) {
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
    std::array<std::int64_t, most_tensors> ids;
    std::array<void*, most_tensors> pointers;
    std::array<std::uint32_t, most_tensors> constants;
    const std::size_t count = bindings_.size();
    for (std::size_t i = 0; i < count; ++i) {
      ids[i] = bindings_[i].id;
      constants[i] = bindings_[i].constant;
      pointers[i] = bindings_[i].tensor ? addresses.of(*bindings_[i].tensor) : &constants[i];
    }
    const OwnedNode pack = create_node(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids.data(), count);
    set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers.data(), count);
    if (workspace != nullptr)
      set_attribute(pack.get(), CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &workspace, 1);
    check(cudnnBackendFinalize(pack.get()), "binding the operands");
    check(cudnnBackendExecute(handle, plan_.get(), pack.get()), "cudnnBackendExecute");
  }

 private:
  static constexpr std::size_t most_tensors = 32;
  static constexpr auto json_attribute = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;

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

  Node plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::vector<GraphRecorder::Binding> bindings_;
};

}  // namespace safednn::detail
