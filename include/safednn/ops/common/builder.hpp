#pragma once

// What every builder has. A builder is a value: each setter returns a changed copy.

#include <cstddef>
#include <type_traits>
#include <utility>

#include "safednn/core/changed.hpp"
#include "safednn/cuda/marked.hpp"
#include "safednn/descriptors/tensor_descriptor.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/named_operands.hpp"
#include "safednn/planning/operation.hpp"

namespace safednn {
class Graph;
template <class Op>
class Dynamic;
}  // namespace safednn

namespace safednn::detail {

/// `Built` is the operation that `build()` returns. It names its `Spec`, and the `Arguments` that
/// this is made from.
template <class Derived, class Built>
class Builder {
  using Element = typename Built::value_type;

 public:
  using Spec = typename Built::Spec;
  using Arguments = typename Built::Arguments;

  Builder() : Builder(data_type_of<Element>) {}

  /// `type` is needed only if that of `Built` is `void`.
  explicit Builder(DataType type, Arguments arguments = {})
      : type_(agreed_type<Element>("the builder", type)), arguments_(std::move(arguments)) {}

  /// What every operand's address is a multiple of, in bytes. Plans assume 16 by default.
  [[nodiscard]] Derived alignment(Integer bytes) const {
    return with(&Arguments::alignment, bytes);
  }

  [[nodiscard]] Derived policy(const Policy& policy) const {
    return changed(self(), &Builder::policy_, policy);
  }

  /// The validated problem. Needs no GPU. Throws `InvalidArgument` exactly where `build()` would.
  [[nodiscard]] Spec spec(SourceLocation where = SourceLocation::current()) const {
    return finish(where, [](Spec spec) { return spec; });
  }

  /// Validates and plans. Throws `InvalidArgument`, `Unsupported` or `OutOfMemory`.
  [[nodiscard]] Built build(const Context& gpu,
                            SourceLocation where = SourceLocation::current()) const {
    return finish(where, [&](const Spec& spec) {
      return with_request(spec, [&](const BuildRequest& request) {
        // An operation that owns more than its plans takes that from the arguments.
        if constexpr (std::is_constructible_v<Built, const Context&, Spec, BuildRequest,
                                              Arguments>) {
          return Built(gpu, spec, request, arguments_);
        } else {
          return Built(gpu, spec, request);
        }
      });
    });
  }

  /// Plans as `build()` would, and reports any error instead of throwing it.
  [[nodiscard]] Report check(const Context& gpu,
                             SourceLocation where = SourceLocation::current()) const {
    return report(gpu, where);
  }

  /// The same with no GPU. Compiles nothing and times nothing.
  [[nodiscard]] Report check(const GpuProfile& profile,
                             SourceLocation where = SourceLocation::current()) const {
    return report(profile, where);
  }

 protected:
  template <class Owner, class Member, class Value>
  [[nodiscard]] Derived with(Member Owner::*member, const Value& value) const {
    return changed(self(), &Builder::arguments_, changed(arguments_, member, value));
  }

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] const Arguments& arguments() const noexcept { return arguments_; }
  [[nodiscard]] const Policy& chosen_policy() const noexcept { return policy_; }

  /// Hands the spec to `action`. Errors of both name the operation and the caller's line.
  template <class Action>
  [[nodiscard]] auto finish(SourceLocation where, const Action& action) const {
    return with_error_location(arguments_.name(), where,
                               [&] { return action(Spec(type_, arguments_)); });
  }

  /// A descriptor in place of a layout.
  template <class Descriptor>
  [[nodiscard]] const Layout& layout_of(const Descriptor& descriptor) const {
    if constexpr (!std::is_void_v<Element> && !std::is_same_v<Descriptor, AnyTensorDescriptor>) {
      static_assert(Descriptor::element_type == data_type_of<Element>,
                    "safednn: this descriptor has another element type than the builder.");
    }
    static_cast<void>(descriptor.get());  // Throws if it was moved from.
    require_same_type("the descriptor", descriptor.type(), "the builder", type_);
    return descriptor.layout();
  }

  template <class Descriptor>
  [[nodiscard]] Descriptor describe(SourceLocation where) const {
    return finish(where, [&](const Spec& spec) { return Descriptor(spec, policy_); });
  }

