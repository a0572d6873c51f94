#pragma once

// Checks a plan against the plain kernels, which compute a call by its definition.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/util>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/planner/agreement.hpp"
#include "safednn/detail/planner/testbed.hpp"

namespace safednn::detail {

struct Verification {
  enum class Outcome : std::uint8_t { right, wrong, open };
  Outcome outcome;
  std::string text;  ///< For `PlanReport::check`.
};

class Verifier {
 public:
  /// How much of a large result is compared. A sample takes milliseconds, and all of it decides
  /// only where that disagrees.
  enum class Extent : std::uint8_t { sample, whole };

  Verifier(ContextState& context, Extent extent, const CodeStore* stored_code = nullptr)
      : context_(context), extent_(extent) {
    target_ = {context.handle.get(), &context.kernels, nullptr, stored_code};
    target_.cublas = context.cublas;
  }

  /// Starts to compile what `check_products` will need.
  void anticipate(const Route& route) const {
    static_cast<void>(Planner::failure_of([&] {
      std::vector<CallDefinition> calls;
      for (const SharedStep& step : route.steps()) {
        if (const Isolator isolate = step->isolator()) isolate(calls);
      }
      for (const CallDefinition& call : calls)
        anticipate(call, *plain_route(call, nullptr).value().route);
    }));
  }

  /// The products, and then the whole call. `report` is that of `plan`, which was made under
  /// `policy`.
  [[nodiscard]] Verification check(const CallDefinition& call, const Plan& plan,
                                   const PlanReport& report, const Policy& policy) const {
    Verification products = check_products(plan, report, policy);
    if (products.outcome == Verification::Outcome::wrong) return products;
    return unless_it_fails([&] { return check_call(call, plan, report, policy); });
  }

  /// Each that a library computes, alone, and so on exact data.
  [[nodiscard]] Verification check_products(const Plan& plan, const PlanReport& report,
                                            const Policy& policy) const {
    return unless_it_fails([&] {
      std::vector<CallDefinition> calls;
      for (const auto& product : plan.products) product.second(calls);
      std::vector<Draft> plain;
      for (const CallDefinition& call : calls)
        anticipate(call, *plain.emplace_back(plain_route(call, nullptr).value()).route);
      Verification found{Verification::Outcome::right, ""};
      for (std::size_t i = 0; i < calls.size() && found.outcome == Verification::Outcome::right;
           ++i) {
        const StepReport& step = report.steps.at(plan.products[i].first);
        Route alone(policy);
        calls[i].routes().front().write(alone);
        const Plan again{{alone.steps()[0]->recall(target_, policy, step.id)->prepare()},
                         alone.loops()};
        found = compare(calls[i], again, step.inexact, policy, plain[i]);
      }
      return found;
    });
  }

 private:
  /// By the estimates: for each of the plain route's steps, and for a route that cannot be sampled.
  static constexpr double sample_microseconds = 1000, most_microseconds = 20000;

  static Verification open(const std::string& reason) {
    return {Verification::Outcome::open, "not verified, since " + reason};
  }

  static Verification unless_it_fails(FunctionRef<Verification()> verify) {
    try {
      return verify();
    } catch (const OutOfMemory&) {
      return open("there is no memory for a set of operands");
    } catch (const Unsupported& error) {
      return open(error.what());
    } catch (const CudnnError& error) {
      if (ends_planning(error.status())) throw;
      return open(error.what());
    }
  }

  [[nodiscard]] Verification check_call(const CallDefinition& call, const Plan& plan,
                                        const PlanReport& report, const Policy& policy) const {
    if (!Testbed::can_replay(call.parameters())) return open("the host reads one of its operands");
    const auto own = std::find_if(call.routes().begin(), call.routes().end(),
                                  [&](const RouteOption& one) { return one.name == report.route; });
    Expects(own != call.routes().end());
    const std::optional<Draft> plain = plain_route(call, own->family);
    if (!plain) return open("no plain kernel computes it");
    if (plain->option == &*own && written(*own, Policy(), target_.platform()))
      return {Verification::Outcome::right, "is the plain route itself"};
    if (extent_ == Extent::sample && plain->route->scratch_bytes() > 0 &&
        estimate_at_best(*plain->route) > most_microseconds)
      return open("its plain route is slow. Call verify() for that");
    const bool is_inexact = std::any_of(report.steps.begin(), report.steps.end(),
                                        [](const StepReport& step) { return step.inexact; });
    anticipate(call, *plain->route);
    return compare(call, plan, is_inexact, policy, *plain);
  }

  /// Nothing if it needs a library.
  [[nodiscard]] static std::optional<Draft> written(const RouteOption& option, const Policy& policy,
                                                    const Platform& on) {
    const auto route = std::make_shared<Route>(policy, on);
    if (!Planner::failure_of([&] { option.write(*route); }).empty() || route->needs_library())
      return std::nullopt;
    return Draft{&option, route, {}};
  }

