#pragma once

#include "safednn/detail/jit/kernel_call.hpp"

namespace safednn::detail {

inline constexpr const char* running_sum_source = R"cuda(
  // Kahan's summation, whose error does not grow with the number of terms.
  struct RunningSum {
    Sum high = 0, low = 0;

    void add(Sum term) {
      term += low;
      const Sum sum = high + term, lost = term - (sum - high);
      low = lost - lost == 0 ? lost : 0;  // An infinity must not turn into NaN.
      high = sum;
    }
    Sum plus(Sum term) const { return high + (low + term); }
  };
)cuda";

/// Gives the source the element type `T`, the `Sum` that it adds in, `rounded(sum)` and
/// `RunningSum`. Integers add as unsigned ones, which wrap.
inline void define_running_sum(KernelCall& call, DataType type) {
  const char* const wrapping = size_of(type) == 8 ? "unsigned long long" : "unsigned";
  const bool floats = is_floating_point(type);
  call.define(message("using T = ", type,
                      ";\nusing Sum = ", floats ? name_of(accumulator_of(type)) : wrapping, ';'));
  call.define(message("T rounded(Sum sum) { return ", floats ? "narrow<T>" : "T", "(sum); }"));
  call.define(running_sum_source);
}

}  // namespace safednn::detail