 private:
  template <class>
  friend class safednn::Dynamic;
  friend class safednn::Graph;

  friend std::unique_ptr<Definition> definition_of(const Builder& builder) {
    return DefinitionOf<Arguments, Spec>::make(builder.type_, builder.arguments_);
  }

  /// For another shape of the `Dynamic` that built `first`, if it has built any.
  [[nodiscard]] Derived with_hints(const DynamicHints& hints, const Built* first) const {
    Derived result = changed(self(), &Builder::hints_, &hints);
    if (first != nullptr) first->share_state_with(static_cast<Builder&>(result).arguments_);
    return result;
  }

  [[nodiscard]] const Derived& self() const noexcept { return static_cast<const Derived&>(*this); }

  template <class Action>
  [[nodiscard]] auto with_request(const Spec& spec, const Action& action) const {
    return action({arguments_.name(), spec, [&](CallList& calls) { describe_calls(spec, calls); },
                   policy_, hints_});
  }

  template <class Target>
  [[nodiscard]] Report report(const Target& target, SourceLocation where) const {
    return report_of(arguments_.name(), where, [&] {
      return with_request(Spec(type_, arguments_), [&](const BuildRequest& request) {
        return try_planning(target, request);
      });
    });
  }

  DataType type_;
  Arguments arguments_;
  Policy policy_;
  const DynamicHints* hints_ = nullptr;
};

/// A built operation, with the spec that it was built from.
template <class SpecType>
class OperationOn : public Operation {
 public:
  using Spec = SpecType;

  OperationOn(const Context& gpu, Spec spec, const BuildRequest& request)
      : Operation(gpu, request), spec_(std::move(spec)) {}

  [[nodiscard]] const Spec& spec() const {
    require_alive();
    return spec_;
  }

  /// Runs each call beside the library's plain kernels, on operands of its own, and waits for that.
  /// It is `explain()` with the `check` of each plan, and with an `error` if one gives wrong
  /// values.
  [[nodiscard]] Report verify() const {
    return verify_calls([&](CallList& calls) { describe_calls(spec(), calls); });
  }

  /// Hands on what the operations of one `Dynamic` share. Most have nothing.
  template <class Arguments>
  void share_state_with(Arguments& /*arguments*/) const noexcept {}

 protected:
  /// An `operator()`: allocates the output, and has `forward` write it.
  template <class Out, class Forward>
  [[nodiscard]] Tensor<Out> new_output(DataType type, const Forward& forward) const {
    Tensor<Out> y(allocate(type, spec().output()));
    forward(y);
    return y;
  }

  /// For a parameter of `call` that takes any number of operands.
  void require_count(Call call, const char* what, const Operands& given,
                     std::size_t planned) const {
    require(given.size() == planned, [&] {
      return message(name(), '.', call_name(call), ": it was built for ", planned, ' ', what,
                     ", but the call has ", given.size(), ". Pass one for each, in order.");
    });
  }

 private:
  Spec spec_;
};

template <class T>
constexpr bool computes_in() noexcept {
  if constexpr (std::is_void_v<T>) {
    return true;  // The spec checks it.
  } else {
    return is_floating_point(data_type_of<T>);
  }
}

/// Whether to leave it to the spec to refuse an integer type.
template <class Spec>
inline constexpr bool may_take_integers = false;

/// One that computes in `T`, which is usually a floating-point type; or, if that is `void`, in its
/// spec's.
template <class T, class Spec>
class TypedOperation : public OperationOn<Spec> {
  static_assert((may_take_integers<Spec> || computes_in<T>()) && !std::is_const_v<T>,
                "safednn: an operation takes float, double, sd::half or sd::bfloat16.");

 public:
  using OperationOn<Spec>::OperationOn;
  using value_type = T;

 protected:
  using OperationOn<Spec>::new_output;

  template <class Forward>
  [[nodiscard]] Tensor<T> new_output(const Forward& forward) const {
    return this->template new_output<T>(this->spec().type(), forward);
  }

  void require_training(const char* call) const {
    require(this->spec().trains(), [&] {
      return message(this->name(), '.', call,
                     ": no gradients were planned. Build with .training().");
    });
  }
};

}  // namespace safednn::detail
