#pragma once

// The gradients of a layer or RMS norm of many rows, in one pass over memory. Row reductions would
// take one along the rows and another across them.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/ops/common/row_reduction_routes.hpp"
#include "safednn/ops/normalization/cudnn.hpp"

namespace safednn::detail {

/// A TEAM of threads spans a row, with a word each, and takes BATCH rows at a time. So a thread
/// keeps to its columns, and sums their parameters' gradients, and with a TALLY their results, in
/// registers.
inline constexpr const char* norm_backward_source = R"cuda(
  constexpr int TEAMS = THREADS / TEAM, WARPS = TEAM / 32, SUMS = 2 + TALLY;

  // Each thread ends with the totals of its team. Successive `turn`s use different memory.
  void sum_over_team(float (&totals)[2 * BATCH], int team, int turn) {
    __shared__ float mail[2][TEAMS][WARPS][2 * BATCH];
#pragma unroll
    for (int i = 0; i < 2 * BATCH; ++i) {
#pragma unroll
      for (int other = 1; other < 32; other *= 2) totals[i] += __shfl_xor_sync(~0u, totals[i], other);
      if (threadIdx.x % 32 == 0) mail[turn][team][threadIdx.x % TEAM / 32][i] = totals[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 2 * BATCH; ++i) {
      totals[i] = 0;
#pragma unroll
      for (int warp = 0; warp < WARPS; ++warp) totals[i] += mail[turn][team][warp][i];
    }
  }

  // Adds up the teams' sums, in order, and stores them as the block's part.
  void store_part(const Arguments& a, float* parts, const float (&sums)[LANES]) {
    __shared__ float mail[TEAMS][TEAM * LANES];
    __syncthreads();
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
      mail[threadIdx.x / TEAM][threadIdx.x % TEAM * LANES + lane] = sums[lane];
    __syncthreads();
    for (int column = threadIdx.x; column < int(a.width); column += THREADS) {
      float sum = 0;
#pragma unroll
      for (int team = 0; team < TEAMS; ++team) sum += mail[team][column];
      parts[index(blockIdx.x) * index(a.width) + column] = sum;
    }
  }

  void kernel(const Arguments& a) {
    // Early blocks of the small kernel after this one would crowd on the first SMs that are free.
    await_earlier_kernels(/*lets_the_next_start=*/false);
    const int team = threadIdx.x / TEAM, own = threadIdx.x % TEAM * LANES;
    const int column = min(own, int(a.width) - LANES);
    float scale[LANES], sums[SUMS][LANES] = {};
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) scale[lane] = scale_at(a, column + lane);

    int turn = 0;
    const index begin = index(blockIdx.x) * index(a.rows_each);
    const index end = min(begin + index(a.rows_each), index(a.rows));
    for (index first = begin; first < end; first += TEAMS * BATCH, turn ^= 1) {
      const auto row_of = [&](int i) { return first + team * BATCH + i; };
      const auto has = [&](int i) { return own == column && row_of(i) < end; };
      Pack<T, LANES> x[BATCH], dy[BATCH], brought[BATCH];
      float mean[BATCH], inverse[BATCH], totals[2 * BATCH] = {};
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        const index row = min(row_of(i), end - 1), at = row * index(a.width) + column;
        x[i] = load<LANES>(a.x + at), dy[i] = load<LANES>(a.dy + at);
        mean[i] = mean_at(a, row), inverse[i] = a.inverse[row];
#if BROUGHT
        brought[i] = load<LANES>(a.brought + at);
#endif
      }
      const auto normal = [&](int i, int lane) {
        return fmaf(widen(x[i][lane]), 0.5f, mean[i] / -2) * (2 * inverse[i]);
      };
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        if (!has(i)) continue;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
          const float plain = widen(dy[i][lane]), weighted = plain * normal(i, lane);
          sums[0][lane] += weighted, sums[1][lane] += plain;
          totals[2 * i] += weighted * scale[lane], totals[2 * i + 1] += plain * scale[lane];
        }
      }
      sum_over_team(totals, team, turn);
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        if (!has(i)) continue;
        const float tilt = totals[2 * i] * float(a.share);
        const float shift = HAS_MEAN ? totals[2 * i + 1] * float(a.share) : 0;
        float dx[LANES];
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane)
          dx[lane] = inverse[i] * (widen(dy[i][lane]) * scale[lane] - shift - normal(i, lane) * tilt);
        const Position<5> place({row_of(i), column, 0, 0, 0});
#if BROUGHT
        finish(a, place, dx, brought[i].lane);
#else
        finish(a, place, dx);
#endif
        Pack<T, LANES> rounded;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
          rounded.lane[lane] = narrow<T>(dx[lane]);
          if (TALLY) sums[SUMS - 1][lane] += widen(rounded[lane]);
        }
        store(a.dx + row_of(i) * index(a.width) + column, rounded);
      }
    }
    store_part(a, a.of_scale, sums[0]);
    store_part(a, a.of_bias, sums[1]);
#if TALLY
    store_part(a, a.tally, sums[2]);
#endif
  }
)cuda";

