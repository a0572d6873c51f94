#pragma once

#include <ostream>

#include "safednn/specs/activation.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct ActivationArguments : UnaryArguments {
  Activation function = Activation::identity();

  [[nodiscard]] static const char* name() noexcept { return "activation"; }
};

}  // namespace detail

/// A validated `y = function(x)`, of any shape. Made by `activation<T>(function)...spec()`.
class ActivationSpec : public detail::UnarySpec {
 public:
  ActivationSpec(DataType type, const detail::ActivationArguments& arguments)
      : UnarySpec(type, arguments), function_(arguments.function) {
    place_output(arguments, input().dense());
  }

  [[nodiscard]] const Activation& function() const noexcept { return function_; }

  friend std::ostream& operator<<(std::ostream& out, const ActivationSpec& spec) {
    return out << spec.describe("activation", "") << ", " << spec.function_;
  }

 private:
  Activation function_;
};

}  // namespace safednn
