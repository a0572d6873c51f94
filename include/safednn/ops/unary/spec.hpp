#pragma once

#include <optional>
#include <ostream>

#include "safednn/specs/operator.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct FunctionArguments : UnaryArguments {
  Function function = Function::abs;
  std::optional<DataType> output_type;  ///< What the built operation's C++ type promises.

  [[nodiscard]] const char* name() const { return function_name(function); }
};

}  // namespace detail

/// A validated `y = function(x)`, of any shape. Made by `unary<T>(function)...spec()`.
class FunctionSpec : public detail::UnarySpec {
 public:
  FunctionSpec(DataType type, const detail::FunctionArguments& arguments)
      : UnarySpec(type, arguments, detail::takes_integers(arguments.function)),
        function_(arguments.function) {
    if (!detail::takes_floats(function_)) detail::require_integer_type(type);
    detail::require(!trains() || !detail::gives_booleans(function_),
                    [] { return "a boolean has no gradient. Leave out training()."; });
    detail::require(arguments.output_type.value_or(output_type()) == output_type(), [&] {
      return detail::message("it gives ", output_type(), ", not ", *arguments.output_type,
                             ". Write sd::unary<", type, ", ", output_type(), ">().");
    });
    place_output(arguments, input().dense());
  }

  [[nodiscard]] Function function() const noexcept { return function_; }

  [[nodiscard]] DataType output_type() const noexcept {
    return detail::gives_booleans(function_) ? DataType::uint8 : type();
  }

  friend std::ostream& operator<<(std::ostream& out, const FunctionSpec& spec) {
    return out << spec.describe(detail::function_name(spec.function_), "");
  }

 private:
  Function function_;
};

}  // namespace safednn
