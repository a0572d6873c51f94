#pragma once

// The resampling kernel: each result gathers taps along some axes, and keeps its index along the
// others. A gradient gathers too, so it needs no atomics.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/jit/kernel_call.hpp"
#include "safednn/detail/kernels/iteration.hpp"
#include "safednn/detail/kernels/sequel.hpp"

namespace safednn::detail {

inline constexpr const char* resampling_source = R"cuda(
  using Place = Position<RANK>;

  // Calls visit(index in the source, weight) for each tap of the result `at` that index of the Kth
  // resampled axis.
  template <int K, class Visit>
  __forceinline__ void for_each_tap(const Arguments& a, index at, Visit visit);

  // A thread's results lie along LANE_AXIS, and so share their taps. They are neighbours if they
  // make a pack. Otherwise they are far apart, and the threads of a warp are neighbours.
  struct Lanes {
    index at[LANES];  // From the first, which stands in for any that are past the end.

    Lanes(const Arguments& a, index first) {
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        const index apart = lane * index(a.extent[LANE_AXIS].value);
        at[lane] = y_PACKED ? lane : first + apart < index(a.lane_extent) ? apart : 0;
      }
    }

    template <bool PACKED, class V>
    Pack<V, LANES> read(const V* from, index stride) const {
      if constexpr (PACKED) return load<LANES>(from);
      Pack<V, LANES> pack;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) pack.lane[lane] = from[at[lane] * stride];
      return pack;
    }

    void write(T* to, index stride, const Pack<T, LANES>& pack) const {
      if constexpr (y_PACKED) return store(to, pack);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        if (lane == 0 || at[lane] > 0) to[at[lane] * stride] = pack.lane[lane];
      }
    }
  };
#define READ(x, offset) lanes.read<x##_PACKED>(a.x + (offset), a.x##_stride[LANE_AXIS])

  // The taps along the axes from AXIS on, combined. Those before it have led to `offset`.
  template <int AXIS>
  __forceinline__ Pack<Value, LANES> gather(const Arguments& a, const Place& place,
                                            const Lanes& lanes, index offset) {
    Pack<Value, LANES> all;
    if constexpr (AXIS == RANK) {
      const Pack<T, LANES> stored = READ(x, offset);
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) all.lane[lane] = VALUE_OF(stored[lane]);
    } else if constexpr (TAPPED[AXIS] < 0) {
      all = gather<AXIS + 1>(a, place, lanes, offset + place.at[AXIS] * a.x_stride[AXIS]);
    } else {
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) all.lane[lane] = narrow<Value>(START);
      Real total = 0;
      for_each_tap<TAPPED[AXIS]>(a, place.at[AXIS], [&](index i, Real weight) {
        const auto inner = gather<AXIS + 1>(a, place, lanes, offset + i * a.x_stride[AXIS]);
        total += weight;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) COMBINE(all.lane[lane], inner[lane]);
      });
#ifdef AVERAGES
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) all.lane[lane] *= reciprocal(total);
#endif
    }
    return all;
  }

  void kernel(const Arguments& a) {
    const index i = index(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= index(a.count)) return;
    Place place(i, a.extent);
    if (y_PACKED) place.at[LANE_AXIS] *= LANES;
    const Lanes lanes(a, place.at[LANE_AXIS]);
#define READ_EXTRA(x) const auto x = READ(x, place.offset(a.x##_stride));
    EXTRAS(READ_EXTRA)
    const Pack<Value, LANES> values = gather<0>(a, place, lanes, 0);
    Pack<T, LANES> results;
#define LANE(x) , x[lane]
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) results.lane[lane] = finish(values[lane] EXTRAS(LANE));
    lanes.write(a.y + place.offset(a.y_stride), a.y_stride[LANE_AXIS], results);
  }
)cuda";

/// How the taps of a result are combined.
enum class Combination : std::uint8_t {
  copy,  ///< There is one, or else none, and the result is the fill.
  sum,
  average  ///< The sum, divided by that of the weights.
};

