#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <gsl/assert>
#include <gsl/span>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/cuda/extras.hpp"
#include "safednn/planning/arguments.hpp"
#include "safednn/planning/build.hpp"
#include "safednn/planning/context.hpp"

namespace safednn {
template <class Op>
class Saved;
template <class Op>
class Dynamic;
}  // namespace safednn

namespace safednn::detail {

/// The base of every built operation: its plans, and the one way to run them. Move-only.
class Operation {
 public:
  Operation(Operation&&) noexcept = default;
  Operation& operator=(Operation&&) noexcept = default;

  /// Each call's route, engines and workspace, who chose them, and what was rejected and why.
  [[nodiscard]] Report explain() const { return state().report; }

  /// What an `sd::workspace(...)` must hold to serve any call of this operation.
  [[nodiscard]] std::size_t workspace_bytes() const {
    std::size_t most = 0;
    for (const Call& call : state().calls) most = std::max(most, call.workspace_bytes);
    return most;
  }

 protected:
  Operation(const Context& gpu, const Request& request)
      : Operation(gpu, request, [&](const Request& one) { return plan_on(*gpu.state(), one); },
                  {}) {}

  /// `constants` are what the plans read besides a call's operands.
  Operation(const Context& gpu, const Request& request, Planning planning,
            std::vector<AnyView> constants)
      : state_(std::make_shared<State>()) {
    Plans planned = plan_and_reserve(request, *gpu.state(), planning);
    state_->constants = std::move(constants);
    state_->name = request.operation;
    state_->context = gpu.state();
    state_->may_be_evicted = request.loan != nullptr;
    state_->report = std::move(planned.report);
    for (std::size_t i = 0; i < request.calls.size(); ++i) {
      const Problem& problem = request.calls[i];
      Expects(problem.parameters().size() <= most_operands);
      const std::size_t bytes = planned.plans[i].workspace_bytes();
      state_->calls.push_back({message(request.operation, '.', problem.name()),
                               problem.parameters(), std::move(planned.plans[i]), bytes});
    }
  }
  ~Operation() = default;

  [[nodiscard]] const char* name() const { return state().name; }
  void require_alive() const { alive(state_, "operation"); }
  [[nodiscard]] const Allocator& allocator() const { return state().context->allocator; }
  [[nodiscard]] Turn turn() const { return Turn(state().context->user); }

  /// Checks the operands of the request's call number `index`, and enqueues it. Parameters past
  /// `positional` are looked up in `extras` by name.
  template <class T>
  void run(std::size_t index, const Positional& positional, const Extras<T>& extras) const {
    const Call& call = state().calls[index];
    in_call(call.name.c_str(), [&] {
      Arguments arguments(call.parameters, positional.views());
      extras.for_each([&](const Extra<T>& extra) { arguments.add(extra.name(), extra.view()); });
      execute(call, arguments);
    });
  }

 private:
  template <class>
  friend class safednn::Saved;
  template <class>
  friend class safednn::Dynamic;

  [[nodiscard]] std::shared_ptr<const void> identity() const { return alive(state_, "operation"); }

  struct Call {
    std::string name;
    std::vector<Parameter> parameters;
    Plan plan;
    std::size_t workspace_bytes;
  };

  struct State {
    const char* name = nullptr;
    std::shared_ptr<ContextState> context;
    std::vector<Call> calls;
    std::vector<AnyView> constants;
    Report report;
    Captured for_foreign_graphs;
    bool may_be_evicted = false;  // By a `Dynamic`.
    bool in_foreign_graph = false;
  };

  [[nodiscard]] State& state() const { return *alive(state_, "operation"); }

  void execute(const Call& call, const Arguments& arguments) const {
    ContextState& context = *state_->context;
    const Turn turn(context.user);
    cudaStream_t stream = context.handle.stream().get();
    const int device = context.handle.device();
    const gsl::span<const AnyView* const> views = arguments.operands();
    check_operands(call.parameters, views, device);
    for (const AnyView& constant : state_->constants)
      check_spared(constant, call.parameters, views, arguments.workspace());
    context.require_own_stream();

    std::optional<DeviceScope> scope;
    if (context.has_other_devices) scope.emplace(device);
    std::array<void*, 1 + most_operands> buffers;
    buffers[workspace_buffer] = nullptr;
    for (std::size_t i = 0; i < views.size(); ++i) buffers[1 + i] = ViewAccess::address(*views[i]);
    if (const AnyView* const workspace = arguments.workspace()) {
      check_workspace(*workspace, call.workspace_bytes, call.parameters, views, device);
      buffers[workspace_buffer] = ViewAccess::address(*workspace);
    } else if (call.workspace_bytes > 0) {
      require(!state_->report.policy.uses_caller_workspace(), [&] {
        return message("the policy has caller_workspace(), but the call has none. Pass ",
                       "{sd::workspace(memory)} with ", call.workspace_bytes, " bytes.");
      });
      buffers[workspace_buffer] = context.workspace->data();
    }
    const bool has_something_to_keep =
        context.capture != nullptr || call.workspace_bytes > 0 || state_->may_be_evicted;
    if (has_something_to_keep && detail::is_capturing(stream)) keep_for_replay(arguments);

    call.plan.enqueue(context.handle.get(), stream, buffers);
    for (std::size_t i = 0; i < views.size(); ++i) {
      note_use(*views[i], call.parameters[i].access, stream);
    }
    if (arguments.workspace() != nullptr) note_use(*arguments.workspace(), Access::read, stream);
    for (const AnyView& constant : state_->constants) note_use(constant, Access::read, stream);
  }

  /// A `CudaGraph` takes hold of all that the call uses. The caller's own graph cannot, so this
  /// operation at least keeps the workspace for it.
  void keep_for_replay(const Arguments& arguments) const {
    ContextState& context = *state_->context;
    Captured& keeper = context.capture != nullptr ? *context.capture : state_->for_foreign_graphs;
    keeper.keep(arguments.workspace() != nullptr ? ViewAccess::storage(*arguments.workspace())
                                                 : context.workspace);
    if (context.capture == nullptr) {
      state_->in_foreign_graph = true;
      return;
    }
    keeper.operations.insert(state_);
    for (const AnyView* view : arguments.operands()) keeper.keep(ViewAccess::storage(*view));
    for (const AnyView& constant : state_->constants) keeper.keep(ViewAccess::storage(constant));
  }

  std::shared_ptr<State> state_;
};

}  // namespace safednn::detail
