#pragma once

#include "safednn/core/data_type.hpp"

namespace safednn::detail {

/// cuDNN's `y = alpha * result + beta * y`. With a `beta` of 0, `y` is not read.
struct Blend {
  double alpha = 1;
  double beta = 0;

  friend bool operator==(const Blend& a, const Blend& b) noexcept {
    return a.alpha == b.alpha && a.beta == b.beta;
  }
};

/// An alpha or a beta as cuDNN reads it: a double for double tensors, and a float for all others.
class Factor {
 public:
  Factor(double value, DataType type) noexcept
      : wide_(value),
        narrow_(type == DataType::float64 ? 0 : static_cast<float>(value)),
        is_wide_(type == DataType::float64) {}

  [[nodiscard]] const void* get() const noexcept {
    return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_;
  }

 private:
  double wide_;
  float narrow_;
  bool is_wide_;
};

}  // namespace safednn::detail
