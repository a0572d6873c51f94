#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "safednn/core/hash.hpp"
#include "safednn/kernels/blas.hpp"
#include "safednn/planning/step.hpp"

namespace safednn::detail {

/// A step that cuBLASLt does. Its fallback is the algorithms that need no workspace.
class MatmulStep final : public Step {
 public:
  MatmulStep(std::string its_name, const BlasProduct& problem)
      : Step(std::move(its_name), Provider::blas), problem_(problem) {}

  [[nodiscard]] Candidates candidates(const Target& target, const Policy& policy,
                                      Source source) const override {
    if (source == Source::slow_heuristics) return {};
    if (target.profile != nullptr)
      return {Candidate::make<Choice>(nullptr, BlasMatmul::Algorithm())};
    constexpr std::uint64_t ample = 32 << 20;  // What NVIDIA recommends for Hopper.
    const auto matmul = describe(target, policy);
    Candidates list;
    for (const auto& algorithm : matmul->algorithms(source == Source::fallback ? 0 : ample, 8))
      list.push_back(Candidate::make<Choice>(matmul, algorithm));
    return list;
  }

  [[nodiscard]] SharedCandidate recall(const Target& target, const Policy& policy,
                                       const std::string& id) const override {
    const auto matmul = describe(target, policy);
    return Candidate::make<Choice>(matmul, matmul->algorithm_from(id));
  }

 private:
  using SharedMatmul = std::shared_ptr<const BlasMatmul>;

  class Ready final : public Executable {
   public:
    Ready(SharedMatmul matmul, const BlasMatmul::Algorithm& algorithm) noexcept
        : Executable(algorithm.workspaceSize), matmul_(std::move(matmul)), algorithm_(algorithm) {}
    void enqueue(const Launch& on) const override {
      matmul_->enqueue(algorithm_, on.addresses, on.workspace, on.stream);
    }

   private:
    SharedMatmul matmul_;
    BlasMatmul::Algorithm algorithm_;
  };

  /// On a profile, there is no `matmul`.
  class Choice final : public Candidate {
   public:
    Choice(SharedMatmul matmul, const BlasMatmul::Algorithm& algorithm) noexcept
        : matmul_(std::move(matmul)), algorithm_(algorithm) {
      on_profile = StepStatus::needs_device;
    }
    [[nodiscard]] std::string name() const override {
      return matmul_ ? "cuBLASLt's algorithm " + Hash().add(id()).text().substr(0, 6) : "cuBLASLt";
    }
    [[nodiscard]] std::string id() const override {
      return matmul_ ? matmul_->text_of(algorithm_) : "";
    }
    [[nodiscard]] SharedExecutable prepare() const override {
      return Executable::make<Ready>(matmul_, algorithm_);
    }

   private:
    SharedMatmul matmul_;
    BlasMatmul::Algorithm algorithm_;
  };

  [[nodiscard]] SharedMatmul describe(const Target& target, const Policy& policy) const {
    return std::make_shared<const BlasMatmul>(target.kernels->blas(), problem_, policy);
  }

  BlasProduct problem_;
};

inline SharedStep matmul_step(std::string name, const BlasProduct& problem) {
  return Step::make<MatmulStep>(std::move(name), problem);
}

}  // namespace safednn::detail