class NormBackwardKernel {
 public:
  /// Fewer rows would not fill a GPU. With more, a thread's running sums would be long.
  static bool suits(const NormSpec& spec, const NormPass& pass) {
    const std::int64_t width = spec.parameters().element_count(),
                       rows = spec.grouped_statistics().element_count();
    const std::int64_t lanes = lanes_of(spec.type());
    return spec.kind() >= NormKind::layer && spec.type() != DataType::float64 &&
           (pass.scale_gradient || pass.bias_gradient) && !pass.adds_to_result &&
           spec.alignment() >= default_alignment && pass.x.layout.is_packed() &&
           pass.dy->layout.is_packed() && pass.result.layout.is_packed() && width % lanes == 0 &&
           width >= 24 * lanes && width <= 512 * lanes && rows >= 2048 && rows <= 1 << 22;
  }

  static void write(Route& route, const NormSpec& spec, const NormPass& pass) {
    const NormBackwardKernel kernel(route, spec, pass);
    const auto with_tally = [kernel](const Sequel& sequel, Tally& tally) -> SharedStep {
      if (tally.of_moments || tally.channels != kernel.width_) return nullptr;
      tally.parts = tally.temporaries->take(DataType::float32, {1, kernel.blocks_, kernel.width_});
      return kernel_step("backward, with its totals", kernel.call(sequel, tally.parts));
    };
    route.add(
        kernel_step("backward", kernel.dx_,
                    [kernel](const Sequel& sequel) { return kernel.call(sequel, std::nullopt); },
                    {with_tally, nullptr}));

    RowReduction parts(kernel.of_scale_.shape(), {1, kernel.width_});
    parts.input("of_scale", kernel.of_scale_).input("of_bias", kernel.of_bias_);
    parts.total("weighted", totals::sum, "of_scale").total("plain", totals::sum, "of_bias");
    if (pass.scale_gradient)
      parts.result(pass.scale_gradient->as(parts.rows), "weighted.value", pass.adds_to_parameters);
    if (pass.bias_gradient)
      parts.result(pass.bias_gradient->as(parts.rows), "plain.value", pass.adds_to_parameters);
    parts.teams_abreast = 2;
    route.add_aside(row_reduction_step("the parameters' gradients", parts));
  }

 private:
  static constexpr std::int64_t batch = 3;

  static std::int64_t lanes_of(DataType type) noexcept { return 16 / Integer(size_of(type)); }

  NormBackwardKernel(Route& route, const NormSpec& spec, const NormPass& pass)
      : pass_(pass),
        rows_(spec.grouped_statistics().element_count()),
        width_(spec.parameters().element_count()),
        team_(round_up<std::int64_t>(width_ / lanes_of(spec.type()), 32)),
        threads_(divide_up<std::int64_t>(256, team_) * team_),
        resident_(std::max<std::int64_t>(576 / threads_, 1)),
        blocks_(std::min(divide_up(rows_, threads_ / team_ * batch),
                         resident_ * route.platform().capacity.multiprocessors)),
        dx_(pass.result.as({rows_, width_, 1})),
        of_scale_(route.scratch(DataType::float32, {blocks_, width_})),
        of_bias_(route.scratch(DataType::float32, {blocks_, width_})) {}

  [[nodiscard]] KernelCall call(const Sequel& sequel, const std::optional<TensorRef>& tally) const {
    KernelCall call("norm_backward", norm_backward_source);
    call.tensor("x", pass_.x);
    call.tensor("dy", *pass_.dy);
    call.tensor("dx", dx_);
    call.tensor("inverse", *pass_.inverse_deviation);
    call.tensor("of_scale", of_scale_);
    call.tensor("of_bias", of_bias_);
    if (pass_.mean) call.tensor("mean", *pass_.mean);
    if (pass_.scale) call.tensor("scale", *pass_.scale);
    if (tally) call.tensor("tally", *tally);
    call.index_argument("rows", rows_);
    call.index_argument("rows_each", divide_up(rows_, blocks_));
    call.await_by_itself();
    call.index_argument("width", width_);
    call.real("share", 1 / static_cast<double>(width_));

    const Epilogue then = Epilogue().followed_by(sequel);
    const std::vector<TensorRef> inputs = then.inputs(dx_);
    // It is loaded with the rest, so that nothing waits for it.
    std::optional<std::size_t> brought;
    for (std::size_t i = 0; i < inputs.size() && !brought; ++i) {
      if (inputs[i].type != dx_.type || !Placement{dx_.layout, default_alignment}.holds(inputs[i]))
        continue;
      call.tensor("brought", inputs[i]);
      brought = i;
    }
    call.define(message("using T = ", dx_.type, ";\nusing Real = float;\n#define TALLY ",
                        tally ? 1 : 0, "\n#define BROUGHT ", brought ? 1 : 0));
    call.define(message("float mean_at(const Arguments& a, index row) { return ",
                        pass_.mean ? "a.mean[row]" : "0", "; }"));
    call.define(message("float scale_at(const Arguments& a, int column) { return ",
                        pass_.scale ? "widen(a.scale[column])" : "1", "; }"));
    define_finish(call, then, dx_, {1, lanes_of(dx_.type)}, brought);
    call.constant("HAS_MEAN", pass_.mean ? 1 : 0);
    call.constant("LANES", lanes_of(dx_.type));
    call.constant("TEAM", team_);
    call.constant("BATCH", batch);
    call.set_threads(threads_);
    call.fit_blocks(static_cast<int>(resident_));
    call.set_blocks(blocks_);
    return call;
  }

  NormPass pass_;
  std::int64_t rows_, width_, team_, threads_;
  std::int64_t resident_;  // Blocks on an SM.
  std::int64_t blocks_;
  TensorRef dx_, of_scale_, of_bias_;
};

}  // namespace safednn::detail
