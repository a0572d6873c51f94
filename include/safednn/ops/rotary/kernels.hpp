#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/ops/rotary/spec.hpp"

namespace safednn::detail {

/// An angle in units of 2^-64 turns. Multiples of it drop their whole turns by overflowing, and
/// so are as accurate at any position as at the first.
inline std::uint64_t fixed_point_turns(double radians) {
  const ExactValue turns = radians / radians_per_turn;
  return static_cast<std::uint64_t>((turns - floor(turns)) * 0x1p64);
}

/// Gives the source `Pack<Real, 2> <name>(a, batch, token, pair)`: the cosine and the sine of that
/// pair's angle, times the amplitude. `Real` must be defined already. `positions` are as in
/// `RotarySpec`. All the names that this adds start with `name`.
inline void define_rotation(KernelCall& call, const std::string& name, const Rotation& rotation,
                            const std::optional<TensorRef>& positions) {
  std::string steps, position = "token";
  for (const double frequency : rotation.frequencies())
    steps += message(fixed_point_turns(frequency), "ull, ");
  if (positions) {
    const Integers& strides = positions->layout.strides();
    call.tensor(name + "_positions", *positions);
    call.index_argument(name + "_per_batch", positions->shape()[0] > 1 ? strides[0] : 0);
    const std::string own = message("a.", name, "_positions[batch * index(a.", name, "_per_batch)");
    if (strides.size() == 2) call.index_argument(name + "_per_token", strides[1]);
    position = strides.size() == 2 ? message(own, " + token * index(a.", name, "_per_token)]")
                                   : message(own, "] + int64_t(token)");
  }
  call.real(name + "_amplitude", rotation.amplitude());
  call.define(message("__device__ const unsigned long long ", name, "_steps[] = {", steps, "};"));
  call.define(message(
      "Pack<Real, 2> ", name, "(const Arguments& a, index batch, index token, index pair) {\n",
      "  const int64_t position = ", position, ", angle = position * ", name, "_steps[pair];\n",
      "  Real sine, cosine, amplitude = Real(a.", name, "_amplitude);\n",
      "  sincospi(Real(angle) * Real(0x1p-63), &sine, &cosine);\n",
      "  return {amplitude * cosine, amplitude * sine};\n}"));
}

/// A thread takes two packs, which hold LANES pairs, from each of HEADS heads that share their
/// angles. It loads them all before it stores any, so `y` may be `x`.
inline constexpr const char* rotary_source = R"cuda(
  using Packs = Pack<T, LANES>[2];

  void rotate(const Packs& from, const Pack<Real, 2> (&turn)[LANES], Real direction,
              Real (&to)[2 * LANES]) {
#pragma unroll
    for (int pair = 0; pair < LANES; ++pair) {
      const int i = INTERLEAVED ? 2 * pair : pair, j = INTERLEAVED ? i + 1 : i + LANES;
      const Real u = widen(from[i / LANES][i % LANES]), v = widen(from[j / LANES][j % LANES]);
      const Real cosine = turn[pair][0], sine = turn[pair][1] * direction;
      to[i] = u * cosine - v * sine;
      to[j] = u * sine + v * cosine;
    }
  }

  void kernel(const Arguments& a) {
    const index thread = index(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= index(a.count)) return;
    const Position<4> at(thread, a.extent);
    const index batch = at.at[0], pair = at.at[3] * LANES;
    const index token = a.heads_inside ? at.at[1] : at.at[2];
    const index first_head = (a.heads_inside ? at.at[2] : at.at[1]) * HEADS;
    const bool turns = pair < PAIRS, in_halves = turns && !INTERLEAVED;
    const index column[] = {in_halves ? pair : 2 * pair, in_halves ? pair + PAIRS : 2 * pair + LANES};
    const auto exists = [&](int head, int side) {
      return first_head + head < index(a.heads) && column[side] < index(a.width);
    };
    const auto place = [&](int head, int side) {
      return Position<4>({batch, first_head + head, token, column[side]});
    };

    Packs x[HEADS] = {};
#pragma unroll
    for (int i = 0; i < 2 * HEADS; ++i) {
      if (exists(i / 2, i % 2))
        x[i / 2][i % 2] = load<LANES>(a.x + place(i / 2, i % 2).offset(a.x_stride));
    }
    Pack<Real, 2> turn[LANES];
#pragma unroll
    for (int i = 0; i < LANES; ++i) turn[i] = rotation(a, batch, token, turns ? pair + i : 0);

#pragma unroll
    for (int head = 0; head < HEADS; ++head) {
      Real turned[2 * LANES];
      rotate(x[head], turn, Real(a.direction), turned);
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        if (!exists(head, side)) continue;
        T* const to = a.y + place(head, side).offset(a.y_stride);
        Pack<T, LANES> y;
        if constexpr (ADDS) y = load<LANES>(to);
#pragma unroll
        for (int i = 0; i < LANES; ++i) {
          const Real value = turns ? turned[side * LANES + i] : widen(x[head][side][i]);
          y.lane[i] = narrow<T>(ADDS ? widen(y[i]) + value : value);
        }
        store(to, y);
      }
    }
  }
)cuda";

/// What a call of a rotary embedding works on. The gradient is the rotation the other way.
struct RotaryPass {
  TensorRef from, to;
  std::optional<TensorRef> positions;
  bool backward, adds;
};

/// The tensors are not empty.
inline KernelCall rotary_kernel(const Rotation& rotation, const RotaryPass& pass) {
  constexpr std::int64_t heads_per_thread = 4;
  const Shape& shape = pass.to.shape();
  const std::int64_t pairs = rotation.rotated() / 2;
  std::int64_t lanes = lowest_bit(pairs);
  for (const TensorRef* tensor : {&pass.from, &pass.to})
    lanes = std::min(lanes, widest_pack(*tensor, shape.extents(), tensor->layout.strides(), 3));
  const bool heads_inside = pass.to.layout.strides()[1] < pass.to.layout.strides()[2];
  const std::int64_t groups = divide_up(shape[1], heads_per_thread);
  const Shape threads{shape[0], heads_inside ? shape[2] : groups, heads_inside ? groups : shape[2],
                      divide_up(shape[3], 2 * lanes)};

  KernelCall call("rotary", rotary_source);
  call.define(message("using T = ", pass.to.type, ";\nusing Real = decltype(widen(T()));"));
  call.constant("LANES", lanes);
  call.constant("HEADS", heads_per_thread);
  call.constant("PAIRS", pairs);
  call.constant("INTERLEAVED", rotation.is_interleaved() ? 1 : 0);
  call.constant("ADDS", pass.adds ? 1 : 0);
  define_rotation(call, "rotation", rotation, pass.positions);
  call.strided("x", pass.from);
  call.strided("y", pass.to);
  call.divisors("extent", threads.extents());
  call.index_argument("count", threads.element_count());
  call.index_argument("heads", shape[1]);
  call.index_argument("width", shape[3]);
  call.int64_argument("heads_inside", heads_inside ? 1 : 0);
  call.real("direction", pass.backward ? -1 : 1);
  call.set_blocks(divide_up(threads.element_count(), block_threads));
  return call;
}

}  // namespace safednn::detail
