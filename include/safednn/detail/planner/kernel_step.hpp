#pragma once

// Steps on the library's own kernels.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/byproducts.hpp"
#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/detail/planner/step.hpp"

namespace safednn::detail {

class KernelStep final : public Step {
 public:
  /// What the id of every tiling starts with.
  static constexpr const char* tiling_prefix = "tile";

  /// One way for a kernel to share its work out.
  struct Tiling {
    std::string id;
    double microseconds;
  };

  /// Makes the kernel for one of the tilings. It gets a sequel only if the step has a result.
  using Maker = std::function<KernelCall(std::size_t, const Sequel&)>;

  /// Each makes the step anew with a byproduct, or returns null.
  struct Byproducts {
    std::function<SharedStep(const Sequel&, Tally&)> tally;
    std::function<SharedStep(const ActivatedCopy&)> copy;
  };

  /// `tilings` are best first, or none if there is no choice. `result` is what a sequel works on.
  KernelStep(std::string its_name, std::vector<Tiling> tilings, Maker make,
             const std::optional<TensorRef>& result, Byproducts byproducts = {}, Sequel sequel = {})
      : Step(std::move(its_name), tilings.empty() ? Provider::own : Provider::tilings),
        tilings_(std::move(tilings)),
        make_(std::move(make)),
        result_(result),
        byproducts_(std::move(byproducts)),
        sequel_(std::move(sequel)) {}

  [[nodiscard]] const std::vector<Tiling>& tilings() const noexcept { return tilings_; }
  [[nodiscard]] KernelCall call(std::size_t tiling = 0) const { return make_(tiling, sequel_); }

  [[nodiscard]] Candidates candidates(const Target& target, const Policy& /*policy*/,
                                      Source source) const override {
    if (source != Source::heuristics) return {};
    constexpr std::size_t most = 4;  // Each takes some tenths of a second to compile.
    Candidates list;
    for (std::size_t i = 0; i < std::clamp<std::size_t>(tilings_.size(), 1, most); ++i)
      list.push_back(Candidate::make<Offer>(*this, target, i));
    return list;
  }

  /// Without an `id`, the best.
  [[nodiscard]] SharedCandidate recall(const Target& target, const Policy& /*policy*/,
                                       const std::string& id) const override {
    const auto found = std::find_if(tilings_.begin(), tilings_.end(),
                                    [&](const Tiling& one) { return id.empty() || one.id == id; });
    require<Unsupported>(id.empty() || found != tilings_.end(),
                         [&] { return message("its kernel has no ", id, " for this problem"); });
    return Candidate::make<Offer>(*this, target,
                                  static_cast<std::size_t>(found - tilings_.begin()));
  }

  [[nodiscard]] std::optional<double> estimate(const Platform& on,
                                               const Policy& /*policy*/) const override {
    return tilings_.empty() ? on.capacity.microseconds(call().effort()) : tilings_[0].microseconds;
  }

  [[nodiscard]] SharedStep followed_by(const Sequel& sequel,
                                       const TensorRef& result) const override {
    constexpr std::size_t most_inputs = 8;  // They take registers, and room among the arguments.
    if (!writes(result) || !sequel_.empty() || sequel.inputs.size() > most_inputs) return nullptr;
    const std::optional<Sequel> seen = sequel.seen_as(result.layout, result_->layout);
    if (!seen) return nullptr;
    return make<KernelStep>(name + ", and the chain", tilings_, make_, result_, byproducts_, *seen);
  }

  [[nodiscard]] SharedStep with_tally(Tally& tally, const TensorRef& result) const override {
    return byproducts_.tally && writes_all(result) ? byproducts_.tally(sequel_, tally) : nullptr;
  }

  [[nodiscard]] SharedStep with_copy(const ActivatedCopy& copy,
                                     const TensorRef& result) const override {
    if (!byproducts_.copy || !writes_all(result) || !sequel_.empty()) return nullptr;
    return byproducts_.copy({copy.activation, copy.tensor.as(result_->layout)});
  }

  [[nodiscard]] bool needs_library() const noexcept override { return false; }

 private:
  static constexpr const char* too_large = "needs more shared memory than this GPU has";

  [[nodiscard]] bool writes(const TensorRef& result) const {
    return result_ && result_->buffer == result.buffer && result_->offset == result.offset &&
           result_->advance == 0 && result_->type == result.type;
  }