struct Resampling {
  const char* name;
  std::vector<std::size_t> axes{};  ///< Those that have taps. With none, the kernel is a copy.
  const char* taps_source = "";     ///< Defines `for_each_tap`.
  Combination combination = Combination::copy;
  double fill = 0;
  Integers most_taps{};                 ///< Of one result, roughly, along each of the `axes`.
  std::vector<std::size_t> reversed{};  ///< Axes that run down from the source's address.
};

/// Builds the kernel that resamples `x` into `y`, neither of which is empty. The caller then adds
/// the arguments that its taps need.
class ResamplingKernel {
 public:
  ResamplingKernel(Resampling resampling, const TensorRef& x, const TensorRef& y, Sequel sequel)
      : resampling_(std::move(resampling)), sequel_(std::move(sequel)), tensors_{y, x} {
    for (const TensorRef& input : sequel_.inputs) tensors_.push_back(input.broadcast_to(y.shape()));
    strides_.resize(tensors_.size());
    for (const std::int64_t axis : y.layout.axis_order()) add_loop(static_cast<std::size_t>(axis));
    if (extents_.empty()) add_loop(1, untapped, std::vector<std::int64_t>(tensors_.size()));
    choose_lanes();
  }

  [[nodiscard]] KernelCall call() const {
    KernelCall call(
        resampling_.name,
        message(resampling_source, resampling_.axes.empty() ? "" : resampling_.taps_source));
    Integers threads = extents_;
    threads[lane_axis_] = divide_up(extents_[lane_axis_], lanes_);
    const std::int64_t count = Shape(threads).element_count();
    call.constant("RANK", Integer(extents_.size()));
    call.constants("TAPPED", tapped_);
    call.constant("LANES", lanes_);
    call.constant("LANE_AXIS", Integer(lane_axis_));
    call.divisors("extent", threads);
    call.index_argument("lane_extent", extents_[lane_axis_]);
    call.index_argument("count", count);
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      call.tensor(name(i), tensors_[i]);
      call.strides(name(i), strides_[i]);
      call.constant(name(i) + "_PACKED", is_packed_ && widest_pack_of(i) >= lanes_ ? 1 : 0);
    }
    define_combination(call);
    define_finish(call);
    call.set_blocks(divide_up(count, block_threads));
    double taps = 1;
    for (const std::int64_t along_one : resampling_.most_taps) taps *= counted(along_one);
    call.set_work(60 + taps * counted(10 + 3 * lanes_));
    return call;
  }

 private:
  static constexpr std::int64_t untapped = -1;

  static std::string name(std::size_t tensor) {
    return tensor == 0 ? "y" : tensor == 1 ? "x" : message("extra", tensor - 2);
  }

  /// Merges it into the last loop if it can. A batch of 1 stays, so that it needs no other kernel.
  void add_loop(std::size_t axis) {
    const auto& axes = resampling_.axes;
    const auto& reversed = resampling_.reversed;
    const auto found = std::find(axes.begin(), axes.end(), axis);
    const std::int64_t extent = tensors_[0].shape()[axis];
    std::vector<std::int64_t> strides;
    for (const TensorRef& tensor : tensors_)
      strides.push_back(tensor.shape()[axis] > 1 ? tensor.layout.strides()[axis] : 0);
    if (std::count(reversed.begin(), reversed.end(), axis) > 0) strides[1] = -strides[1];
    if (found != axes.end()) return add_loop(extent, found - axes.begin(), strides);
    if (extents_.empty()) {
      batch_ = extent;
      return add_loop(extent, untapped, strides);
    }
    if (extent == 1) return;
    bool merges = tapped_[last()] == untapped;
    for (std::size_t i = 0; merges && extents_[last()] > 1 && i < strides.size(); ++i)
      merges = strides_[i][last()] == strides[i] * extent;
    if (!merges) return add_loop(extent, untapped, strides);
    extents_[last()] *= extent;
    for (std::size_t i = 0; i < strides.size(); ++i) strides_[i][last()] = strides[i];
  }

  void add_loop(std::int64_t extent, std::int64_t tapped,
                const std::vector<std::int64_t>& strides) {
    extents_.push_back(extent);
    tapped_.push_back(tapped);
    for (std::size_t i = 0; i < strides.size(); ++i) strides_[i].push_back(strides[i]);
  }

  [[nodiscard]] std::size_t last() const noexcept { return extents_.size() - 1; }

  [[nodiscard]] std::int64_t widest_pack_of(std::size_t tensor) const {
    Integers extents = extents_;  // Taps move along an axis even if it has only one result.
    for (std::size_t loop = 0; loop < last(); ++loop) extents[loop] += 1;
    return widest_pack(tensors_[tensor], extents, strides_[tensor], last());
  }

  /// A pack of the result, unless that is short. Otherwise the longest axis without taps, and the
  /// batch only if there is no other.
  void choose_lanes() {
    const std::int64_t pack = tapped_[last()] == untapped ? widest_pack_of(0) : 1;
    is_packed_ = pack > 1 && pack * Integer(size_of(tensors_[0].type)) >= 8;
    if (is_packed_) {
      lane_axis_ = last();
      lanes_ = pack;
      return;
    }
    std::int64_t longest = 0;
    for (std::size_t loop = 0; loop <= last(); ++loop) {
      const std::int64_t extent = loop == 0 ? extents_[0] / batch_ : extents_[loop];
      if (tapped_[loop] != untapped || extent < longest) continue;
      longest = extent;
      lane_axis_ = loop;
      lanes_ = extent > 4 ? 8 : 4;
    }
  }

  /// Sums of many taps are kept in double.
  void define_combination(KernelCall& call) const {
    constexpr std::int64_t many = 1024;
    const Integers& taps = resampling_.most_taps;
    const bool in_double =
        tensors_[0].type == DataType::float64 ||
        std::any_of(taps.begin(), taps.end(), [](std::int64_t count) { return count > many; });
    call.define(message("using T = ", tensors_[0].type,
                        ";\nusing Real = ", in_double ? "double;" : "float;"));
    if (resampling_.combination == Combination::copy) {
      call.real("fill", resampling_.fill);
      call.define("using Value = T;\n#define VALUE_OF(stored) stored\n#define START a.fill");
      call.define("#define COMBINE(all, one) all = one");
    } else {
      call.define("using Value = Real;\n#define VALUE_OF(stored) widen(stored)\n#define START 0");
      call.define("#define COMBINE(all, one) all += weight * one");
    }
    if (resampling_.combination == Combination::average) call.define("#define AVERAGES");
  }

  /// A copy keeps every bit, unless a sequel follows.
  void define_finish(KernelCall& call) const {
    std::string list, parameters;
    std::vector<std::string> extras;
    for (std::size_t i = 2; i < tensors_.size(); ++i) {
      list += message(" F(", name(i), ')');
      parameters += message(", ", tensors_[i].type, ' ', name(i));
      extras.push_back(message("widen(", name(i), ')'));
    }
    const bool verbatim = resampling_.combination == Combination::copy && sequel_.empty();
    const std::string result = sequel_.applied("decltype(widen(T()))(widen(value))", extras);
    call.define("#define EXTRAS(F)" + list);
    call.define(message("T finish(Value value", parameters, ") { return ",
                        verbatim ? "value" : message("narrow<T>(", result, ')'), "; }"));
  }

  Resampling resampling_;
  Sequel sequel_;
  std::vector<TensorRef> tensors_;  // The result, the source, and the sequel's inputs.

  // For each loop, slowest first.
  Integers extents_;
  Integers tapped_;  // Which of the resampled axes it is.
  std::vector<Integers> strides_;

  std::int64_t batch_ = 1;
  std::size_t lane_axis_ = 0;
  std::int64_t lanes_ = 1;
  bool is_packed_ = false;
};

inline KernelCall resampling_kernel(Resampling resampling, const TensorRef& x, const TensorRef& y,
                                    const Sequel& sequel) {
  return ResamplingKernel(std::move(resampling), x, y, sequel).call();
}

}  // namespace safednn::detail
