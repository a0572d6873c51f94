#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/cudnn/costs.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/kernels/plain_product.hpp"
#include "safednn/detail/kernels/row_reduction_kernel.hpp"
#include "safednn/detail/planner/call_definition.hpp"

namespace safednn::detail {

inline ProductJob job_of(const BlasProduct& product) {
  ProductJob job = product_job(product.a, product.b, product.result);
  if (product.addend) job.tile_bytes = std::max(job.tile_bytes, tile_bytes(*product.addend));
  job.bias = product.bias.has_value();
  job.relu = product.relu;
  return job;
}

/// A step that cuBLASLt does. Its fallback is the algorithms that need no workspace.
class MatmulStep final : public Step {
 public:
  static constexpr std::size_t ample_workspace = 32 << 20;  // NVIDIA recommends it for Hopper.

  MatmulStep(std::string its_name, const BlasProduct& problem)
      : Step(std::move(its_name), Provider::blas), problem_(problem) {}

  [[nodiscard]] Candidates candidates(const Target& target, const Policy& policy,
                                      Source source) const override {
    if (source == Source::slow_heuristics) return {};
    const Platform platform = target.platform();
    require_sound(platform, job_of(problem_));
    if (target.profile != nullptr)
      return {Candidate::make<Choice>(nullptr, BlasMatmul::Algorithm(), nullptr)};
    const auto matmul = describe(target, policy);
    Candidates list;
    for (const auto& algorithm :
         matmul->algorithms(source == Source::fallback ? 0 : ample_workspace, 8)) {
      list.push_back(offer(matmul, algorithm, platform, policy));
      if (list.back()->objection == nullptr) continue;
      if (SharedCandidate mended = with_other_splits(matmul, algorithm, platform, policy))
        list.push_back(std::move(mended));
    }
    return list;
  }

  [[nodiscard]] SharedCandidate recall(const Target& target, const Policy& policy,
                                       const std::string& id) const override {
    const Platform platform = target.platform();
    require_sound(platform, job_of(problem_));
    const auto matmul = describe(target, policy);
    return offer(matmul, matmul->algorithm_from(id), platform, policy);
  }

  [[nodiscard]] std::optional<double> estimate(const Platform& on,
                                               const Policy& policy) const override {
    const double bytes = distinct_bytes(problem_.a) + distinct_bytes(problem_.b) +
                         distinct_bytes(problem_.result) * (problem_.addend ? 2 : 1);
    return estimate_of(job_of(problem_), bytes, on, policy);
  }

  [[nodiscard]] Isolator isolator() const override {
    return [given = problem_](std::vector<CallDefinition>& calls) {
      BlasProduct product = given;
      CallDefinition& call = calls.emplace_back(CallVariant{Call::forward}, product.a.type, 1);
      call.take_over(product.a, Access::read);
      call.take_over(product.b, Access::read);
      call.take_over(product.result, Access::write);
      if (product.addend) call.take_over(*product.addend, Access::read);
      if (product.bias) call.take_over(*product.bias, Access::read);
      call.isolate(make<MatmulStep>("multiply", product),
                   RowReductionKernel(product_rows(product)).call());
    };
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
    Choice(SharedMatmul matmul, const BlasMatmul::Algorithm& algorithm,
           const char* its_objection) noexcept
        : matmul_(std::move(matmul)), algorithm_(algorithm) {
      objection = its_objection;
      on_profile = StepStatus::needs_device;
    }
    [[nodiscard]] std::string name() const override {
      if (!matmul_) return "cuBLASLt";
      const BlasMatmul::Traits traits = matmul_->traits_of(algorithm_);
      return message("cuBLASLt's algorithm ", traits.id, " (",
                     Hash().add(matmul_->settings_of(algorithm_)).text().substr(0, 6),
                     traits.splits > 1 ? message(", split-K ", traits.splits) : "", ')');
    }
    [[nodiscard]] std::string family() const override {
      return matmul_ ? message("algorithm ", matmul_->traits_of(algorithm_).id) : "cuBLASLt";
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

  [[nodiscard]] SharedCandidate offer(const SharedMatmul& matmul,
                                      const BlasMatmul::Algorithm& algorithm,
                                      const Platform& platform, const Policy& policy) const {
    const BlasMatmul::Traits traits = matmul->traits_of(algorithm);
    ProductJob job = job_of(problem_);
    job.algorithm = traits.id;
    job.splits = traits.splits;
    const Erratum* const erratum = find_erratum(platform, job);
    const bool rounds = traits.splits > 1 && traits.adds_parts_in_result &&
                        is_16_bit_float(problem_.result.type) &&
                        !policy.allows_reduced_precision_sums();
    return Candidate::make<Choice>(matmul, algorithm,
                                   erratum != nullptr ? erratum->fault
                                   : rounds           ? sums_in_reduced_precision
                                                      : nullptr);
  }

  /// The same kernel with the most splits, short of its own, that nothing objects to; or null. The
  /// heuristics may offer nothing but a faulty split, and the next lower one is about as fast.
  [[nodiscard]] SharedCandidate with_other_splits(const SharedMatmul& matmul,
                                                  const BlasMatmul::Algorithm& algorithm,
                                                  const Platform& platform,
                                                  const Policy& policy) const {
    for (std::int32_t splits = matmul->traits_of(algorithm).splits - 1; splits > 0; --splits) {
      try {
        SharedCandidate other =
            offer(matmul, matmul->with_splits(algorithm, splits), platform, policy);
        if (other->objection == nullptr) return other;
      } catch (const Unsupported&) {  // A kernel need not take every number.
      }
    }
    return nullptr;
  }

  BlasProduct problem_;
};

inline SharedStep matmul_step(std::string name, const BlasProduct& problem) {
  return Step::make<MatmulStep>(std::move(name), problem);
}

}  // namespace safednn::detail
