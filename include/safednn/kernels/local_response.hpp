#pragma once

#include <optional>

#include "safednn/kernels/window.hpp"
#include "safednn/specs/local_response.hpp"

namespace safednn::detail {

inline constexpr const char* local_response_source = R"cuda(
// Calls visit(place) for the channels from `before` under that of `place` to `after` over it.
template <class Visit> void for_each_channel(const Arguments& a, Place place, index before, index after, Visit visit) {
  const index last = min(place.at[C] + after, index(a.channels) - 1);
  for (place.at[C] = max(place.at[C] - before, index(0)); place.at[C] <= last; ++place.at[C]) visit(place);
}

Real x_at(const Arguments& a, Place place) { return widen(a.x[place.offset(a.x_stride)]); }

Real base_at(const Arguments& a, Place place) {
  Real sum = 0;
  for_each_channel(a, place, a.channels_before, a.channels_after, [&](Place near) { sum += x_at(a, near) * x_at(a, near); });
  return Real(a.offset) + Real(a.alpha_each) * sum;
}

void kernel(const Arguments& a) {
  const index i = index(blockIdx.x) * THREADS + threadIdx.x;
  if (i >= index(a.count)) return;
  const Place place = place_of(a, i);
  const Real beta = a.beta, factor = pow(base_at(a, place), -beta);
  T* const result = a.result + place.offset(a.result_stride);
#ifdef BACKWARD
  const auto dy_at = [&](Place at) { return widen(a.dy[at.offset(a.dy_stride)]); };
  Real pull = 0;
  for_each_channel(a, place, a.channels_after, a.channels_before,
                   [&](Place near) { pull += dy_at(near) * x_at(a, near) * pow(base_at(a, near), -beta - 1); });
  const Real gradient = dy_at(place) * factor - 2 * Real(a.alpha_each) * beta * x_at(a, place) * pull;
  *result = narrow<T>(a.accumulates ? widen(*result) + gradient : gradient);
#else
  *result = narrow<T>(x_at(a, place) * factor);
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
  call.number("channels", x.shape()[1]);
  call.number("channels_before", spec.channels_before());
  call.number("channels_after", spec.channels_after());
  call.real("alpha_each", spec.alpha() / static_cast<double>(spec.size()));
  call.real("beta", spec.beta());
  call.real("offset", spec.offset());
  call.word("accumulates", accumulates ? 1 : 0);
  return call;
}

}  // namespace safednn::detail
