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

#include "safednn/detail/kernels/plain_product.hpp"
#include "safednn/detail/kernels/row_reduction_kernel.hpp"
#include "safednn/detail/planner/agreement.hpp"
#include "safednn/detail/planner/matmul_step.hpp"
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

  Verifier(ContextState& context, const CallDefinition& call, Extent extent,
           const CodeStore* stored_code = nullptr)
      : context_(context), call_(call), extent_(extent), target_{context.handle.get(),
                                                                 &context.kernels,
                                                                 nullptr,
                                                                 stored_code,
                                                                 false,
                                                                 /*is_plain=*/true} {}

  /// Starts to compile what `check` will need for a product.
  void anticipate() const {
    static_cast<void>(Planner::failure_of([&] {
      if (const std::optional<Draft> plain = plain_route(nullptr)) anticipate(*plain->route);
    }));
  }

  /// `report` is that of `plan`, which was made under `policy`.
  [[nodiscard]] Verification check(const Plan& plan, const PlanReport& report,
                                   const Policy& policy) const {
    const Verification products = check_products(plan, report, policy);
    return products.outcome == Verification::Outcome::wrong ? products
                                                            : check_call(plan, report, policy);
  }

  /// Each step on cuBLASLt, as a call of its own, and so on exact data. For a call that is one
  /// product that would add nothing.
  [[nodiscard]] Verification check_products(const Plan& plan, const PlanReport& report,
                                            const Policy& policy) const {
    std::vector<std::pair<CallDefinition, StepReport>> products;
    for (std::size_t i = 0; i < plan.steps.size() && !call_.is_product(); ++i) {
      if (const BlasProduct* const product = plan.steps[i]->product())
        products.emplace_back(call_of(*product), report.steps.at(i));
    }
    const auto verifier_of = [&](const CallDefinition& call) {
      return Verifier(context_, call, extent_, target_.stored_code);
    };
    for (const auto& product : products) verifier_of(product.first).anticipate();
    Target usual = target_;
    usual.cublas = context_.cublas;
    for (const auto& [call, step] : products) {
      Planner planner(usual, policy, call);
      const PlannedCall alone =
          planner.finish(planner.recall({call.routes()[0].name, {step.id}, {}}, Origin::cache));
      Verification found = verifier_of(call).check_call(alone.plan, alone.report, policy);
      if (found.outcome != Verification::Outcome::right) {
        found.text += message(", in its step \"", step.name, '"');
        return found;
      }
    }
    return {Verification::Outcome::right, "agrees with the plain kernel in each of its products"};
  }

 private:
  /// Of each of the plain route's steps, by its estimate.
  static constexpr double sample_microseconds = 1000;

  static Verification open(const std::string& reason) {
    return {Verification::Outcome::open, "not verified, since " + reason};
  }

  /// With a route on cuBLASLt, and a plain one.
  static CallDefinition call_of(BlasProduct product) {
    CallDefinition call({Call::forward}, product.a.type, 1);
    const auto declare = [&](TensorRef& tensor, Access access) {
      tensor = call.operand({"a matrix", access, tensor.type, tensor.layout, tensor.alignment});
    };
    declare(product.a, Access::read);
    declare(product.b, Access::read);
    declare(product.result, Access::write);
    if (product.addend) declare(*product.addend, Access::read);
    if (product.bias) declare(*product.bias, Access::read);
    call.mark_as_product();
    call.route("matrix product",
               [=](Route& route) { route.add(matmul_step("multiply", product)); });
    call.last_resort("direct", [=](Route& route) {
      route.add(kernel_step("reduce", RowReductionKernel(product_rows(product)).call()));
    });
    return call;
  }

  [[nodiscard]] Verification check_call(const Plan& plan, const PlanReport& report,
                                        const Policy& policy) const {
    if (!Testbed::can_replay(call_.parameters())) return open("the host reads one of its operands");
    const auto& routes = call_.routes();
    const auto own = std::find_if(routes.begin(), routes.end(),
                                  [&](const RouteOption& one) { return one.name == report.route; });
    Expects(own != routes.end());
    const std::optional<Draft> plain = plain_route(own->family);
    if (!plain) return open("no plain kernel computes it");
    if (plain->option == &*own && is_all_own(*own))
      return {Verification::Outcome::right, "is the plain route itself"};
    try {
      return compare(plan, report, policy, *plain);
    } catch (const OutOfMemory&) {
      return open("there is no memory for a set of operands");
    } catch (const Unsupported& error) {
      return open(error.what());
    } catch (const CudnnError& error) {
      if (ends_planning(error.status())) throw;
      return open(error.what());
    }
  }

  [[nodiscard]] std::optional<Draft> written(const RouteOption& option, const Policy& policy,
                                             const Platform& on) const {
    const auto route = std::make_shared<Route>(policy, on);
    if (!Planner::failure_of([&] { option.write(*route); }).empty() || route->needs_library())
      return std::nullopt;
    return Draft{&option, route, {}};
  }

  [[nodiscard]] bool is_all_own(const RouteOption& option) const {
    Platform usual = target_.platform();
    usual.is_plain = false;
    return written(option, Policy(), usual).has_value();
  }

  /// The last of that `family` that has only the library's kernels. It is told to spare the
  /// workspace, which keeps it simple. It has no choices yet.
  [[nodiscard]] std::optional<Draft> plain_route(const char* family) const {
    const Platform on = target_.platform();
    for (auto option = call_.routes().rbegin(); option != call_.routes().rend(); ++option) {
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

  void anticipate(const Route& route) const {
    for (const SharedStep& step : route.steps())
      sampled(step, route, /*whole=*/true)->recall(target_, route.policy(), "")->anticipate();
    Testbed::anticipate(context_.kernels, call_.parameters());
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

  [[nodiscard]] Verification compare(const Plan& plan, const PlanReport& report,
                                     const Policy& policy, const Draft& plain) const {
    anticipate(*plain.route);
    Testbed testbed(context_, call_);
    Agreement agreement(call_, policy, testbed);
    const bool is_inexact = std::any_of(report.steps.begin(), report.steps.end(),
                                        [](const StepReport& step) { return step.inexact; });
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
  const CallDefinition& call_;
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
  context.allocator.release_unused();
  return report;
}

}  // namespace safednn::detail
