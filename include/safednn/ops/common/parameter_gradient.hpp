#pragma once

// The gradient of a 16-bit operation's parameter, which may be a float tensor.

#include <type_traits>

#include "safednn/cuda/marked.hpp"

namespace safednn {
namespace detail {

template <class T>
using ParameterGradientElement = std::conditional_t<std::is_same_v<Accumulator<T>, T>, T, void>;

/// Names the `setter` that decides it, if `gradient` has the one of the two types that was not
/// `planned`. Any other type is left to the operand check.
inline void require_gradient_type(const char* operation, const char* call, const char* name,
                                  const AnyView& gradient, DataType planned, DataType type,
                                  const char* setter = "float_parameter_gradients") {
  const DataType given = gradient.type();
  require(given == planned || (given != type && given != accumulator_of(type)), [&] {
    return message(operation, '.', call, ": ", name, " holds ", given, ", but ", planned,
                   " is expected. Build ", given == type ? "without ." : "with .", setter,
                   "(), or pass a ", planned, " tensor.");
  });
}

}  // namespace detail

/// A `Gradient<T>`. If `T` has 16 bits, the builder chose between `T` and float, and so the type is
/// checked at run time.
template <class T>
using ParameterGradient = Gradient<detail::ParameterGradientElement<T>>;

}  // namespace safednn
