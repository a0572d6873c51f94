#pragma once

#include <algorithm>
#include <cstddef>
#include <gsl/span>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/cuda/extras.hpp"
#include "safednn/detail/cuda/forward_log.hpp"
#include "safednn/detail/cuda/transfer.hpp"
#include "safednn/detail/cudnn/stream_scope.hpp"
#include "safednn/detail/planner/bound_operands.hpp"
#include "safednn/detail/planner/build.hpp"
#include "safednn/planning/operands.hpp"

namespace safednn::detail {

/// A tensor that an operation's plans use besides the operands of a call.
struct KeptTensor {
  AnyView view;
  bool is_updated;

  /// Set for an operation's weights, which may be loaded after the build, and so are checked in
  /// each call.
  std::string checked_as{};

  /// Set for state whose first use is `Parameter::written_in_part`.
  bool may_start_unwritten = false;

  [[nodiscard]] Access access() const noexcept {
    if (!is_updated) return Access::read;
    return may_start_unwritten ? Access::write : Access::accumulate;
  }
};

/// What a built operation is: its plans, and the one way to run them.
class OperationState {
 public:
  OperationState(std::shared_ptr<ContextState> context, const Request& request, Planning planning,
                 std::vector<KeptTensor> kept = {})
      : name_(request.operation), context_(std::move(context)), kept_(std::move(kept)) {
    const ThreadGuard guard(context_->user);
    const auto scope = context_->handle.stream().scope();
    Plans planned = plan_and_reserve(request, *context_, planning);
    if (!request.policy.uses_caller_workspace())
      claim_.emplace(context_->workspace, planned.workspace_bytes());
    workspace_bytes_ = planned.workspace_bytes();
    report_ = std::move(planned.report);
    for (std::size_t i = 0; i < request.calls.size(); ++i)
      add(request.calls[i], std::move(planned.plans[i]));
  }

  [[nodiscard]] const char* name() const noexcept { return name_; }
  [[nodiscard]] ContextState& context() const noexcept { return *context_; }
  [[nodiscard]] const Report& report() const noexcept { return report_; }
  [[nodiscard]] std::size_t workspace_bytes() const noexcept { return workspace_bytes_; }
  [[nodiscard]] const Plan& plan(std::size_t call) const { return calls_->at(call).plan; }

  /// The operands that a `Saved` stands for. Throws `InvalidArgument` if there are none.
  [[nodiscard]] gsl::span<const Parameter> saved_parameters() const {
    const std::vector<Parameter>& all = find({Call::forward_saving}).parameters;
    const auto is_saved = [](const Parameter& one) { return one.role == Role::saved; };
    return {&*std::find_if(all.begin(), all.end(), is_saved),
            static_cast<std::size_t>(std::count_if(all.begin(), all.end(), is_saved))};
  }

  /// Throws `InvalidArgument` unless `saved` is this operation's, and is filled if it is `read`.
  [[nodiscard]] const SavedParts& parts_of(const SavedMemory& saved, bool read) const {
    require(saved.owner_.lock().get() == this, [&] {
      return message(name_,
                     ": this Saved was made for another operation, or moved from. Make one "
                     "with sd::Saved(operation).");
    });
    require(!read || saved.state_ != SavedState::empty, [&] {
      return message(name_,
                     ".backward: no forward pass has filled this Saved. Pass it to forward() "
                     "first; or, if its memory holds what one saved, use sd::adopt_saved().");
    });
    return saved.parts_;
  }

  void run(Call which, std::initializer_list<Operands> positional, const NamedValues& named) {
    const ThreadGuard guard(context_->user);
    const SavedMemory* saved = nullptr;
    std::size_t count = 0;
    for (const Operands& some : positional) {
      if (some.saved() != nullptr) saved = some.saved();
      count += some.size();
    }
    if (saved != nullptr) static_cast<void>(parts_of(*saved, which != Call::forward_saving));
    const PlannedVariant& call = find(variant_of(which, positional));
    with_error_prefix(call.name.c_str(), [&] {
      BoundOperands arguments(call.parameters, views_, count);
      const AnyView** next = views_.data();
      for (const Operands& some : positional) {
        for (std::size_t i = 0; i < some.size(); ++i) *next++ = &some[i];
      }
      for (std::size_t i = 0; i < named.size(); ++i) arguments.add(named[i], call.number);
      execute(call, arguments, saved);
    });
    if (saved == nullptr || call.parameters[*call.saved].access == Access::read) return;
    // A backward call that works in the memory uses it up.
    saved->state_ = which == Call::forward_saving ? SavedState::filled : SavedState::empty;
  }

