#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/operand_check.hpp"
#include "safednn/detail/planner/route.hpp"

namespace safednn::detail {

/// One way to compute a call.
struct RouteOption {
  std::string name;
  std::function<void(Route&)> write;  ///< Called only if the route is tried.

  /// Taken only if no earlier route works, and never timed against one.
  bool last_resort = false;

  /// If set, all the calls of the operation must take routes of one family.
  const char* family = nullptr;
};

/// One call of an operation, as the planner takes it: its operands, in the order in which the call
/// passes them, and its routes, best first.
class CallDefinition {
 public:
  /// `type` and `alignment` are those of the operands; `result` is how the call treats its result.
  CallDefinition(const char* call, DataType type, std::size_t alignment,
                 Access result = Access::write)
      : name_(message(call, result == Access::accumulate ? " (accumulating)" : "")),
        type_(type),
        alignment_(alignment),
        result_(result) {}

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
    return operand({name, result_, type_, layout, alignment_, setter});
  }

  [[nodiscard]] TensorRef operand(Parameter parameter) {
    parameter.alignment = std::max(parameter.alignment, size_of(parameter.type));
    parameters_.push_back(parameter);
    return {parameters_.size(), parameter.type, parameter.layout, parameter.alignment};
  }

  void route(std::string name, std::function<void(Route&)> write) {
    routes_.push_back({std::move(name), std::move(write)});
  }

  void last_resort(std::string name, std::function<void(Route&)> write) {
    routes_.push_back({std::move(name), std::move(write), true});
  }

  /// It is one sum of products, and at most a pointwise function of that.
  void mark_as_product() noexcept { is_product_ = true; }
  [[nodiscard]] bool is_product() const noexcept { return is_product_; }

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] bool accumulates() const noexcept { return result_ == Access::accumulate; }
  [[nodiscard]] const std::vector<Parameter>& parameters() const noexcept { return parameters_; }
  [[nodiscard]] const std::vector<RouteOption>& routes() const noexcept { return routes_; }
  [[nodiscard]] std::vector<RouteOption>& routes() noexcept { return routes_; }

 private:
  std::string name_;
  DataType type_;
  std::size_t alignment_;
  Access result_;
  bool is_product_ = false;
  std::vector<Parameter> parameters_;
  std::vector<RouteOption> routes_;
};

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
