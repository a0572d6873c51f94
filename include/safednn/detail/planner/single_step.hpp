#pragma once

// Steps that can be done in one way only.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "safednn/detail/cudnn/planned_call.hpp"
#include "safednn/detail/planner/step.hpp"

namespace safednn::detail {

/// A derived class has only `prepare` to write.
class SingleStep : public Step {
 public:
  SingleStep(std::string its_name, std::string engine, StepStatus on_profile) noexcept
      : Step(std::move(its_name), Provider::own),
        engine_(std::move(engine)),
        on_profile_(on_profile) {}

  [[nodiscard]] Candidates candidates(const Target& target, const Policy& /*policy*/,
                                      Source source) const final {
    if (source != Source::heuristics) return {};
    return {Candidate::make<Only>(*this, target)};
  }

 private:
  [[nodiscard]] virtual SharedExecutable prepare(const Target& target) const = 0;

  class Only final : public Candidate {
   public:
    Only(const SingleStep& step, const Target& target) : step_(step), target_(target) {
      on_profile = step.on_profile_;
    }
    [[nodiscard]] std::string name() const override { return step_.engine_; }
    [[nodiscard]] SharedExecutable prepare() const override { return step_.prepare(target_); }

   private:
    const SingleStep& step_;
    Target target_;
  };

  std::string engine_;
  StepStatus on_profile_;
};

/// Whatever a function enqueues, which as a rule takes no time.
class HostStep final : public SingleStep {
 public:
  using Action = std::function<void(const Launch&)>;

  HostStep(std::string its_name, std::string engine, Action action)
      : SingleStep(std::move(its_name), std::move(engine), StepStatus::planned),
        ready_(Executable::make<Ready>(std::move(action))) {}

  [[nodiscard]] std::optional<double> estimate(const Platform& /*on*/,
                                               const Policy& /*policy*/) const override {
    return 0;
  }
  [[nodiscard]] bool needs_library() const noexcept override { return false; }

 private:
  class Ready final : public Executable {
   public:
    explicit Ready(Action action) noexcept : action_(std::move(action)) {}
    void enqueue(const Launch& on) const override { action_(on); }

   private:
    Action action_;
  };

  [[nodiscard]] SharedExecutable prepare(const Target& /*target*/) const override { return ready_; }

  SharedExecutable ready_;
};

/// A call of cuDNN's descriptor API.
class DescriptorStep final : public SingleStep {
 public:
  explicit DescriptorStep(CudnnCall call)
      : SingleStep("call", call.name, StepStatus::needs_device), call_(std::move(call)) {}

 private:
  class Ready final : public Executable {
   public:
    Ready(CudnnCall call, cudnnHandle_t handle) : call_(std::move(call)) {
      if (call_.ask_workspace)
        safednn::check(call_.ask_workspace(handle, &workspace_bytes), "asking for the workspace");
    }
    void enqueue(const Launch& on) const override {
      safednn::check(call_.enqueue({on.handle, on.addresses, on.workspace, workspace_bytes}),
                     call_.name);
    }

   private:
    CudnnCall call_;
  };

  [[nodiscard]] SharedExecutable prepare(const Target& target) const override {
    return Executable::make<Ready>(call_, target.handle);
  }

  CudnnCall call_;
};

inline SharedStep descriptor_step(CudnnCall call) {
  return Step::make<DescriptorStep>(std::move(call));
}

}  // namespace safednn::detail
