#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/detail/kernels/map.hpp"
#include "safednn/detail/planner/kernel_step.hpp"
#include "safednn/detail/planner/single_step.hpp"

namespace safednn::detail {

/// A call's buffers are its workspace, then its operands.
inline constexpr std::size_t workspace_buffer = 0;

/// The steps from `begin` up to `end` run in order, `trips` times over.
struct Loop {
  std::int64_t trips;
  std::size_t begin;
  std::size_t end;
};

/// How a step needs a tensor to lie.
struct Placement {
  Layout layout;
  std::size_t alignment = 1;

  [[nodiscard]] bool holds(const TensorRef& tensor) const {
    return tensor.layout == layout && tensor.alignment >= alignment;
  }
};

/// One way to compute a call: its steps, and the temporary tensors between them.
class Route {
 public:
  explicit Route(Policy policy, const Platform& platform = {})
      : policy_(std::move(policy)), platform_(platform) {}

  /// The planner enforces it in any case, but a route may suit itself to it.
  [[nodiscard]] const Policy& policy() const noexcept { return policy_; }

  /// For a route that can steer around an erratum. Its steps enforce them in any case.
  [[nodiscard]] const Platform& platform() const noexcept { return platform_; }

  /// What the workspace limit leaves for further temporaries.
  [[nodiscard]] std::size_t room() const noexcept {
    return policy_.max_workspace() - std::min(policy_.max_workspace(), arena_.used());
  }

  /// For a cost that its time does not show: it competes as if it took that much longer.
  struct Handicap {
    double factor = 1, microseconds = 0;
  };
  void set_handicap(const Handicap& handicap) noexcept { handicap_ = handicap; }
  [[nodiscard]] const Handicap& handicap() const noexcept { return handicap_; }

  /// Where temporaries are taken from.
  [[nodiscard]] Arena& arena() noexcept { return arena_; }
  [[nodiscard]] TensorRef scratch(DataType type, const Layout& layout) {
    return arena_.take(type, layout);
  }

  void add(SharedStep step) {
    steps_.push_back(std::move(step));
    loops_.back().end = steps_.size();
    asides_ = 0;
  }

  /// For a step after the one that writes the call's first result, which it does not touch.
  void add_aside(SharedStep step) {
    const std::size_t earlier = asides_;
    add(std::move(step));
    asides_ = earlier + 1;
  }

  void copy(const char* what, const TensorRef& from, const TensorRef& to) {
    add(epilogue_step(what, {}, from, to));
  }

  /// Applies `sequel` to `result`: in the last step if that can take it in, and else in place.
  void add_sequel(const Sequel& sequel, const TensorRef& result) {
    if (extend([&](const Step& last) { return last.followed_by(sequel, result); })) return;
    add(kernel_step("the chain", epilogue_kernel(Epilogue().followed_by(sequel), result, result)));
  }

  /// Has the last step, if it can, also gather the totals of the channels of `result`, and returns
  /// them.
  [[nodiscard]] std::optional<TensorRef> add_tally(bool of_moments, std::int64_t channels,
                                                   const TensorRef& result) {
    Tally tally{of_moments, channels, &arena_};
    extend([&](const Step& last) { return last.with_tally(tally, result); });
    return tally.parts;
  }

  /// In the last step if that can write it too, and else in one of its own.
  void add_copy(const ActivatedCopy& copy, const TensorRef& result) {
    if (extend([&](const Step& last) { return last.with_copy(copy, result); })) return;
    Epilogue then;
    then.activation = copy.activation;
    add(kernel_step("the activation", epilogue_kernel(then, result, copy.tensor)));
  }

  /// `tensor` if it lies as a step needs it to, or else a temporary that does.
  [[nodiscard]] TensorRef stand_in(const TensorRef& tensor, const Placement& need) {
    return need.holds(tensor) ? tensor : scratch(tensor.type, need.layout);
  }

  /// The same, holding the values of `tensor`.
  [[nodiscard]] TensorRef gathered(const TensorRef& tensor, const Placement& need) {
    const TensorRef result = stand_in(tensor, need);
    if (!need.holds(tensor)) copy("repack", tensor, result);
    return result;
  }

  /// Has `write` fill the stand-in of `tensor`, and brings the values back.
  void write_through(const TensorRef& tensor, const Placement& need,
                     FunctionRef<void(const TensorRef&)> write) {
    const TensorRef result = stand_in(tensor, need);
    write(result);
    if (!need.holds(tensor)) copy("unpack", result, tensor);
  }

  [[nodiscard]] TensorRef packed(const TensorRef& tensor) {
    return gathered(tensor, {tensor.shape()});
  }

  /// The temporaries that `write` takes end with it.
  void with_own_temporaries(FunctionRef<void()> write) {
    const Arena outer = arena_;
    write();
    most_used_ = std::max(most_used_, std::exchange(arena_, outer).used());
  }

  /// Covers `total` items in parts of at most `most`. `write(first, count)` adds the steps for one
  /// part, which a loop repeats on tensors that are `stepping`; it is called again for a remainder.
  /// Its temporaries end with it. Throws `Unsupported` inside another such loop, unless that
  /// has only one part, whose tensors must then not be `stepping`.
  void in_parts(std::int64_t total, std::int64_t most,
                FunctionRef<void(std::int64_t, std::int64_t)> write) {
    if (most >= total) return with_own_temporaries([&] { write(0, total); });
    require<Unsupported>(!std::exchange(in_parts_, true),
                         [] { return "one of its parts would have to be cut again"; });
    const std::int64_t part = most > 8 ? most - most % 8 : most;  // Keeps parts aligned.
    const auto loop = [&](std::int64_t trips, std::int64_t first, std::int64_t count) {
      loops_.push_back({trips, steps_.size(), steps_.size()});
      with_own_temporaries([&] { write(first, count); });
      loops_.push_back({1, steps_.size(), steps_.size()});
    };
    loop(total / part, 0, part);
    if (const std::int64_t rest = total % part; rest > 0) loop(1, total - rest, rest);
    in_parts_ = false;
  }

  [[nodiscard]] bool is_in_parts() const noexcept { return in_parts_; }

  /// Whether a step is cuDNN's or cuBLASLt's.
  [[nodiscard]] bool needs_library() const {
    return std::any_of(steps_.begin(), steps_.end(),
                       [](const SharedStep& step) { return step->needs_library(); });
  }

  [[nodiscard]] const std::vector<SharedStep>& steps() const noexcept { return steps_; }
  [[nodiscard]] const std::vector<Loop>& loops() const noexcept { return loops_; }
  [[nodiscard]] std::size_t scratch_bytes() const noexcept {
    return round_up(std::max(most_used_, arena_.used()), allocation_alignment);
  }

 private:
  /// Replaces the last step that is no aside, unless `longer` gives null for it.
  bool extend(FunctionRef<SharedStep(const Step&)> longer) {
    if (loops_.back().begin + asides_ >= steps_.size()) return false;
    SharedStep& last = steps_[steps_.size() - 1 - asides_];
    SharedStep both = longer(*last);
    if (!both) return false;
    last = std::move(both);
    return true;
  }

  std::vector<SharedStep> steps_;
  std::size_t asides_ = 0;
  std::vector<Loop> loops_{{1, 0, 0}};
  Policy policy_;
  Platform platform_;
  Arena arena_{workspace_buffer, allocation_alignment};
  std::size_t most_used_ = 0;
  Handicap handicap_;
  bool in_parts_ = false;
};

}  // namespace safednn::detail
