#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/parameter.hpp"
#include "safednn/detail/kernels/row_reduction.hpp"
#include "safednn/detail/planner/route.hpp"
#include "safednn/planning/call.hpp"

namespace safednn::detail {

using RouteWriter = std::function<void(Route&)>;

/// One way to compute a call.
struct RouteOption {
  std::string name;
  RouteWriter write;  ///< Called only if the route is tried.

  /// Taken only if no earlier route works, and never timed against one.
  bool last_resort = false;

  /// If set, all the calls of the operation must take routes of one family.
  const char* family = nullptr;

  /// If set, the routes that have it share their kernel, and so cannot vouch for each other.
  const char* kernel = nullptr;
};

/// One call of an operation, as the planner takes it: its operands, in the order in which the call
/// passes them, and its routes.
class CallDefinition {
 public:
  /// `type` and `alignment` are those of the operands. `others` says in a word whose gradients
  /// `adds_to_others` is about.
  CallDefinition(CallVariant variant, DataType type, std::size_t alignment, const char* others = "")
      : variant_(variant),
        name_(message(call_name(variant.call),
                      variant.adds_to_others ? message(" (adding to the ", others, "')") : "",
                      variant.adds_to_first ? " (accumulating)" : "")),
        type_(type),
        alignment_(alignment) {}

  /// `setter` is the builder's, for an error to name.
  [[nodiscard]] TensorRef input(const char* name, const Layout& layout,
                                const char* setter = nullptr) {
    return operand({name, Access::read, type_, layout, alignment_, setter});
  }

  /// An input that may be the same tensor as the result.
  [[nodiscard]] TensorRef input_or_result(const char* name, const Layout& layout,
                                          const char* setter) {
    return operand({name, Access::read, type_, layout, alignment_, setter, /*may_be_output=*/true});
  }

  [[nodiscard]] TensorRef result(const char* name, const Layout& layout,
                                 const char* setter = nullptr) {
    return operand({name, Access::write, type_, layout, alignment_, setter});
  }

  [[nodiscard]] TensorRef operand(Parameter parameter) {
    parameter.alignment = std::max(parameter.alignment, size_of(parameter.type));
    parameters_.push_back(std::move(parameter));
    return tensor_at(parameters_.size() - 1);
  }

  /// The gradient of the forward call's result `of`, which a backward call starts from.
  [[nodiscard]] TensorRef result_gradient(const char* of, Parameter parameter) {
    parameter.role = Role::result_gradient;
    parameter.of = of;
    return operand(parameter);
  }

  /// The gradient of the forward call's operand `of`, which a backward call writes or adds to.
  [[nodiscard]] TensorRef operand_gradient(const char* of, Parameter parameter) {
    parameter.role = Role::operand_gradient;
    parameter.of = of;
    const TensorRef own = operand(parameter);
    if (!stand_ins_ || parameter.access != Access::accumulate) return own;
    return sums_.emplace_back(own, stand_ins_->take(own.type, own.layout.dense())).second;
  }

  /// For routes that can only overwrite. While `describe` runs, each gradient to add to is a
  /// temporary. The routes then end by adding those.
  void describe_through_temporaries(FunctionRef<void(CallDefinition&)> describe) {
    stand_ins_.emplace(workspace_buffer, allocation_alignment);
    describe(*this);
    begin_routes_with([sums = sums_](Route& route) {
      for (const auto& [sum, term] : sums) static_cast<void>(route.scratch(term.type, term.layout));
    });
    end_routes_with([sums = sums_](Route& route) {
      std::vector<KernelCall> additions;
      for (const auto& [sum, term] : sums) {
        if (!sum.shape().empty()) additions.push_back(map_kernel(sum, "x0 + x1", {sum, term}));
      }
      for (const KernelCall& launch : in_few_launches(additions))
        route.add(kernel_step("add up", launch));
    });
  }

