#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <ostream>
#include <string>
#include <type_traits>

#include "safednn/core/error.hpp"
#include "safednn/core/integers.hpp"

namespace safednn {

namespace detail {

/// A copy of `object` with one member changed: the body of every fluent setter.
template <class Object, class Owner, class Member, class Value>
[[nodiscard]] Object changed(Object object, Member Owner::*member, const Value& value) {
  object.*member = value;
  return object;
}

}  // namespace detail

/// What the planner may trade for speed. By default: no precision, and any amount of workspace.
class Policy {
 public:
  /// No plan uses more than `bytes` of workspace, the route's temporary tensors included.
  template <class Bytes, std::enable_if_t<detail::is_integer<Bytes>, int> = 0>
  [[nodiscard]] Policy workspace_limit(Bytes bytes) const {
    if constexpr (std::is_signed_v<Bytes>) {
      detail::require(bytes >= 0, [&] {
        return detail::message("the workspace limit ", bytes, " is negative. Give a number of ",
                               "bytes, or leave workspace_limit() out for no limit.");
      });
    }
    return detail::changed(*this, &Policy::max_workspace_, static_cast<std::size_t>(bytes));
  }

  /// Every call will bring its own `sd::workspace(...)`, so building allocates none.
  [[nodiscard]] Policy caller_workspace(bool on = true) const {
    return detail::changed(*this, &Policy::caller_workspace_, on);
  }

  /// The same operands give the same bits on every run of a plan.
  [[nodiscard]] Policy deterministic(bool on = true) const {
    return detail::changed(*this, &Policy::deterministic_, on);
  }

  /// Float products may round their factors to TF32's 10 bits, to run on tensor cores.
  [[nodiscard]] Policy allow_tf32(bool on = true) const {
    return detail::changed(*this, &Policy::tf32_, on);
  }

  /// Partial sums of 16-bit tensors may be added in 16 bits, as PyTorch lets them be.
  [[nodiscard]] Policy allow_reduced_precision_sums(bool on = true) const {
    return detail::changed(*this, &Policy::reduced_precision_sums_, on);
  }

  /// Building times the candidates on the GPU and takes the fastest.
  [[nodiscard]] Policy tuned(bool on = true) const {
    return detail::changed(*this, &Policy::tuned_, on);
  }

  /// Only routes with `name` in theirs are tried. `explain()` shows the names.
  [[nodiscard]] Policy only_route(const std::string& name) const {
    return detail::changed(*this, &Policy::route_, name);
  }

  [[nodiscard]] const std::string& required_route() const noexcept { return route_; }
  [[nodiscard]] std::size_t max_workspace() const noexcept { return max_workspace_; }
  [[nodiscard]] bool uses_caller_workspace() const noexcept { return caller_workspace_; }
  [[nodiscard]] bool is_deterministic() const noexcept { return deterministic_; }
  [[nodiscard]] bool allows_tf32() const noexcept { return tf32_; }
  [[nodiscard]] bool allows_reduced_precision_sums() const noexcept {
    return reduced_precision_sums_;
  }
  [[nodiscard]] bool is_tuned() const noexcept { return tuned_; }

  /// Prints the expression that makes this policy.
  friend std::ostream& operator<<(std::ostream& out, const Policy& policy) {
    out << "Policy()";
    if (policy.max_workspace_ != unlimited) {
      out << ".workspace_limit(" << policy.max_workspace_ << ')';
    }
    if (policy.caller_workspace_) out << ".caller_workspace()";
    if (policy.deterministic_) out << ".deterministic()";
    if (policy.tf32_) out << ".allow_tf32()";
    if (policy.reduced_precision_sums_) out << ".allow_reduced_precision_sums()";
    if (policy.tuned_) out << ".tuned()";
    if (!policy.route_.empty()) out << ".only_route(\"" << policy.route_ << "\")";
    return out;
  }

 private:
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  std::size_t max_workspace_ = unlimited;
  bool caller_workspace_ = false;
  bool deterministic_ = false;
  bool tf32_ = false;
  bool reduced_precision_sums_ = false;
  bool tuned_ = false;
  std::string route_;
};

}  // namespace safednn
