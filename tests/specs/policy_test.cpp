#include "safednn/specs/policy.hpp"

#include <array>
#include <cstddef>
#include <limits>

#include "support/catch.hpp"

namespace policy_test {

namespace sd = safednn;
using sd::Policy;
using sd::detail::message;
using Flags = std::array<bool, 5>;

Flags flags_of(const Policy& policy) {
  return {policy.uses_caller_workspace(), policy.is_deterministic(), policy.allows_tf32(),
          policy.allows_reduced_precision_sums(), policy.is_tuned()};
}

TEST_CASE("the default policy gives up no precision and limits no workspace", "[specs]") {
  CHECK(flags_of(Policy()) == Flags{});
  CHECK(Policy().max_workspace() == std::numeric_limits<std::size_t>::max());
}

TEST_CASE("each flag of a policy turns on and off alone, in a copy", "[specs]") {
  const std::array setters{&Policy::caller_workspace, &Policy::deterministic, &Policy::allow_tf32,
                           &Policy::allow_reduced_precision_sums, &Policy::tuned};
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

}  // namespace policy_test
