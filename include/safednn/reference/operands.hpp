#pragma once

// How every reference takes its operands in, and hands its result back.

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/core/layout.hpp"

namespace safednn::detail {

inline void require_shape(const char* name, const Shape& shape, const Layout& expected) {
  require(shape == expected.shape(), [&] {
    return message("reference: ", name, " is ", shape, ", but the spec has ", expected.shape(),
                   ". Pass the tensor that the spec describes.");
  });
}

/// The values of the operand `name` in double, once its shape is found to be `expected`'s.
template <class T>
std::vector<double> exact_values(const char* name, const HostTensor<T>& operand,
                                 const Layout& expected) {
  require_shape(name, operand.shape(), expected);
  return operand.template as<double>().values();
}

/// The values of an operand that must be given exactly if the spec has a `layout` for it.
template <class T>
std::vector<double> optional_values(const char* name, const std::optional<HostTensor<T>>& operand,
                                    const std::optional<Layout>& layout) {
  require(operand.has_value() == layout.has_value(), [&] {
    return layout
               ? message("reference: the spec has a ", name, ", but none was given. Pass it too.")
               : message("reference: a ", name,
                         " was given, but the spec has none. Pass std::nullopt.");
  });
  return layout ? exact_values(name, *operand, *layout) : std::vector<double>();
}

inline std::vector<double> zeros_for(const Layout& layout) {
  return std::vector<double>(static_cast<std::size_t>(layout.element_count()));
}

template <class T>
HostTensor<T> rounded(const Layout& layout, std::vector<double> values) {
  return HostTensor<double>(layout.shape(), std::move(values)).template as<T>();
}

}  // namespace safednn::detail
