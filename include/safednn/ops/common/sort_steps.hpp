#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "safednn/detail/kernels/sort.hpp"
#include "safednn/detail/planner/route.hpp"

namespace safednn::detail {

/// Sorts each tile of a row, and keeps its first k. While that drops most of the entries, it does
/// the same to the rest. Otherwise it merges the sorted runs in pairs.
inline void add_sort_steps(Route& route, const SortKernels& kernels) {
  constexpr std::int64_t tile = SortKernels::tile;
  const bool merges = kernels.k() > tile / 4;
  std::array<std::optional<TensorRef>, 2> buffers;  // No pass leaves more than an earlier one.
  SortPass pass{kernels.length(), 0, 0};
  for (std::size_t i = 0; i == 0 || pass.from; ++i) {
    const bool in_tiles = i == 0 || !merges;
    pass.group = in_tiles ? power_of_two_for(pass.count, tile) : 2 * pass.kept;
    pass.kept = std::min(pass.group, kernels.k());
    std::optional<TensorRef>& next = buffers[i % 2];
    if (pass.groups() == 1) {
      next.reset();
    } else if (!next) {
      next = route.scratch(DataType::int64, kernels.entries(pass.left()));
    }
    pass.to = next;
    route.add(in_tiles ? kernel_step("sort", kernels.sort_groups(pass))
                       : kernel_step("merge", kernels.merge_runs(pass)));
    pass.count = pass.left();
    pass.from = next;
  }
}

}  // namespace safednn::detail
