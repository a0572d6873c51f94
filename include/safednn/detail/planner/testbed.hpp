#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/cuda/event.hpp"
#include "safednn/detail/cuda/recording.hpp"
#include "safednn/detail/cuda/transfer.hpp"
#include "safednn/detail/kernels/difference.hpp"
#include "safednn/detail/planner/context_state.hpp"
#include "safednn/detail/planner/meter.hpp"
#include "safednn/detail/planner/planner.hpp"

namespace safednn::detail {

/// Runs plans to time or to check them: on operands of its own, so that the caller's are never
/// touched, and by graph replay, so that it times the GPU and not the launches.
class Testbed final : public Meter {
 public:
  /// Throws `OutOfMemory` if there is no room for the operands.
  Testbed(ContextState& context, const CallDefinition& call)
      : context_(context),
        stream_(context.handle.stream()),
        call_(call),
        parameters_(call.parameters()),
        buffers_{nullptr} {
    for (const Parameter& parameter : parameters_) {
      operands_.push_back(allocate(parameter.type, parameter.layout.span()));
      buffers_.push_back(ViewAccess::address(operands_.back()));
    }
  }

  /// For timing too. The context's stream may be a default one, which cannot be captured, so
  /// `recorder` has another.
  Testbed(ContextState& context, const Handle& recorder, const CallDefinition& call)
      : Testbed(context, call) {
    recorder_ = &recorder;
  }

  /// Starts to compile the kernels of `differences`.
  static void anticipate(KernelCache& kernels, const std::vector<Parameter>& parameters) {
    for (const Parameter& parameter : parameters) {
      if (!is_floating_point(parameter.type)) continue;
      const TensorRef values{0, parameter.type, {1}, allocation_alignment};
      kernels.anticipate(whole_numbers_kernel(values, {}, 0));
      if (parameter.access != Access::read)
        kernels.anticipate(
            difference_kernel(values, values, {0, DataType::float32, {1}, allocation_alignment}));
    }
  }

  /// A graph has no part on the host.
  [[nodiscard]] static bool can_replay(const std::vector<Parameter>& parameters) {
    return std::none_of(parameters.begin(), parameters.end(),
                        [](const Parameter& one) { return one.on_host(); });
  }

  [[nodiscard]] Run run_once(const Plan& plan) override {
    fill_for_timing();
    run(plan);  // Loads the kernels.
    const auto before = now();
    const Event start(stream_);
    run(plan);
    const Event end(stream_);
    const std::chrono::duration<double, std::micro> launching = now() - before;
    return {end.since(start).count(), launching.count()};
  }

  [[nodiscard]] std::unique_ptr<Stopwatch> stopwatch(const Plan& plan, int repeats) override {
    Expects(recorder_ != nullptr);
    fill_for_timing();
    reserve(plan.workspace_bytes());
    Recording recording(recorder_->stream(), [&] {
      for (int i = 0; i < repeats; ++i)
        plan.enqueue(recorder_->get(), recorder_->stream().get(), buffers_);
    });
    return std::make_unique<Replayer>(stream_, std::move(recording), repeats, workspace_);
  }

  [[nodiscard]] std::vector<Difference> differences(const Plan& a, const Plan& b,
                                                    std::optional<double> density) override {
    workspace_.reset();  // The largest candidate's may leave no room for the copies.
    fill_afresh(density);
    run(a);
    const std::vector<AnyView> copies = copies_of([&](std::size_t i) { return is_compared(i); });
    fill_afresh(density);
    const std::vector<AnyView> before = copies_of([&](std::size_t i) {
      return b.is_sample && is_compared(i) && parameters_[i].access == Access::accumulate;
    });
    run(b);
    std::vector<Difference> found;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (is_compared(i)) found.push_back(compare(copies[i], operands_[i], b.is_sample, before[i]));
    }
    return found;
  }

 private:
  class Replayer final : public Stopwatch {
   public:
    Replayer(const Stream& stream, Recording recording, int repeats,
             std::shared_ptr<Storage> workspace) noexcept
        : stream_(stream),
          recording_(std::move(recording)),
          repeats_(repeats),
          workspace_(std::move(workspace)) {}

    [[nodiscard]] double microseconds() override {
      recording_.launch(stream_);  // Keeps the GPU busy while the host enqueues what is timed.
      const Event start(stream_);
      recording_.launch(stream_);
      return Event(stream_).since(start).count() / repeats_;
    }

   private:
    const Stream& stream_;
    Recording recording_;
    int repeats_;
    std::shared_ptr<Storage> workspace_;
  };

  [[nodiscard]] AnyView allocate(DataType type, std::int64_t count) const {
    return ViewAccess::allocate(context_.allocator, type, {count});
  }

  void reserve(std::size_t bytes) {
    if (bytes == 0 || (workspace_ && bytes <= workspace_->bytes())) return;
    workspace_.reset();
    workspace_ = std::make_shared<Storage>(context_.allocator, bytes);
    buffers_[workspace_buffer] = workspace_->data();
  }

  void run(const Plan& plan) {
    reserve(plan.workspace_bytes());
    plan.enqueue(context_.handle.get(), stream_.get(), buffers_);
  }

  void fill_for_timing() {
    if (std::exchange(holds_noise_, true)) return;
    for (std::size_t i = 0; i < operands_.size(); ++i)
      parameters_[i].rises_to ? fill_rising(i) : fill_with_noise(i);
  }

  void fill_afresh(std::optional<double> density) {
    fill_operands(density, /*only_results=*/false);
    if (!call_.primer) return;
    if (!primer_) {
      Planner planner({context_.handle.get(), &context_.kernels}, Policy(), call_);
      const std::optional<Draft> draft = planner.try_route(*call_.primer);
      require<Unsupported>(draft.has_value(),
                           [] { return "its forward pass could not be planned"; });
      primer_ = draft->plan();
    }
    run(*primer_);
    fill_operands(density, /*only_results=*/true);
  }

