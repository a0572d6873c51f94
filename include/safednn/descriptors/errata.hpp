#pragma once

// The faults of cuDNN's versions, which plans and descriptor calls alike keep clear of.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "safednn/specs/convolution.hpp"

namespace safednn::detail {

/// Whether this convolution engine is known to give wrong results in this cuDNN. The table
/// follows the engines that PyTorch excludes.
inline bool is_known_wrong(Pass pass, std::size_t spatial_rank, std::int64_t engine,
                           std::size_t cudnn_version) {
  struct Erratum {
    Pass pass;
    std::size_t least_rank;
    std::int64_t engine;
    std::size_t first_version;
    std::size_t fixed_version;
  };
  constexpr std::size_t never = std::numeric_limits<std::size_t>::max();
  constexpr std::array<Erratum, 3> errata{{{Pass::backward_data, 3, 23, 0, never},
                                           {Pass::forward, 3, 23, 90800, 91600},
                                           {Pass::forward, 1, 5, 92301, 92500}}};
  return std::any_of(errata.begin(), errata.end(), [&](const Erratum& erratum) {
    return erratum.pass == pass && spatial_rank >= erratum.least_rank && erratum.engine == engine &&
           cudnn_version >= erratum.first_version && cudnn_version < erratum.fixed_version;
  });
}

/// Whether this cuDNN must not even be asked about this pass. In 9.14, data-gradient engine 76 may
/// hang or fault on it, or divide by zero while the heuristics consider it; 9.19 is sound.
inline bool is_known_to_crash(Pass pass, const Window& window, std::size_t cudnn_version) {
  std::size_t strided = 0;
  bool dilated = false;
  for (const WindowAxis& axis : window) {
    strided += axis.stride > 1 ? 1U : 0U;
    dilated = dilated || axis.dilation > 1;
  }
  return pass == Pass::backward_data && strided == 3 && dilated && cudnn_version < 91900;
}

/// Whether layer and RMS norm may refuse operands that are aligned as their graph says. In 9.14,
/// engine 6 plans for 16 bytes and then executes only at 128; 9.19 is sound.
inline bool is_norm_known_to_overalign(std::size_t cudnn_version) { return cudnn_version < 91900; }

/// Whether fused attention is known to give wrong results. `plain` is without lengths, a bias or a
/// bottom-right diagonal, whose rows may see nothing, which cuDNN handles from 9.10 on.
inline bool is_attention_known_wrong(std::size_t cudnn_version, bool sliding_window, bool plain) {
  if (cudnn_version < 91000) return !plain || sliding_window;
  return cudnn_version <= 91001 || (cudnn_version == 91400 && sliding_window);
}

}  // namespace safednn::detail
