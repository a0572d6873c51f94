#include "safednn/specs/policy.hpp"

#include <array>
#include <chrono>
#include <cstddef>
#include <limits>

#include "support/catch.hpp"

namespace policy_test {

namespace sd = safednn;
using sd::Policy;
using sd::detail::message;
using Flags = std::array<bool, 6>;

Flags flags_of(const Policy& policy) {
  return {policy.uses_caller_workspace(),
          policy.is_deterministic(),
          policy.allows_tf32(),
          policy.allows_reduced_precision_sums(),
          policy.is_tuned(),
          policy.wants_quick_start()};
}

TEST_CASE("the default policy gives up no precision and limits no workspace", "[specs]") {
  CHECK(flags_of(Policy()) == Flags{});
  CHECK(Policy().max_workspace() == std::numeric_limits<std::size_t>::max());
}

TEST_CASE("each flag of a policy turns on and off alone, in a copy", "[specs]") {
  const std::array setters{&Policy::caller_workspace,
                           &Policy::deterministic,
                           &Policy::allow_tf32,
                           &Policy::allow_reduced_precision_sums,
                           &Policy::tuned,
                           &Policy::quick_start};
  for (std::size_t i = 0; i < setters.size(); ++i) {
    CAPTURE(i);
    Flags expected{};
    expected.at(i) = true;
    Policy on = (Policy().*setters.at(i))(true);
    CHECK(flags_of((on.*setters.at(i))(false)) == Flags{});
    CHECK(flags_of(on) == expected);
  }
}

TEST_CASE("a workspace limit takes any integer type, and zero", "[specs]") {
  CHECK(Policy().workspace_limit(0).max_workspace() == 0);
  CHECK(Policy().workspace_limit(1ULL << 40).max_workspace() == 1ULL << 40);
}

TEST_CASE("a negative workspace limit is refused, not taken as a huge one", "[specs]") {
  CHECK_REFUSED(Policy().workspace_limit(-1), sd::InvalidArgument, "limit -1 is negative",
                "leave workspace_limit() out");
}

TEST_CASE("a policy prints as the expression that makes it", "[specs]") {
  CHECK(message(Policy()) == "Policy()");
  CHECK(message(Policy().quick_start().tuned()) == "Policy().tuned().quick_start()");
  CHECK(message(Policy().tuned().allow_tf32().workspace_limit(0)) ==
        "Policy().workspace_limit(0).allow_tf32().tuned()");
  CHECK(message(Policy().caller_workspace().deterministic().allow_reduced_precision_sums()) ==
        "Policy().caller_workspace().deterministic().allow_reduced_precision_sums()");
}

TEST_CASE("a policy requires no route unless told, and prints the one it does", "[specs]") {
  CHECK(Policy().required_route().empty());
  const Policy policy = Policy().only_route("fused").tuned();
  CHECK(policy.required_route() == "fused");
  CHECK(message(policy) == "Policy().tuned().only_route(\"fused\")");
  CHECK(message(policy.only_route("")) == "Policy().tuned()");
}

TEST_CASE("a tuning budget turns tuning on, and must be a time", "[specs]") {
  const Policy policy = Policy().tuning_budget(std::chrono::milliseconds(250));
  CHECK(policy.is_tuned());
  CHECK(message(policy) == "Policy().tuning_budget(0.25s)");
  for (const double seconds : {-1.0, std::numeric_limits<double>::quiet_NaN()}) {
    CHECK_REFUSED(Policy().tuning_budget(std::chrono::duration<double>(seconds)),
                  sd::InvalidArgument, "out of range");
  }
}

TEST_CASE("an engine is spelt as explain() spells it", "[specs]") {
  CHECK(message(Policy().pin_engine("eng7_k24=2_k3=-1").exclude_engine("eng0")) ==
        R"(Policy().pin_engine("eng7_k3=-1_k24=2", "forward").exclude_engine("eng0", ""))");
  for (const char* text : {"", "7", "eng", "eng-1", "eng7_k2", "eng7_x", "eng99999999999"})
    CHECK_REFUSED(Policy().pin_engine(text), sd::InvalidArgument, "names no engine", "\"eng7\"");
}

}  // namespace policy_test