 private:
  struct PlannedVariant {
    CallVariant variant;
    std::string name;
    std::vector<Parameter> parameters;
    const char* number;
    Plan plan;
    std::size_t workspace_bytes = plan.workspace_bytes();
    std::optional<std::size_t> saved{};  ///< The place of its first part among the parameters.
    bool reads_host = false;
  };

  void add(const CallDefinition& definition, Plan plan) {
    PlannedVariant call{definition.variant(), message(name_, '.', definition.name()),
                        definition.parameters(), definition.number(), std::move(plan)};
    for (std::size_t i = 0; i < call.parameters.size(); ++i) {
      if (call.parameters[i].role == Role::saved && !call.saved) call.saved = i;
      call.reads_host = call.reads_host || call.parameters[i].on_host();
    }
    views_.resize(std::max(views_.size(), call.parameters.size()));
    reaches_.resize(views_.size());
    buffers_.resize(1 + views_.size());
    calls_->push_back(std::move(call));
  }

  [[nodiscard]] CallVariant variant_of(Call call,
                                       std::initializer_list<Operands> positional) const {
    CallVariant variant{call};
    bool* adds = &variant.adds_to_first;
    for (const Operands& some : positional) {
      if (some.marks() == Operands::Marks::none) continue;
      require(some.marks() != Operands::Marks::mixed, [&] {
        return message(name_, '.', call_name(call),
                       ": only some of the gradients are accumulated. ",
                       "Mark all with sd::accumulate, or none.");
      });
      *std::exchange(adds, &variant.adds_to_others) = some.marks() == Operands::Marks::accumulated;
    }
    return variant;
  }

  [[nodiscard]] const PlannedVariant& find(const CallVariant& variant) const {
    for (const PlannedVariant& call : *calls_) {
      if (call.variant == variant) return call;
    }
    const auto overwrites = [&](const PlannedVariant& call) {
      return call.variant.call == variant.call;
    };
    throw InvalidArgument(
        message(name_, '.', call_name(variant.call),
                std::any_of(calls_->begin(), calls_->end(), overwrites)
                    ? ": it was planned only to overwrite. Build with .accumulated_gradients()."
                    : ": no gradients were planned. Build with .training()."));
  }

  void execute(const PlannedVariant& call, const BoundOperands& arguments,
               const SavedMemory* saved) {
    ContextState& context = *context_;
    const Timeline& timeline = context.handle.stream().timeline();
    const gsl::span<const AnyView* const> views = arguments.operands();
    check_operands(call.parameters, views, timeline.device(), reaches_);
    for (const KeptTensor& one : kept_) {
      check_spared(one.view, one.is_updated, call.parameters, views, arguments.workspace());
      if (!one.checked_as.empty())
        check_alone(one.checked_as.c_str(), one.view, Access::read, timeline.device());
    }
    context.require_own_stream();

    cudaStream_t stream = arguments.stream() != nullptr ? *arguments.stream() : timeline.get();
    const bool is_elsewhere = stream != timeline.get();
    buffers_[workspace_buffer] = workspace_for(call, arguments, is_elsewhere);
    bool is_routine =
        kept_.empty() && !call.saved && arguments.workspace() == nullptr && !is_elsewhere;
    for (std::size_t i = 0; i < views.size(); ++i) {
      buffers_[1 + i] = ViewAccess::address(*views[i]);
      const auto& storage = ViewAccess::storage(*views[i]);
      is_routine = is_routine && (!storage || storage->is_routine_for(timeline));
    }

    const auto scope = timeline.scope();
    const Work work(stream);
    if (!is_routine || work.is_captured()) return enqueue_tracked(work, call, arguments, saved);

    // A launch leaves the processor's caches cold, so a call pays for each line of code it runs.
    call.plan.enqueue(context.handle.get(), stream, buffers_, context.faults, arguments.number());
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (const auto& storage = ViewAccess::storage(*views[i]))
        storage->order().note_at_home(call.parameters[i].access != Access::read);
    }
  }

