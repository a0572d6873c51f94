#pragma once

#include <optional>

#include "safednn/detail/kernels/window.hpp"
#include "safednn/ops/local_response/spec.hpp"

namespace safednn::detail {

inline constexpr const char* local_response_source = R"cuda(
  // Calls visit(place) for the channels from `before` under that of `place` to `after` over it.
  template <class Visit>
  void for_each_channel(const Arguments& a, Place place, index before, index after, Visit visit) {
    const index last = min(place.at[C] + after, index(a.channels) - 1);
    for (place.at[C] = max(place.at[C] - before, index(0)); place.at[C] <= last; ++place.at[C])
      visit(place);
  }

  Real x_at(const Arguments& a, Place place) { return widen(a.x[place.offset(a.x_stride)]); }

  // The square root of `offset + alpha / size * sum of squares`, which is finite where that
  // overflows.
  Real root_at(const Arguments& a, Place place) {
    const auto for_each_near = [&](auto visit) {
      for_each_channel(a, place, a.channels_before, a.channels_after,
                       [&](Place near) { visit(x_at(a, near)); });
    };
    Real sum = 0;
    for_each_near([&](Real x) { sum += x * x; });
    Real root = sqrt(Real(a.offset) + Real(a.alpha_each) * sum);
    if (isfinite(root)) return root;
    root = sqrt(Real(a.offset));
    for_each_near([&](Real x) { root = hypot(root, sqrt(Real(a.alpha_each)) * x); });
    return root;
  }

  // value / root^(2 beta), in two steps, since that power may be out of range.
  Real damped(const Arguments& a, Real value, Real root) {
    const Real factor = pow(root, -Real(a.beta));
    return value * factor * factor;
  }

  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
    const Place place = place_of(a, i);
    const Real x = x_at(a, place), root = root_at(a, place);
    T* const result = a.result + place.offset(a.result_stride);
#ifdef BACKWARD
    const auto dy_at = [&](Place at) { return widen(a.dy[at.offset(a.dy_stride)]); };
    Real pull = 0;
    for_each_channel(a, place, a.channels_after, a.channels_before, [&](Place near) {
      const Real its_root = root_at(a, near), inverse = 1 / its_root;
      pull += damped(a, dy_at(near) * (x_at(a, near) * inverse) * (x * inverse), its_root);
    });
    const Real gradient =
        damped(a, dy_at(place), root) - 2 * Real(a.alpha_each) * Real(a.beta) * pull;
    *result = narrow<T>(a.accumulates ? widen(*result) + gradient : gradient);
#else
    *result = narrow<T>(damped(a, x, root));
#endif
  }
)cuda";

/// The output; or with `dy`, the input's gradient.
inline KernelCall local_response_kernel(const LocalResponseSpec& spec, const TensorRef& x,
                                        const std::optional<TensorRef>& dy, const TensorRef& result,
                                        bool accumulates) {
  Window pixels;
  while (pixels.size() + 2 < x.shape().rank()) pixels.push_back({});
  KernelCall call =
      window_kernel("local_response", local_response_source, pixels, x.type, result.layout, 1);
  add_image(call, "x", x);
  add_image(call, "result", result);
  if (dy) {
    call.define("#define BACKWARD");
    add_image(call, "dy", *dy);
  }
  call.index_argument("channels", x.shape()[1]);
  call.index_argument("channels_before", spec.channels_before());
  call.index_argument("channels_after", spec.channels_after());
  call.real("alpha_each", spec.alpha() / static_cast<double>(spec.size()));
  call.real("beta", spec.beta());
  call.real("offset", spec.offset());
  call.int64_argument("accumulates", accumulates ? 1 : 0);
  return call;
}

}  // namespace safednn::detail
