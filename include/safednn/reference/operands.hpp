#pragma once

// How every reference takes its operands in, and hands its result back.

#include <cstddef>
#include <gsl/span>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/core/layout.hpp"

namespace safednn::detail {

/// What a tensor of `type` holds after a conversion of `values`.
inline HostTensor<double> converted(HostTensor<double> values, DataType type) {
  with_element_type(type, [&](auto zero) {
    for (double& value : values.values())
      value = element_cast<double>(saturating_cast<decltype(zero)>(value));
  });
  return values;
}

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

/// A result overflows to infinity, as it does on the GPU.
template <class T>
HostTensor<T> rounded(const Layout& layout, std::vector<double> values) {
  return HostTensor<double>(layout.shape(), std::move(values)).template cast<T>();
}

/// For each element of `all`, in row-major order, its offset in a packed `part` that is broadcast.
inline std::vector<std::size_t> offsets_in(const Shape& part, const Shape& all) {
  std::vector<std::size_t> offsets;
  for_each_offset(Layout(part).broadcast_to(all),
                  [&](std::size_t offset) { offsets.push_back(offset); });
  return offsets;
}

/// The values of the operand `name`, whose shape must be `expected`'s, for each element of `all`.
template <class T>
std::vector<T> broadcast_values(const char* name, const HostTensor<T>& operand,
                                const Layout& expected, const Shape& all) {
  require_shape(name, operand.shape(), expected);
  const gsl::span<const T> own = operand.values();
  std::vector<T> values;
  for (const std::size_t offset : offsets_in(operand.shape(), all)) values.push_back(own[offset]);
  return values;
}

/// The values of a tensor as rows, which run along the axes on which `rows` has extent 1.
class HostRows {
 public:
  using Rows = std::vector<std::vector<double>>;

  HostRows(const Shape& all, const Shape& rows)
      : count_(static_cast<std::size_t>(rows.element_count())), row_of_(offsets_in(rows, all)) {}

  [[nodiscard]] Rows split(const std::vector<double>& values) const {
    Rows rows(count_);
    for (std::size_t k = 0; k < values.size(); ++k) rows[row_of_[k]].push_back(values[k]);
    return rows;
  }

  [[nodiscard]] std::vector<double> join(const Rows& rows) const {
    std::vector<std::size_t> taken(count_);
    std::vector<double> values(row_of_.size());
    for (std::size_t k = 0; k < values.size(); ++k)
      values[k] = rows[row_of_[k]][taken[row_of_[k]]++];
    return values;
  }

 private:
  std::size_t count_;
  std::vector<std::size_t> row_of_;
};

}  // namespace safednn::detail

namespace safednn::reference {

template <class T>
struct PairGradients {
  HostTensor<T> left, right;
};

}  // namespace safednn::reference