  /// For an `Isolator`: makes `tensor` a new operand that lies alike.
  void take_over(TensorRef& tensor, Access access) {
    tensor = operand({"an operand", access, tensor.type, tensor.layout, tensor.alignment});
  }

  /// For an `Isolator`: the two routes of a product.
  void isolate(const SharedStep& step, const KernelCall& plain) {
    mark_as_product();
    route(step->name, [step](Route& alone) { alone.add(step); });
    route("direct", [plain](Route& alone) { alone.add(kernel_step("multiply", plain)); });
  }

  /// An operand that the operation holds.
  [[nodiscard]] TensorRef held(Parameter parameter) {
    parameter.is_held = true;
    return operand(parameter);
  }

  /// A parameter of the call's type and alignment.
  [[nodiscard]] Parameter parameter(const char* name, Access access, const Layout& layout,
                                    const char* setter = nullptr) const {
    return {name, access, type_, layout, alignment_, setter};
  }

  [[nodiscard]] TensorRef tensor_at(std::size_t index) const {
    const Parameter& one = parameters_.at(index);
    return {1 + index, one.type, one.layout, one.alignment};
  }

  [[nodiscard]] TensorRef tensor_named(std::string_view name) const {
    std::size_t index = 0;
    while (name != parameters_.at(index).name) ++index;
    return tensor_at(index);
  }

  RouteOption& route(std::string name, RouteWriter write) {
    return routes_.emplace_back(RouteOption{std::move(name), std::move(write)});
  }

  RouteOption& last_resort(std::string name, RouteWriter write) {
    return routes_.emplace_back(RouteOption{std::move(name), std::move(write), true});
  }

  /// These add steps to all the routes so far.
  void begin_routes_with(const RouteWriter& first) {
    for (RouteOption& option : routes_) option.write = in_turn(first, std::move(option.write));
    if (primer) primer->write = in_turn(first, std::move(primer->write));
  }
  void end_routes_with(const RouteWriter& last) {
    for (RouteOption& option : routes_) option.write = in_turn(std::move(option.write), last);
  }

  /// It is one sum of products, and at most a pointwise function of that.
  void mark_as_product() noexcept { is_product_ = has_rival_routes_ = may_tally = true; }
  [[nodiscard]] bool is_product() const noexcept { return is_product_; }

  /// Which route is best depends on the problem, and their estimates tell. Otherwise they are
  /// listed best first.
  void mark_routes_as_rivals() noexcept { has_rival_routes_ = true; }
  [[nodiscard]] bool has_rival_routes() const noexcept { return has_rival_routes_; }

  /// It only goes with its operation's main calls, so `only_route()` need not name a route of it.
  void mark_as_minor() noexcept { is_minor_ = true; }
  [[nodiscard]] bool is_minor() const noexcept { return is_minor_; }

  /// The caller may give it a number of this name, which its steps find in their `Addresses`.
  void take_number(const char* name) noexcept { number_ = name; }
  [[nodiscard]] const char* number() const noexcept { return number_; }

  /// What it writes, before any sum over a broadcast, if each element follows from the same
  /// elements of `inputs`: CUDA C++ over `x0`, `x1`...
  struct Formula {
    std::string expression;
    std::vector<TensorRef> inputs;
  };
  std::optional<Formula> formula;

  /// Set if it only stores what follows from one sum, or the moments, of its first operand. The
  /// kernel that makes that operand may then gather those.
  std::optional<RowReduction> totals;

  /// Whether one of its routes ends in such a kernel.
  bool may_tally = false;

  /// Whether any pointwise work follows its operation, which may magnify a rounding.
  bool has_chain = false;

  /// A cache's key leaves it out, and its entry may, since released ones lack it. It must come
  /// last.
  bool is_later_addition = false;

  /// Set if its routes agree only on what a forward call would have saved. This writes that, from
  /// the other operands, before plans are compared.
  std::optional<RouteOption> primer;