  /// The last of that `family` that has only the library's kernels. It is told to spare the
  /// workspace, which keeps it simple. It has no choices yet.
  [[nodiscard]] std::optional<Draft> plain_route(const CallDefinition& call,
                                                 const char* family) const {
    Platform on = target_.platform();
    on.is_plain = true;
    for (auto option = call.routes().rbegin(); option != call.routes().rend(); ++option) {
      if (option->family != family) continue;
      if (auto draft = written(*option, Policy().workspace_limit(0), on)) return draft;
    }
    return std::nullopt;
  }

  /// The share of its blocks that a sample has. None if a later step could read what they leave
  /// unwritten in the workspace.
  [[nodiscard]] std::optional<double> share_of(const Step& step, const Route& route) const {
    const auto* const kernel = dynamic_cast<const KernelStep*>(&step);
    if (extent_ == Extent::whole || kernel == nullptr || route.scratch_bytes() > 0)
      return std::nullopt;
    return std::min(
        1.0, sample_microseconds / step.estimate(route.platform(), route.policy()).value_or(1));
  }

  /// A sample and the whole have the same kernels.
  [[nodiscard]] SharedStep sampled(const SharedStep& step, const Route& route, bool whole) const {
    const std::optional<double> share = share_of(*step, route);
    if (!share) return step;
    KernelCall call = static_cast<const KernelStep&>(*step).call();
    call.sample_blocks(whole ? 1 : *share);
    return kernel_step(step->name, call);
  }

  void anticipate(const CallDefinition& call, const Route& route) const {
    for (const SharedStep& step : route.steps())
      sampled(step, route, /*whole=*/true)->recall(target_, route.policy(), "")->anticipate();
    Testbed::anticipate(context_.kernels, call.parameters());
  }

  [[nodiscard]] Plan plan_of(const Route& route, bool whole) const {
    Plan plan{{}, route.loops(), route.scratch_bytes()};
    for (const SharedStep& step : route.steps()) {
      const SharedStep part = sampled(step, route, whole);
      const SharedCandidate candidate = part->recall(target_, route.policy(), "");
      if (candidate->objection != nullptr)
        throw Unsupported(message("its plain kernel ", candidate->objection));
      plan.steps.push_back(candidate->prepare());
      plan.is_sample = plan.is_sample || (!whole && share_of(*step, route).value_or(1) < 1);
    }
    return plan;
  }

  /// Nobody has asked for this, so it must leave room for the GPU's other users, even for a moment.
  static void require_ample_memory(const CallDefinition& call) {
    std::size_t needed = 0, available = 0, total = 0;
    for (const Parameter& one : call.parameters())
      needed += span_bytes(one.type, one.layout) * (one.access == Access::read ? 1 : 2);
    safednn::check(cudaMemGetInfo(&available, &total), "cudaMemGetInfo");
    require<OutOfMemory>(needed <= available / 2, [] { return "over half of the free memory"; });
  }

  [[nodiscard]] Verification compare(const CallDefinition& call, const Plan& plan, bool is_inexact,
                                     const Policy& policy, const Draft& plain) const {
    if (extent_ == Extent::sample) require_ample_memory(call);
    context_.has_verified = true;
    Testbed testbed(context_, call);
    Agreement agreement(call, policy, testbed);
    Plan witness = plan_of(*plain.route, /*whole=*/false);
    std::string dispute = agreement.quick_dispute(plan, witness, is_inexact);
    if (!dispute.empty() && witness.is_sample) {
      witness = plan_of(*plain.route, /*whole=*/true);
      dispute = agreement.quick_dispute(plan, witness, is_inexact);
    }
    const std::string name = message("the plain route \"", plain.option->name, '"');
    if (!dispute.empty())
      return {Verification::Outcome::wrong,
              message("gives wrong values, ", dispute, " from ", name)};
    return {Verification::Outcome::right,
            message("agrees with ", name, witness.is_sample ? ", on a sample" : "")};
  }

  ContextState& context_;
  Extent extent_;
  Target target_;
};

/// What `verify()` does. `check` gives the verification of the plan with that index.
inline Report verified(ContextState& context, Report report,
                       FunctionRef<Verification(std::size_t)> check) {
  const ThreadGuard guard(context.user);
  const auto scope = context.handle.stream().scope();
  context.handle.stream().require_not_capturing("verify()");
  context.require_own_stream();
  const RelaxedCaptureScope relaxed;
  const auto no_thread_is_left = gsl::finally([&] { context.kernels.stop_anticipating(); });
  for (std::size_t i = 0; i < report.plans.size(); ++i) {
    PlanReport& plan = report.plans[i];
    const Verification found = check(i);
    plan.check = found.text;
    if (found.outcome != Verification::Outcome::wrong || !report.ok()) continue;
    report.error = message(
        report.problem, ": on ", report.gpu, ", ", plan.call, " by ", name_of(plan), ' ',
        found.text,
        ". Choose another with Policy().exclude_engine() or only_route(), and report this.");
  }
  if (std::exchange(context.has_verified, false)) context.allocator.release_unused();
  return report;
}

}  // namespace safednn::detail
