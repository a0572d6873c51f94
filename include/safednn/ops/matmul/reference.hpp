#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "safednn/ops/matmul/spec.hpp"
#include "safednn/reference/operands.hpp"

namespace safednn {
namespace detail {

/// Calls `visit(left, right, output)` with the row-major offsets of every term of the product.
template <class Visit>
void for_each_product(const MatmulSpec& spec, const Visit& visit) {
  const Shape a = spec.left_matrices(spec.left()).shape(),
              b = spec.right_matrices(spec.right()).shape();
  const std::size_t last = a.rank() - 1;
  const auto batch_of = [&](const Shape& shape) { return shape.with(last, 1).with(last - 1, 1); };
  const Shape batch = batch_of(spec.output_matrices(spec.output()).shape());
  const std::vector<std::size_t> of_a = offsets_in(batch_of(a), batch),
                                 of_b = offsets_in(batch_of(b), batch);
  const auto rows = static_cast<std::size_t>(a[last - 1]),
             depth = static_cast<std::size_t>(a[last]), columns = static_cast<std::size_t>(b[last]);
  for (std::size_t n = 0; n < of_a.size(); ++n) {
    for (std::size_t i = 0; i < rows; ++i) {
      for (std::size_t k = 0; k < depth; ++k) {
        for (std::size_t j = 0; j < columns; ++j)
          visit((of_a[n] * rows + i) * depth + k, (of_b[n] * depth + k) * columns + j,
                (n * rows + i) * columns + j);
      }
    }
  }
}

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] HostTensor<T> forward(const MatmulSpec& spec, const HostTensor<T>& left,
                                    const HostTensor<T>& right) {
  const std::vector<double> a = detail::exact_values("left", left, spec.left());
  const std::vector<double> b = detail::exact_values("right", right, spec.right());
  std::vector<double> y = detail::zeros_for(spec.output());
  detail::for_each_product(spec, [&](auto i, auto j, auto k) { y[k] += a[i] * b[j]; });
  return detail::rounded<T>(spec.output(), std::move(y));
}

template <class T>
[[nodiscard]] PairGradients<T> backward(const MatmulSpec& spec, const HostTensor<T>& left,
                                        const HostTensor<T>& right,
                                        const HostTensor<T>& output_gradient) {
  const std::vector<double> a = detail::exact_values("left", left, spec.left());
  const std::vector<double> b = detail::exact_values("right", right, spec.right());
  const std::vector<double> dy =
      detail::exact_values("output gradient", output_gradient, spec.output());
  std::vector<double> da(a.size()), db(b.size());
  detail::for_each_product(spec, [&](auto i, auto j, auto k) {
    da[i] += dy[k] * b[j];
    db[j] += dy[k] * a[i];
  });
  return {detail::rounded<T>(spec.left(), std::move(da)),
          detail::rounded<T>(spec.right(), std::move(db))};
}

}  // namespace reference
}  // namespace safednn
