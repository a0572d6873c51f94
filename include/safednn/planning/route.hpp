#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "safednn/cuda/any_view.hpp"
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
  explicit Route(std::size_t workspace_limit) noexcept : workspace_limit_(workspace_limit) {}

  /// For a route that can work in smaller pieces. The planner enforces it in any case.
  [[nodiscard]] std::size_t workspace_limit() const noexcept { return workspace_limit_; }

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
  std::size_t workspace_limit_;
  std::size_t in_use_ = 0;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace safednn::detail
