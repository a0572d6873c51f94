#pragma once

// On a platform that no sweep has covered, a build takes a library's plan only once it has been
// verified there.

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/cudnn/coverage.hpp"
#include "safednn/detail/io/cache_access.hpp"
#include "safednn/detail/planner/request.hpp"
#include "safednn/detail/planner/verifier.hpp"

namespace safednn::detail {

class Proof {
 public:
  /// `cache` may be null.
  Proof(ContextState& context, const Request& request, const Target& target, const PlanCache* cache)
      : context_(context), request_(request), target_(target), cache_(cache) {}

  /// Whether every plan of a library needs it. Otherwise only those on cuBLASLt may.
  [[nodiscard]] bool is_needed() const { return !is_covered(target_.platform(), target_.cublas); }

  void anticipate(const Route& route) const {
    if (route.needs_library() && is_needed()) verifier().anticipate(route);
  }

  /// Why `planned` must not be taken, or nothing. Its report then tells how it was checked.
  [[nodiscard]] std::optional<std::string> objection_to(const CallDefinition& call,
                                                        PlannedCall& planned) {
    if (planned.suppliers.empty()) return std::nullopt;
    const std::optional<std::size_t> cublas = cublas_of(planned);
    if (is_covered(target_.platform(), cublas)) return std::nullopt;
    const Verification found = verdict_on(call, planned, cublas);
    if (found.outcome == Verification::Outcome::wrong) return found.text;
    planned.report.check += (planned.report.check.empty() ? "" : "; ") + found.text;
    return std::nullopt;
  }

  /// The first plan that has no objection. `plan` leaves out the suspects that it is given.
  [[nodiscard]] PlannedCall first_sound(
      const CallDefinition& call, FunctionRef<PlannedCall(const std::vector<Suspects>&)> plan) {
    using Scope = Suspects::Scope;
    for (std::vector<Suspects> suspects;;) {
      PlannedCall planned = plan(suspects);
      std::optional<std::string> reason = objection_to(call, planned);
      if (!reason) return planned;
      const Scope scope = suspects.size() < 4   ? Scope::these
                          : suspects.size() < 6 ? Scope::their_families
                                                : Scope::all_libraries;
      suspects.push_back(
          {scope, std::move(planned.suppliers), name_of(planned.report), std::move(*reason)});
    }
  }

 private:
  /// Raise its number if a change to the checks could reverse a stored one.
  static constexpr const char* verdict = "verdict 1";
  static constexpr char right = '+', wrong = '-';

  [[nodiscard]] Verifier verifier() const {
    return {context_, Verifier::Extent::sample, target_.stored_code};
  }

  /// One of cuDNN's engines that hands its work on has loaded cuBLASLt by now. Loading it only to
  /// ask would take tenths of a second.
  [[nodiscard]] std::optional<std::size_t> cublas_of(const PlannedCall& planned) const {
    if (target_.cublas) return target_.cublas;
    const auto is_cublas = [](const Supplier& one) { return one.provider == Provider::blas; };
    if (std::none_of(planned.suppliers.begin(), planned.suppliers.end(), is_cublas) &&
        !is_cublas_loaded())
      return std::nullopt;
    return installed_cublas_version();
  }

  [[nodiscard]] std::string key_of(const CallDefinition& call, const PlannedCall& planned,
                                   std::optional<std::size_t> cublas) const {
    std::string plan =
        message(plan_key(request_, ""), "; ", call.name(), "; ", planned.report.route);
    for (const Supplier& one : planned.suppliers) plan += '|' + one.name;
    return message(verdict, " on ", context_.machine, ", cuBLAS ", cublas.value_or(0), "; plan ",
                   Hash().add(plan).text());
  }

  [[nodiscard]] Verification verdict_on(const CallDefinition& call, const PlannedCall& planned,
                                        std::optional<std::size_t> cublas) {
    using Outcome = Verification::Outcome;
    const std::string key = key_of(call, planned, cublas);
    const std::array<const PlanCache*, 2> stores{cache_, &context_.verdicts};
    for (const PlanCache* const store : stores) {
      const std::string kept = store != nullptr ? CacheAccess::find(*store, key).value_or("") : "";
      if (!kept.empty())
        return {kept[0] == right ? Outcome::right : Outcome::wrong, kept.substr(1)};
    }
    Verification found =
        planned.plan.products.size() == planned.suppliers.size()
            ? verifier().check_products(planned.plan, planned.report, request_.policy)
            : verifier().check(call, planned.plan, planned.report, request_.policy);
    if (found.outcome == Outcome::open) return found;
    const std::string entry = (found.outcome == Outcome::right ? right : wrong) + found.text;
    for (const PlanCache* const store : stores) {
      if (store == nullptr) continue;
      CacheAccess::mark_edition(*store);
      CacheAccess::put(*store, key, entry, /*replace=*/false);
    }
    return found;
  }

  ContextState& context_;
  const Request& request_;
  const Target& target_;
  const PlanCache* cache_;
};

}  // namespace safednn::detail
