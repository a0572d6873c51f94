#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <utility>
#include <vector>

#include "safednn/detail/planner/route.hpp"
#include "safednn/detail/planner/step.hpp"

namespace safednn::detail {

/// A route with an executable for each step. Its workspace is the route's temporaries, then room
/// that the steps use in turn.
struct Plan {
  std::vector<SharedExecutable> steps;
  std::vector<Loop> loops;
  std::size_t scratch_bytes = 0;
  std::vector<std::pair<std::size_t, Isolator>> products{};  ///< The steps that have one.
  bool is_sample = false;  ///< It writes only some of its results, to check another plan.

  [[nodiscard]] std::size_t workspace_bytes() const noexcept {
    std::size_t most = 0;
    for (const SharedExecutable& step : steps) most = std::max(most, step->workspace_bytes);
    return scratch_bytes + most;
  }

  /// The executor. `stream` is the handle's. Without `faults`, values out of range go unreported.
  void enqueue(cudnnHandle_t handle, cudaStream_t stream, gsl::span<void* const> buffers,
               FaultRecord* faults = nullptr, const double* number = nullptr) const {
    Launch launch{handle,
                  stream,
                  {buffers, 0, faults, number},
                  static_cast<std::byte*>(buffers[workspace_buffer]) + scratch_bytes};
    std::int64_t& trip = launch.addresses.trip;
    for (const Loop& loop : loops) {
      for (trip = 0; trip < loop.trips; ++trip) {
        for (std::size_t i = loop.begin; i < loop.end; ++i) steps[i]->enqueue(launch);
      }
    }
  }
};

}  // namespace safednn::detail