  /// A change to the problem that would make it faster.
  void add_hint(std::string hint) { hints_.push_back(std::move(hint)); }
  [[nodiscard]] const std::vector<std::string>& hints() const noexcept { return hints_; }

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] const CallVariant& variant() const noexcept { return variant_; }
  [[nodiscard]] bool accumulates() const noexcept { return variant_.adds_to_first; }
  [[nodiscard]] const std::vector<Parameter>& parameters() const noexcept { return parameters_; }
  [[nodiscard]] std::vector<Parameter>& parameters() noexcept { return parameters_; }
  [[nodiscard]] const std::vector<RouteOption>& routes() const noexcept { return routes_; }
  [[nodiscard]] std::vector<RouteOption>& routes() noexcept { return routes_; }

 private:
  static RouteWriter in_turn(RouteWriter one, RouteWriter other) {
    return [first = std::move(one), second = std::move(other)](Route& route) {
      first(route);
      second(route);
    };
  }

  CallVariant variant_;
  std::string name_;
  DataType type_;
  std::size_t alignment_;
  const char* number_ = "";
  bool is_product_ = false;
  bool has_rival_routes_ = false;
  bool is_minor_ = false;
  std::vector<std::string> hints_;
  std::vector<Parameter> parameters_;
  std::vector<RouteOption> routes_;
  std::optional<Arena> stand_ins_;
  std::vector<std::pair<TensorRef, TensorRef>> sums_;  // Each gradient, and its stand-in.
};

/// How a call treats a gradient that it `adds` to, or not.
inline Access gradient_access(bool adds) noexcept {
  return adds ? Access::accumulate : Access::write;
}

/// Collects the calls of an operation. The first is the one that a `Graph` runs.
class CallList {
 public:
  /// Valid until the next is added.
  CallDefinition& add(CallDefinition call) { return all_.emplace_back(std::move(call)); }

  template <class Spec>
  CallDefinition& add(Call call, const Spec& spec) {
    return add({{call}, spec.type(), spec.alignment()});
  }

  /// For training: a call that overwrites its first gradient, and its twin that adds to it. With a
  /// word for the `others`, both add to the remaining gradients.
  template <class Spec>
  void add_gradient(Call call, const Spec& spec, FunctionRef<void(CallDefinition&)> describe,
                    const char* others = nullptr) {
    if (!spec.trains()) return;
    for (const bool adds : {false, true})
      describe(add({{call, adds, others != nullptr}, spec.type(), spec.alignment(), others}));
  }

  [[nodiscard]] std::vector<CallDefinition> take() noexcept { return std::move(all_); }

 private:
  std::vector<CallDefinition> all_;
};

/// Every call of the operation that `spec` is the problem of.
template <class Spec>
[[nodiscard]] std::vector<CallDefinition> calls_of(const Spec& spec) {
  CallList calls;
  describe_calls(spec, calls);
  return calls.take();
}

inline constexpr const char* empty_route = "empty batch";

/// The route for an empty batch, whose `result` is empty too, or else a sum of nothing.
inline void add_empty_route(CallDefinition& call, const TensorRef& result) {
  const bool clears = !result.shape().empty() && !call.accumulates();
  call.route(empty_route, [=](Route& route) {
    if (clears) route.add(kernel_step("clear", zero_kernel(result)));
  });
}

/// The route for a call that is one `map_kernel`, which adds to `result` if the call accumulates.
inline void add_map_route(CallDefinition& call, const TensorRef& result, std::string expression,
                          std::vector<TensorRef> inputs) {
  call.formula = {expression, inputs};
  if (result.shape().empty()) return add_empty_route(call, result);
  if (call.accumulates()) {
    expression = message('(', expression, ") + x", inputs.size());
    inputs.push_back(result);
  }
  call.route("elementwise", [=](Route& route) {
    route.add(kernel_step("map", map_kernel(result, expression, inputs)));
  });
}

}  // namespace safednn::detail
