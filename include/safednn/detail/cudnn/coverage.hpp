#pragma once

// Where the project's sweeps have run. Elsewhere, the errata are only hearsay.

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>

#include "safednn/detail/cudnn/jobs.hpp"

namespace safednn::detail {

/// `cublas` is left out for a plan that cannot reach it.
inline bool is_covered(const Platform& on, std::optional<std::size_t> cublas) {
  constexpr int architecture = 90;
  constexpr std::array<std::size_t, 2> of_cudnn{91400, 91900};
  constexpr std::array<std::size_t, 1> of_cublas{130100};
  const auto has = [](const auto& versions, std::size_t version) {
    return std::find(versions.begin(), versions.end(), version) != versions.end();
  };
  return on.architecture == architecture && on.hardware == architecture &&
         has(of_cudnn, on.cudnn) && (!cublas || has(of_cublas, *cublas));
}

}  // namespace safednn::detail
