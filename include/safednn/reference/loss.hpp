#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "safednn/reference/operands.hpp"
#include "safednn/specs/loss.hpp"

namespace safednn {
namespace reference {

template <class T>
struct LossAndGradient {
  HostTensor<double> loss;
  HostTensor<T> gradient;
};

}  // namespace reference

namespace detail {

inline constexpr double spoiled = std::numeric_limits<double>::quiet_NaN();

/// `counted` of the samples make a mean.
template <class T>
reference::LossAndGradient<T> totalled(const LossSpec& spec, std::vector<double> losses,
                                       double counted, std::vector<double> gradient) {
  const double divisor = spec.total() == LossTotal::mean ? std::max(counted, 1.0) : 1;
  double sum = 0;
  for (const double loss : losses) sum += loss;
  if (spec.total() != LossTotal::each) losses = {sum / divisor};
  for (double& slope : gradient) slope *= spec.gradient_scale() / divisor;
  return {{spec.output().shape(), std::move(losses)},
          rounded<T>(spec.input(), std::move(gradient))};
}

/// `gradient`, of which each sample's part is multiplied by its element of `d_loss`. The `samples`
/// broadcast to it.
inline HostTensor<double> weighted(HostTensor<double> gradient, const HostTensor<double>& d_loss,
                                   const Shape& samples) {
  const std::vector<std::size_t> sample_of =
      offsets_in(d_loss.shape().rank() == 0 ? Shape() : samples, gradient.shape());
  for (std::size_t k = 0; k < sample_of.size(); ++k)
    gradient.values()[k] *= d_loss.values()[sample_of[k]];
  return gradient;
}

}  // namespace detail

}  // namespace safednn