  /// With NaN in what a plan must write. Lengths and masks hide some elements, so that a plan which
  /// ignores them shows.
  void fill_operands(std::optional<double> density, bool only_results) {
    holds_noise_ = false;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      if (only_results && parameter.access == Access::read) continue;
      if (parameter.access == Access::write) {
        fill(operands_[i], 0xff);
      } else if (parameter.rises_to) {
        fill_rising(i);
      } else if (is_floating_point(parameter.type) && density) {
        draw(i, {-1, 2, 2, *density});
      } else if (parameter.type == DataType::int32) {
        draw(i, {1, 1, 61, 1});
      } else if (parameter.type == DataType::uint8 && parameter.layout.rank() > 1) {
        draw(i, {1, 0, 1, 0.75});
      } else {
        fill_with_noise(i);
      }
    }
  }

  /// Those of the other operands are empty.
  [[nodiscard]] std::vector<AnyView> copies_of(FunctionRef<bool(std::size_t)> is_wanted) const {
    std::vector<AnyView> copies;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const AnyView& operand = operands_[i];
      copies.push_back(allocate(operand.type(), is_wanted(i) ? operand.shape()[0] : 0));
      copy(ViewAccess::address(copies.back()), operand.data(), span_bytes(copies.back()));
    }
    return copies;
  }

  [[nodiscard]] bool is_compared(std::size_t i) const {
    return parameters_[i].access != Access::read && is_floating_point(parameters_[i].type) &&
           !operands_[i].shape().empty();
  }

  static TensorRef ref(std::size_t buffer, const AnyView& view) {
    return {buffer, view.type(), view.layout(), allocation_alignment};
  }

  void launch(const KernelCall& call, gsl::span<void* const> buffers) const {
    context_.kernels.get(call)->launch(call, {buffers}, stream_.get());
  }

  void draw(std::size_t i, const WholeNumbers& numbers) const {
    if (operands_[i].shape().empty()) return;
    launch(whole_numbers_kernel(ref(1 + i, operands_[i]), numbers, Integer(1 + i)), buffers_);
  }

  [[nodiscard]] Difference compare(const AnyView& a, const AnyView& b, bool is_sample,
                                   const AnyView& before) const {
    const AnyView figures = allocate(DataType::float32, sizeof(Difference) / sizeof(float));
    fill(figures, 0);
    const std::array buffers{ViewAccess::address(a), ViewAccess::address(b),
                             ViewAccess::address(figures), ViewAccess::address(before)};
    launch(difference_kernel(ref(0, a), ref(1, b), ref(2, figures), is_sample,
                             before.shape().empty() ? std::nullopt : std::optional(ref(3, before))),
           buffers);
    Difference found;
    copy_to_host(stream_, figures, &found);
    return found;
  }

  void fill_rising(std::size_t i) const {
    const std::int64_t count = operands_[i].shape()[0], last = *parameters_[i].rises_to;
    std::vector<std::int32_t> values;
    for (std::int64_t at = 0; at < count; ++at)
      values.push_back(static_cast<std::int32_t>(at * last / std::max<std::int64_t>(count - 1, 1)));
    copy_from_host(stream_, values.data(), operands_[i]);
  }

  /// Random values, since a GPU runs faster on zeros, and small ones, so that no sum overflows.
  /// Other bytes make a mask that hides nothing, lengths that fill the tensor, and small floats.
  void fill_with_noise(std::size_t i) const {
    const AnyView& memory = operands_[i];
    if (!is_floating_point(memory.type())) return fill(memory, 0x2c);
    with_float_type(memory.type(), [&](auto zero) { scatter<decltype(zero)>(i); });
  }

  template <class T>
  void scatter(std::size_t i) const {
    std::array<T, 4099> sample;  // A prime, so that no stride sees a pattern.
    auto state = static_cast<std::uint32_t>(1 + i);
    for (T& value : sample) {
      state = state * 1664525U + 1013904223U;
      value = element_cast<T>((state * 0x1p-31 - 1) * parameters_[i].largest_noise);
    }
    repeat(sample.data(), Integer(sample.size()), operands_[i]);
  }

  /// Uploads the sample, and doubles it on the device until `memory` is full.
  void repeat(const void* sample, std::int64_t count, const AnyView& memory) const {
    const AnyView first = memory.slice(0, 0, std::min(count, memory.shape()[0]));
    copy_from_host(stream_, sample, first);
    auto* const data = static_cast<std::byte*>(ViewAccess::address(memory));
    const std::size_t bytes = span_bytes(memory);
    for (std::size_t done = span_bytes(first); done < bytes; done *= 2)
      copy(data + done, data, std::min(done, bytes - done));
  }

  void fill(const AnyView& memory, int byte) const {
    if (memory.shape().empty()) return;
    safednn::check(cudaMemsetAsync(memory.mutable_data(), byte, span_bytes(memory), stream_.get()),
                   "cudaMemsetAsync");
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes == 0) return;
    safednn::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_.get()),
                   "cudaMemcpyAsync");
  }

  ContextState& context_;
  const Stream& stream_;
  const Handle* recorder_ = nullptr;
  const CallDefinition& call_;
  const std::vector<Parameter>& parameters_;
  std::optional<Plan> primer_;
  std::vector<AnyView> operands_;
  std::shared_ptr<Storage> workspace_;
  std::vector<void*> buffers_;
  bool holds_noise_ = false;
};

}  // namespace safednn::detail
