#pragma once

// What cuDNN and cuBLASLt are expected to take for a job. docs/routes.md says how the figures
// were fitted.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/cudnn/jobs.hpp"

namespace safednn::detail {

/// A job as a batch of matrix products.
struct Products {
  double batch, rows, columns, terms;
  double bytes;
  bool splits_sums;  ///< Whether several blocks may share a long sum.
};

/// A family of a supplier's kernels.
struct KernelFamily {
  double launch;      ///< In microseconds.
  double overhang;    ///< The rows, and the columns, that its tiles waste.
  double preamble;    ///< The terms that starting and finishing a sum is worth.
  double per_cycle;   ///< The products of an SM. For tensor cores, of Hopper's.
  double split_wait;  ///< The cycles of a sum that blocks share, over the root of its terms.
  double term_wait;   ///< The cycles for each term of one that they do not.

  [[nodiscard]] double microseconds(const Products& job, double speed, const Capacity& gpu) const {
    const double products =
        job.batch * (job.rows + overhang) * (job.columns + overhang) * (job.terms + preamble);
    const double working = products / (per_cycle * speed * counted(gpu.multiprocessors));
    const double waiting =
        split_wait * std::sqrt(job.terms) + (job.splits_sums ? 0 : term_wait * job.terms);
    return launch + std::hypot(gpu.microseconds_to_move(job.bytes),
                               std::hypot(working, waiting) / gpu.cycles_per_microsecond);
  }
};

enum class Units : std::uint8_t { sixteen_bit, tf32, plain };

/// The fastest that may multiply `type`.
inline Units units_for(DataType type, const Platform& on, const Policy& policy) {
  if (type == DataType::float16) return Units::sixteen_bit;
  if (on.architecture < 80 || type == DataType::float64) return Units::plain;
  if (type == DataType::bfloat16) return Units::sixteen_bit;
  return policy.allows_tf32() ? Units::tf32 : Units::plain;
}

/// Of one SM, over that of Hopper's.
inline double speed_of(Units units, DataType type, const Platform& on) {
  if (units == Units::plain) return type == DataType::float64 ? 0.5 : 1;
  return on.hardware / 10 == 10 ? 2 : on.hardware == 90 ? 1 : on.hardware == 80 ? 0.6 : 0.3;
}

inline double estimate_of(const ProductJob& job, double bytes, const Platform& on,
                          const Policy& policy) {
  constexpr KernelFamily sixteen_bit{2.1, 34, 208, 1860, 109, 0.6},
      odd_sixteen_bit{2.6, 24, 31, 140, 119, 8.5}, tf32{3.2, 35, 84, 470, 152, 6.4},
      odd_tf32{2.6, 50, 42, 215, 205, 16}, plain{2.4, 32, 15, 81, 310, 13};
  const Units units = units_for(job.type, on, policy);
  const KernelFamily& family = units == Units::plain ? plain
                               : units == Units::tf32
                                   ? (job.in_words ? tf32 : odd_tf32)
                                   : (job.in_words ? sixteen_bit : odd_sixteen_bit);
  return family.microseconds({counted(job.batch), counted(job.rows), counted(job.columns),
                              counted(job.terms), bytes, job.batch == 1},
                             speed_of(units, job.type, on), on.capacity);
}

/// A block takes 128 queries, and goes through the keys 128 at a time. For decoding, the SMs share
/// the keys out.
inline double estimate_of(const AttentionJob& job, double bytes, const Platform& on) {
  constexpr double launch = 3.4, cycles_per_block = 2400, products_per_cycle = 960, side = 128;
  const Capacity& gpu = on.capacity;
  const double width = std::max(side, 40 + 70 * std::ceil(job.head_sizes / side));
  const double products = side * side * std::ceil(job.keys / side) * width;
  const double cycles = products * (job.backward ? 2.6 : 1) /
                        (products_per_cycle * speed_of(Units::sixteen_bit, DataType::float16, on));
  const double of_bias = job.bias ? std::ceil(job.keys / side) * (job.backward ? 10000 : 2000) : 0;
  const double blocks = job.heads * std::ceil(counted(job.queries) / side);
  // Backward has a kernel before and one after, and sums the queries' gradients in float.
  constexpr double bytes_per_element = 11;
  const double elements = job.heads * counted(job.queries) * job.head_sizes;
  const double around = launch + gpu.microseconds_to_move(bytes_per_element * elements);
  const double share = blocks / counted(gpu.multiprocessors), waves = std::ceil(share);
  const bool splits_keys = job.queries == 1 && !job.bias;
  const double working =
      (waves * (cycles_per_block + of_bias) + (splits_keys ? share : waves) * cycles) /
      gpu.cycles_per_microsecond;
  return launch + (job.backward ? around : 0) +
         (splits_keys ? std::hypot(working, gpu.microseconds_to_move(bytes)) : working);
}

/// A pass of a convolution on cuDNN.
class ConvolutionCost {
 public:
  ConvolutionCost(const ConvolutionJob& job, double bytes, const Platform& on) noexcept
      : job_(job), bytes_(bytes), on_(on) {}

  /// On the best engine that it can hope for.
  [[nodiscard]] double at_best(const Policy& policy) const {
    return on_units(units_for(job_.type, on_, policy));
  }

