#pragma once

// The kernels that move the taps of a window into the channels, and back.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/detail/kernels/window.hpp"

namespace safednn::detail {

/// `patches` has a pixel for each position of `window` on `image`, and a channel for each tap and
/// channel of it, in the order that a filter in the same format has them. Any further channels and
/// images are zeros.
struct Patches {
  Window window;
  TensorRef image;
  TensorRef patches;
  bool channels_last;  ///< The format of `patches`, whose channels fill whole 16-byte words.
};

inline constexpr const char* gather_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
    const Place to = place_of(a, i);
    Pack<T, LANES> values = {};
#pragma unroll
    for (int lane = 0; lane < LANES; lane += RUN) {
      const unsigned channel = to.at[C] + lane;
      unsigned tap = CHANNELS_LAST ? channel / unsigned(CHANNELS) : channel % unsigned(TAPS);
      Place from = to;
      from.at[C] = CHANNELS_LAST ? channel % unsigned(CHANNELS) : channel / unsigned(TAPS);
      bool inside = channel < CHANNELS * unsigned(TAPS) && to.at[N] < index(a.images);
#pragma unroll
      for (int axis = 2; axis >= TRIVIAL_AXES; --axis) {
        index& at = from.at[SPATIAL + axis];
        at = at * STRIDE[axis] - index(a.before[axis]) +
             index(tap % unsigned(SIZE[axis])) * DILATION[axis];
        tap /= unsigned(SIZE[axis]);
        inside = inside && at >= 0 && at < index(a.inputs[axis]);
      }
      if (!inside) continue;
      const auto run = load<RUN>(a.image + from.offset(a.image_stride));
#pragma unroll
      for (int next = 0; next < RUN; ++next) values.lane[lane + next] = run[next];
    }
#ifdef ALARM
    Real zero = 0;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) zero += 0 * widen(values[lane]);
    if (zero != 0) *a.alarm = ALARM;
#undef ALARM  // The next kernel of a launch may have none.
#endif
    T* const first = a.patches + to.offset(a.patches_stride);
    if (CHANNELS_LAST) return store(first, values);
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) first[lane * a.patches_stride[C]] = values[lane];
  }
)cuda";

inline constexpr const char* scatter_source = R"cuda(
  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
    Place to = place_of(a, i);
    WindowSum sums[LANES];
    for_each_window(a, to, [&](index tap, Place from) {
      from.at[C] = CHANNELS_LAST ? tap * CHANNELS + to.at[C] : to.at[C] * TAPS + tap;
      const auto values = load<LANES>(a.patches + from.offset(a.patches_stride));
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) sums[lane] += widen(values[lane]);
    });
    T* const first = a.image + to.offset(a.image_stride);
    Pack<T, LANES> results;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane, ++to.at[C])
      results.lane[lane] = finished(a, to, sums[lane].value);
    store(first, results);
  }
)cuda";

/// How many channels of the image are neighbours in both tensors, and move in one access.
inline std::int64_t patch_run(const Patches& problem) {
  const TensorRef& image = problem.image;
  return problem.channels_last
             ? widest_pack(image, image.shape().extents(), image.layout.strides(), 1)
             : 1;
}

inline KernelCall patch_kernel(const char* name, const char* source, const Patches& problem,
                               const Layout& written, std::int64_t lanes) {
  KernelCall call = window_kernel(name, source, problem.window, problem.image.type, written, lanes);
  add_image(call, "image", problem.image);
  add_image(call, "patches", problem.patches);
  call.constant("CHANNELS", problem.image.shape()[1]);
  call.constant("CHANNELS_LAST", problem.channels_last ? 1 : 0);
  return call;
}

/// It raises any `alarm` if the image is not finite.
inline KernelCall gather_kernel(const Patches& problem,
                                const std::optional<TensorRef>& alarm = {}) {
  const std::int64_t lanes = 16 / Integer(size_of(problem.image.type));
  KernelCall call = patch_kernel("gather", gather_source, problem, problem.patches.layout, lanes);
  call.constant("RUN", patch_run(problem));
  call.index_argument("images", problem.image.shape()[0]);
  add_alarm(call, alarm);
  call.set_work(50 + 45 * counted(lanes / patch_run(problem)));
  return call;
}

/// The adjoint of `gather_kernel`: each element of the image is the sum of its places in the
/// patches.
inline KernelCall scatter_kernel(const Patches& problem, const Epilogue& epilogue) {
  KernelCall call =
      patch_kernel("scatter", scatter_source, problem, problem.image.layout, patch_run(problem));
  define_finish(call, epilogue, problem.image);
  double windows = 1;  // That meet each element.
  for (const WindowAxis& axis : problem.window)
    windows *= counted(divide_up(axis.size, axis.stride));
  call.set_work(60 + windows * counted(20 + 2 * patch_run(problem)), 1 + windows / 4);
  return call;
}

}  // namespace safednn::detail
