#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/cuda/operand_check.hpp"
#include "safednn/kernels/map.hpp"
#include "safednn/planning/step.hpp"

namespace safednn::detail {

/// A call's buffers are its workspace, then its operands.
inline constexpr std::size_t workspace_buffer = 0;

/// Steps that run in order, `trips` times over.
template <class Item>
struct Loop {
  std::int64_t trips;
  std::vector<Item> body;
};

/// One way to compute a call: its steps, and the temporary tensors between them.
class Route {
 public:
  /// A temporary tensor in the workspace.
  [[nodiscard]] TensorRef scratch(DataType type, const Layout& layout) {
    const auto offset = static_cast<std::int64_t>(in_use_);
    in_use_ += round_up(span_bytes(type, layout), allocation_alignment);
    scratch_bytes_ = std::max(scratch_bytes_, in_use_);
    return {workspace_buffer, type, layout, allocation_alignment, offset};
  }

  void add(Step step) { loops_.back().body.push_back(std::move(step)); }

  void copy(const char* what, const TensorRef& from, const TensorRef& to) {
    add(kernel_step(what, copy_kernel(from, to)));
  }

  /// Runs the steps that `body` adds `trips` times, on one plan each. Its temporaries end with it.
  void repeat(std::int64_t trips, const std::function<void()>& body) {
    if (trips == 0) return;
    const std::size_t outer = in_use_;
    loops_.push_back({trips, {}});
    body();
    loops_.push_back({1, {}});
    in_use_ = outer;
  }

  [[nodiscard]] const std::vector<Loop<Step>>& loops() const noexcept { return loops_; }
  [[nodiscard]] std::size_t scratch_bytes() const noexcept { return scratch_bytes_; }

 private:
  std::vector<Loop<Step>> loops_{{1, {}}};
  std::size_t in_use_ = 0;
  std::size_t scratch_bytes_ = 0;
};

/// One call of an operation, as the planner takes it: its operands, and its routes, best first.
struct Problem {
  struct Option {
    std::string name;
    std::function<void(Route&)> write;  ///< Called only if the route is tried.

    /// Taken only if no earlier route works, and never timed against one.
    bool last_resort = false;
  };

  explicit Problem(const char* call_name) noexcept : call(call_name) {}

  /// Declares the next operand.
  [[nodiscard]] TensorRef operand(const Parameter& parameter) {
    parameters.push_back(parameter);
    return {parameters.size(), parameter.type, parameter.layout, parameter.alignment};
  }

  void route(std::string name, std::function<void(Route&)> write) {
    routes.push_back({std::move(name), std::move(write)});
  }

  void last_resort(std::string name, std::function<void(Route&)> write) {
    routes.push_back({std::move(name), std::move(write), true});
  }

  const char* call;
  std::vector<Parameter> parameters;
  std::vector<Option> routes;
};

}  // namespace safednn::detail
