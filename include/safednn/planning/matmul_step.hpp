#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safednn/kernels/blas.hpp"
#include "safednn/planning/step.hpp"

namespace safednn::detail {

/// A step that cuBLASLt does. Its fallback is the algorithms that need no workspace.
inline Step matmul_step(std::string name, const Matmul& problem) {
  const auto candidates = [problem](const Target& target, const Policy& policy, Source source) {
    std::vector<Candidate> list;
    if (target.profile != nullptr) {
      list.push_back({[] { return "cuBLASLt"; }, nullptr, StepStatus::needs_device});
      return list;
    }
    constexpr std::uint64_t ample = 32 << 20;  // What NVIDIA recommends for Hopper.
    const auto matmul = std::make_shared<const BlasMatmul>(target.kernels->blas(), problem, policy);
    for (const BlasMatmul::Algorithm& algorithm :
         matmul->algorithms(source == Source::heuristics ? ample : 0, 8)) {
      const auto enqueue = [matmul, algorithm](const Launch& on) {
        matmul->enqueue(algorithm, on.addresses, on.workspace, on.stream);
      };
      list.push_back({[rank = list.size() + 1] { return message("cuBLASLt's choice ", rank); },
                      [enqueue, bytes = algorithm.workspaceSize] {
                        return Executable{enqueue, bytes};
                      }});
    }
    return list;
  };
  return {std::move(name), candidates, /*ranked=*/true};
}

}  // namespace safednn::detail