  [[nodiscard]] bool writes_all(const TensorRef& result) const {
    return writes(result) && result.layout.element_count() == result_->layout.element_count();
  }

  class Loaded final : public Executable {
   public:
    Loaded(const KernelCall& call, const Target& target) : call_(call) {
      const std::size_t before = target.kernels->compilations();
      kernel_ = target.kernels->get(call, target.stored_code);
      require<Unsupported>(kernel_->has_room_for(call), [] { return too_large; });
      code_key = kernel_->key();
      compiled = target.kernels->compilations() > before;
    }
    void enqueue(const Launch& on) const override {
      kernel_->launch(call_, on.addresses, on.stream);
    }
    [[nodiscard]] std::string code() const override { return kernel_->image(); }

   private:
    KernelCall call_;
    std::shared_ptr<const Kernel> kernel_;
  };

  class Offer final : public Candidate {
   public:
    Offer(const KernelStep& step, const Target& target, std::size_t tiling)
        : call_(step.call(tiling)), target_(target) {
      on_profile = StepStatus::offered;
      if (!step.tilings_.empty()) {
        id_ = step.tilings_[tiling].id;
        microseconds = step.tilings_[tiling].microseconds;
      }
      if (call_.gpus() == Gpus::all && call_.block_shape().shared_bytes == 0) return;
      const int architecture = target.platform().architecture;
      if (call_.gpus() == Gpus::hopper && architecture != 90) {
        objection = "needs a Hopper GPU";
      } else if (call_.gpus() == Gpus::from_ampere && architecture < 80) {
        objection = "needs the tensor cores of Ampere or a later GPU";
      } else if (call_.block_shape().shared_bytes > shared_bytes_of(architecture)) {
        objection = too_large;
      }
    }

    [[nodiscard]] std::string name() const override {
      return message("generic ", call_.name(), " kernel", id_.empty() ? "" : " (" + id_ + ')');
    }
    [[nodiscard]] std::string id() const override { return id_; }
    void anticipate() const override {
      if (objection == nullptr) target_.kernels->anticipate(call_, target_.stored_code);
    }
    [[nodiscard]] SharedExecutable prepare() const override {
      return Executable::make<Loaded>(call_, target_);
    }

   private:
    KernelCall call_;
    Target target_;
    std::string id_;
  };

  std::vector<Tiling> tilings_;
  Maker make_;
  std::optional<TensorRef> result_;
  Byproducts byproducts_;
  Sequel sequel_;
};

inline SharedStep kernel_step(std::string name, const KernelCall& call) {
  return Step::make<KernelStep>(
      std::move(name), std::vector<KernelStep::Tiling>(),
      [call](std::size_t /*tiling*/, const Sequel& /*sequel*/) { return call; }, std::nullopt);
}

/// For a kernel that writes all of `result`, and can take in a sequel.
inline SharedStep kernel_step(std::string name, const TensorRef& result,
                              std::function<KernelCall(const Sequel&)> make,
                              KernelStep::Byproducts byproducts = {}) {
  return Step::make<KernelStep>(
      std::move(name), std::vector<KernelStep::Tiling>(),
      [make = std::move(make)](std::size_t /*tiling*/, const Sequel& sequel) {
        return make(sequel);
      },
      result, std::move(byproducts));
}

inline SharedStep epilogue_step(std::string name, const Epilogue& epilogue, const TensorRef& sum,
                                const TensorRef& result) {
  return kernel_step(std::move(name), result, [=](const Sequel& sequel) {
    return epilogue_kernel(epilogue.followed_by(sequel), sum, result);
  });
}

/// For such a kernel with a choice of `tilings`, which are best first. Each has an `id()`, and its
/// estimated `microseconds`.
template <class Tiling, class Make>
SharedStep tiled_step(std::string name, const TensorRef& result, std::vector<Tiling> tilings,
                      Make make, KernelStep::Byproducts byproducts = {}) {
  std::vector<KernelStep::Tiling> named;
  named.reserve(tilings.size());
  for (const Tiling& one : tilings)
    named.push_back({KernelStep::tiling_prefix + one.id(), one.microseconds});
  return Step::make<KernelStep>(
      std::move(name), std::move(named),
      [all = std::move(tilings), make](std::size_t i, const Sequel& sequel) {
        return make(all.at(i), sequel);
      },
      result, std::move(byproducts));
}

}  // namespace safednn::detail
