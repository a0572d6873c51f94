#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <gsl/assert>
#include <gsl/span>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/cuda/extras.hpp"
#include "safednn/detail/planner/bound_operands.hpp"
#include "safednn/detail/planner/build.hpp"
#include "safednn/detail/planner/forward_log.hpp"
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
    for (const Call& call : *state().calls) most = std::max(most, call.workspace_bytes);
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
    ContextState& context = *gpu.state();
    const ThreadGuard guard(context.user);
    const auto scope = gpu.stream().scope();
    Plans planned = plan_and_reserve(request, context, planning);
    state_->constants = std::move(constants);
    state_->name = request.operation;
    state_->context = gpu.state();
    if (!request.policy.uses_caller_workspace())
      state_->claim.emplace(context.workspace, planned.workspace_bytes());
    state_->report = std::move(planned.report);
    for (std::size_t i = 0; i < request.calls.size(); ++i) {
      const std::vector<Parameter>& parameters = request.calls[i].parameters();
      Expects(parameters.size() <= most_operands);
      const std::size_t bytes = planned.plans[i].workspace_bytes();
      state_->calls->push_back({message(request.operation, '.', request.calls[i].name()),
                                parameters, std::move(planned.plans[i]), bytes,
                                place_of_saved(parameters)});
    }
  }
  ~Operation() = default;

  [[nodiscard]] const char* name() const { return state().name; }
  void require_alive() const { alive(state_, "operation"); }
  [[nodiscard]] const Allocator& allocator() const { return state().context->allocator; }
  [[nodiscard]] ThreadGuard guard_thread() const { return ThreadGuard(state().context->user); }

  /// Checks the operands of the request's call number `index`, and enqueues it. Parameters past
  /// `positional` are looked up in `extras` by name.
  template <class T>
  void run(std::size_t index, const Positional& positional, const Extras<T>& extras) const {
    const Call& call = (*state().calls)[index];
    with_error_prefix(call.name.c_str(), [&] {
      BoundOperands arguments(call.parameters, positional.views());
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
    std::optional<std::size_t> saved;
  };

  struct State {
    const char* name = nullptr;
    std::shared_ptr<ContextState> context;
    std::optional<SharedWorkspace::Claim> claim;
    std::shared_ptr<std::vector<Call>> calls = std::make_shared<std::vector<Call>>();
    std::vector<AnyView> constants;
    Report report;
    ForwardLog forward_log;
  };

  [[nodiscard]] State& state() const { return *alive(state_, "operation"); }

  static std::optional<std::size_t> place_of_saved(const std::vector<Parameter>& parameters) {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (std::string_view(parameters[i].name) == saved_name) return i;
    }
    return std::nullopt;
  }

  void execute(const Call& call, const BoundOperands& arguments) const {
    ContextState& context = *state_->context;
    const ThreadGuard guard(context.user);
    Timeline& timeline = context.handle.stream().timeline();
    const gsl::span<const AnyView* const> views = arguments.operands();
    check_operands(call.parameters, views, timeline.device());
    for (const AnyView& constant : state_->constants)
      check_spared(constant, call.parameters, views, arguments.workspace());
    context.require_own_stream();

    std::array<void*, 1 + most_operands> buffers;
    buffers[workspace_buffer] = workspace_for(call, arguments);
    for (std::size_t i = 0; i < views.size(); ++i) buffers[1 + i] = ViewAccess::address(*views[i]);

    const auto scope = timeline.scope();
    const Work work(timeline.get());
    const SavingCall saving{call.parameters, views, call.saved.value_or(0),
                            call.saved ? work.recording() : std::nullopt};
    if (call.saved && !saving.is_forward()) state_->forward_log.check(saving);
    if (work.is_captured()) keep_for_replay(work, call, arguments);
    before_call(work, call.parameters, views, arguments.workspace());
    for (const AnyView& constant : state_->constants) work.before(constant, Use::read);
    call.plan.enqueue(context.handle.get(), timeline.get(), buffers, context.faults);
    after_call(work, call.parameters, views, arguments.workspace());
    for (const AnyView& constant : state_->constants) work.after(constant, Use::read);
    for (std::size_t i = 0; i < views.size(); ++i) {
      const auto& storage = ViewAccess::storage(*views[i]);
      if (!storage) continue;
      if (call.parameters[i].access != Access::write) storage->note_reader(timeline);
      if (call.parameters[i].access != Access::read) storage->note_writer(context.handle.stream());
    }
    if (call.saved && saving.is_forward()) state_->forward_log.add(saving);
  }

  [[nodiscard]] void* workspace_for(const Call& call, const BoundOperands& arguments) const {
    const ContextState& context = *state_->context;
    if (const AnyView* const workspace = arguments.workspace()) {
      check_workspace(*workspace, call.workspace_bytes, call.parameters, arguments.operands(),
                      context.handle.device());
      return ViewAccess::address(*workspace);
    }
    if (call.workspace_bytes == 0) return nullptr;
    require(state_->claim.has_value(), [&] {
      return message("the policy has caller_workspace(), but the call has none. Pass ",
                     "{sd::workspace(memory)} with ", call.workspace_bytes, " bytes.");
    });
    return context.workspace.memory()->data();
  }

  /// Not the context itself, whose end is what releases the holdings of the caller's old graphs.
  void keep_for_replay(const Work& work, const Call& call, const BoundOperands& arguments) const {
    const ContextState& context = *state_->context;
    work.keep(state_->calls);
    work.keep(std::make_shared<const Handle>(context.handle.share()));
    if (call.workspace_bytes > 0 && arguments.workspace() == nullptr)
      work.keep_memory(context.workspace.memory());
  }

  std::shared_ptr<State> state_;
};

}  // namespace safednn::detail