  /// With all that the record of the memory's use may need.
  [[SAFEDNN_NOINLINE]] void enqueue_tracked(const Work& work, const PlannedVariant& call,
                                            const BoundOperands& arguments,
                                            const SavedMemory* saved) {
    ContextState& context = *context_;
    const Stream& stream = context.handle.stream();
    require(!call.reads_host || !work.is_captured(), [] {
      return "cuDNN reads the lengths on the host, so a graph could not follow them. Call it "
             "outside the capture.";
    });
    const bool is_elsewhere = work.stream() != stream.get();
    const StreamScope redirected(context.handle, is_elsewhere ? arguments.stream() : nullptr);
    context.has_used_other_streams = context.has_used_other_streams || is_elsewhere;
    const gsl::span<const AnyView* const> views = arguments.operands();
    const SavingCall saving{call.parameters, views, call.saved.value_or(0),
                            call.saved ? work.recording() : std::nullopt,
                            saved != nullptr && saved->state_ == SavedState::adopted};
    if (call.saved && !saving.is_forward()) forward_log_.check(saving);
    if (work.is_captured()) keep_for_replay(work, call, arguments);
    before_call(work, call.parameters, views, arguments.workspace());
    for (const KeptTensor& one : kept_) work.before(one.view, use_of(one.access()));
    call.plan.enqueue(context.handle.get(), work.stream(), buffers_, context.faults,
                      arguments.number());
    after_call(work, call.parameters, views, arguments.workspace());
    for (const KeptTensor& one : kept_) {
      work.after(one.view, use_of(one.access()));
      if (one.is_updated) note_faults(one.view, Access::accumulate, stream);
    }
    for (std::size_t i = 0; i < views.size(); ++i)
      note_faults(*views[i], call.parameters[i].access, stream);
    if (call.saved && saving.is_forward()) forward_log_.add(saving);
  }

  /// Lets the faults of the streams that wrote `view` reach those that read it.
  static void note_faults(const AnyView& view, Access access, const Stream& stream) {
    const auto& storage = ViewAccess::storage(view);
    if (!storage) return;
    if (access != Access::write) storage->note_reader(stream.timeline());
    if (access != Access::read) storage->note_writer(stream);
  }

  [[nodiscard]] void* workspace_for(const PlannedVariant& call, const BoundOperands& arguments,
                                    bool is_elsewhere) const {
    const ContextState& context = *context_;
    if (const AnyView* const workspace = arguments.workspace()) {
      check_workspace(*workspace, call.workspace_bytes, call.parameters, arguments.operands(),
                      context.handle.device());
      return ViewAccess::address(*workspace);
    }
    if (call.workspace_bytes == 0) return nullptr;
    require(claim_ && !is_elsewhere, [&] {
      return message(claim_ ? "the context's workspace serves only its own stream, and the call "
                              "is on another. Pass "
                            : "the policy has caller_workspace(), but the call has none. Pass ",
                     "{sd::workspace(memory)} with ", call.workspace_bytes, " bytes.");
    });
    return context.workspace.memory()->data();
  }

  /// Not the context itself, whose end is what releases the holdings of the caller's old graphs.
  void keep_for_replay(const Work& work, const PlannedVariant& call,
                       const BoundOperands& arguments) const {
    const ContextState& context = *context_;
    work.keep(calls_);
    work.keep(std::make_shared<const Handle>(context.handle.share()));
    if (call.workspace_bytes > 0 && arguments.workspace() == nullptr)
      work.keep_memory(context.workspace.memory());
  }

  const char* name_;
  std::shared_ptr<ContextState> context_;
  std::optional<SharedWorkspace::Claim> claim_;
  std::shared_ptr<std::vector<PlannedVariant>> calls_ =
      std::make_shared<std::vector<PlannedVariant>>();
  std::vector<KeptTensor> kept_;
  std::size_t workspace_bytes_ = 0;
  Report report_;
  ForwardLog forward_log_;

  // Room for the operands of any call, so that none allocates.
  std::vector<const AnyView*> views_;
  std::vector<Reach> reaches_;
  std::vector<void*> buffers_;
};

}  // namespace safednn::detail