  /// On the job's own engine. It is infinite for one that launches for each of many groups.
  [[nodiscard]] double on_engine(bool is_catch_all) const {
    if (is_catch_all) {
      constexpr KernelFamily any{1, 0, 37, 5.4, 119, 281}, gradient{1.3, 0, 65, 1.2, 238, 0};
      return (is_gradient() ? gradient : any).microseconds(products(1), 1, on_.capacity);
    }
    const Units units = !job_.tensor_cores           ? Units::plain
                        : is_16_bit_float(job_.type) ? Units::sixteen_bit
                                                     : Units::tf32;
    constexpr double of_older_engines = 1.4;
    const double time =
        on_units(units) * (job_.tensor_cores && !is_native() ? of_older_engines : 1);
    if (job_.groups == 1 || !launches_per_group()) return time;
    constexpr std::int64_t few_groups = 4;
    constexpr double per_group = 4;
    return job_.groups > few_groups ? std::numeric_limits<double>::infinity()
                                    : time + per_group * counted(job_.groups);
  }

 private:
  [[nodiscard]] bool is_gradient() const noexcept { return job_.pass == Pass::backward_filter; }
  [[nodiscard]] std::int64_t filters() const { return job_.filter[0] / job_.groups; }
  [[nodiscard]] std::int64_t channels() const { return job_.filter[1]; }

  /// Whether it was written for this GPU. cuDNN falls back on Ampere's where Hopper's do not fit.
  [[nodiscard]] bool is_native() const {
    return on_.hardware != 90 ||
           errata::runs_on(job_, Pass::forward, false, {38, 48, 58, 62, 67}) ||
           errata::runs_on(job_, Pass::forward, true, {32, 39, 41, 51}) ||
           errata::runs_on(job_, Pass::backward_data, false, {43, 63, 67, 71}) ||
           errata::runs_on(job_, Pass::backward_filter, false, {9, 23, 62, 65, 68});
  }

  [[nodiscard]] bool launches_per_group() const {
    if (job_.tensor_cores)
      return errata::takes_one_group_at_a_time(job_) ||
             errata::runs_on(job_, Pass::backward_filter, false, {33, 34, 49, 50});
    return !errata::runs_on(job_, Pass::forward, false, {57}) &&
           !errata::runs_on(job_, Pass::backward_data, false, {62}) &&
           !errata::runs_on(job_, Pass::backward_filter, false, {16, 19, 61});
  }

  /// A tap has at least `least_terms`.
  [[nodiscard]] Products products(std::int64_t least_terms) const {
    double inputs = counted(job_.images), outputs = inputs, taps = 1, strides = 1;
    for (const WindowAxis& axis : job_.window) {
      inputs *= counted(axis.input);
      outputs *= counted(axis.output);
      taps *= counted(axis.size);
      strides *= counted(axis.stride);
    }
    const double groups = counted(job_.groups);
    if (is_gradient())
      return {groups, counted(filters()), counted(channels()) * taps, outputs, bytes_, true};
    if (job_.pass == Pass::forward)
      return {
          groups, outputs, counted(filters()), taps * counted(std::max(channels(), least_terms)),
          bytes_, false};
    // It skips most of the taps that a stride leaves out.
    const double terms = taps * counted(std::max(filters(), least_terms)) / std::pow(strides, 0.7);
    return {groups, inputs, counted(channels()), terms, bytes_, false};
  }

  /// Whether it first copies the tensors into another format.
  [[nodiscard]] bool copies(Units units) const {
    if (units == Units::plain) return job_.channels_last && !is_gradient();
    const auto is_trivial = [](const WindowAxis& axis) { return axis.size * axis.stride == 1; };
    const bool is_product =
        !job_.fused && std::all_of(job_.window.begin(), job_.window.end(), is_trivial);
    const std::int64_t word = 16 / Integer(size_of(job_.type));
    return filters() % word != 0 || channels() % word != 0 || !(job_.channels_last || is_product);
  }

  [[nodiscard]] double on_units(Units units) const {
    constexpr KernelFamily sixteen_bit{1.7, 75, 73, 1130, 268, 2.9},
        sixteen_bit_gradient{2.5, 53, 579, 960, 272, 0}, tf32{3.2, 60, 67, 600, 324, 3.4},
        tf32_gradient{8.2, 99, 123, 330, 306, 0}, plain{2.6, 21, 18, 63, 34, 50},
        plain_data_gradient{5, 6, 80, 54, 200, 20}, plain_gradient{6.7, 21, 4, 46, 162, 0},
        depthwise{6, 0, 4, 16, 0, 0};
    const Capacity& gpu = on_.capacity;
    const double copying = 5 + 3.5 * gpu.microseconds_to_move(bytes_);
    if (job_.groups > 1 && channels() == 1)
      return depthwise.microseconds(products(1), 1, gpu) + (job_.channels_last ? 0 : copying);
    const KernelFamily& family =
        units == Units::plain  ? (is_gradient()                ? plain_gradient
                                  : job_.pass == Pass::forward ? plain
                                                               : plain_data_gradient)
        : units == Units::tf32 ? (is_gradient() ? tf32_gradient : tf32)
                               : (is_gradient() ? sixteen_bit_gradient : sixteen_bit);
    const std::int64_t row_bytes = (job_.pass == Pass::backward_data ? filters() : channels()) *
                                   job_.groups * Integer(size_of(job_.type));
    const bool in_sectors =
        units == Units::plain || divide_up<std::int64_t>(row_bytes, 16) % 2 == 0;
    return family.microseconds(products(units == Units::plain ? 4 : 48),
                               speed_of(units, job_.type, on_) * (in_sectors ? 1 : 0.6), gpu) +
           (copies(units) ? copying : 0);
  }

  const ConvolutionJob& job_;
  double bytes_;
  const Platform& on_;
};

}  // namespace safednn::detail
