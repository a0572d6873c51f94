#pragma once

namespace safednn::detail {

/// Programmatic dependent launch hides most of the gap between two kernels.
inline constexpr const char* early_start_source = R"cuda(
  // Comes before a kernel touches any tensor. The next one may then start early too.
  void await_earlier_kernels(bool lets_the_next_start = true) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    if (lets_the_next_start) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  }
)cuda";

/// Device code that every kernel starts with. It includes nothing, so NVRTC needs no headers on
/// the user's machine and compiles in tens of milliseconds. `index` is defined before it.
inline constexpr const char* kernel_prelude = R"cuda(
  struct half {
    unsigned short bits;
  };
  struct bfloat16 {
    unsigned short bits;
  };
  using int8_t = signed char;
  using uint8_t = unsigned char;
  using int32_t = int;
  using int64_t = long long;

  template <class A, class B>
  constexpr bool same = false;
  template <class A>
  constexpr bool same<A, A> = true;

  // Arithmetic never happens in 16 bits.
  template <class T>
  T widen(T value) {
    return value;
  }
  float widen(bfloat16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
  float widen(half value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  }

  // Rounds to odd, so that rounding the result again to 16 bits equals rounding once.
  float to_float_for_rounding(float value) { return value; }
  float to_float_for_rounding(double value) {
    const float low = __double2float_rz(value);
    return double(low) == value ? low : __uint_as_float(__float_as_uint(low) | 1);
  }
  template <class Integer>
  float to_float_for_rounding(Integer value) {
    return to_float_for_rounding(double(value));
  }

  // Floats round to nearest even. Integers truncate and saturate, and take NaN as 0.
  template <class To, class From>
  To narrow(From value) {
    if constexpr (same<To, half>) {
      half result;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(to_float_for_rounding(value)));
      return result;
    } else if constexpr (same<To, bfloat16>) {
      const float wide = to_float_for_rounding(value);
      bfloat16 result;
#if __CUDA_ARCH__ >= 800
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(wide));
#else
      const unsigned bits = __float_as_uint(wide);
      result.bits = wide != wide ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
      return result;
    } else if constexpr (same<To, float> || same<To, double> || same<To, From>) {
      return To(value);
    } else {
      constexpr int64_t most = same<To, uint8_t> ? 255 : ~0ull >> (65 - 8 * sizeof(To));
      constexpr int64_t least = same<To, uint8_t> ? 0 : -most - 1;
      const int64_t whole = value != value ? 0 : int64_t(value);
      return To(whole < least ? least : whole > most ? most : whole);
    }
  }

  float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  // In float, to within the last place, and without the slow path of a division.
  double reciprocal(double x) { return 1 / x; }
  float reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  // In float, as exact as the rounding of `x` lets it be.
  double logistic(double x) { return 1 / (1 + exp(-x)); }
  float logistic(float x) { return reciprocal(1 + quick_exp2(x * -1.44269504f)); }

  // In float, a minimax fit of the tail's logarithm: within 2e-7, like erf, in half the
  // instructions.
  double normal_cdf(double x) { return (1 + erf(x * 0.70710678118654752440)) / 2; }
  float normal_cdf(float x) {
    constexpr float fit[] = {-1.51169138e-6f, 2.46460768e-5f, -1.22522033e-4f,
                             -2.73420213e-4f, 7.21713249e-3f, -5.25844805e-2f,
                             -0.459185332f,   -1.15110707f,   -1};
    float power = fit[0];
#pragma unroll
    for (int i = 1; i < 9; ++i) power = fmaf(power, fabs(x), fit[i]);
    const float tail = quick_exp2(power);
    return x < 0 ? tail : 1 - tail;
  }

  // Neighbouring elements that one instruction loads or stores.
  template <class T, int N>
  struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T lane[N];
    T operator[](int i) const { return lane[N == 1 ? 0 : i]; }
  };
  template <int N, class T>
  Pack<T, N> load(const T* from) {
    return *(const Pack<T, N>*)from;
  }
  template <int N, class T>
  void store(T* to, const Pack<T, N>& pack) {
    *(Pack<T, N>*)to = pack;
  }

  // The same for elements that lie `step` apart, unless they are PACKED.
  template <int N, bool PACKED, class T>
  Pack<T, N> fetch(const T* from, index step) {
    if constexpr (PACKED) return load<N>(from);
    Pack<T, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) pack.lane[lane] = from[lane * step];
    return pack;
  }

  struct alignas(64) TensorMap {
    int64_t opaque[16];
  };

  // Divides 31-bit numbers by a multiplication and a shift.
  struct Divisor {
    int64_t value, magic, shift;
    index quotient(index n) const {
      if constexpr (sizeof(index) == 8) return n / value;
      return (__umulhi(unsigned(n), unsigned(magic)) + unsigned(n)) >> unsigned(shift);
    }
  };

  // Knowing which stride is 1 lets the compiler fold neighbours' offsets into its instructions.
  template <int RANK, int UNIT_AXIS>
  struct Strides {
    int64_t value[RANK];
    index operator[](int axis) const { return axis == UNIT_AXIS ? 1 : index(value[axis]); }
  };

  template <int RANK>
  struct Position {
    index at[RANK];

    Position() = default;
    Position(const index (&values)[RANK]) {
#pragma unroll
      for (int axis = 0; axis < RANK; ++axis) at[axis] = values[axis];
    }
    Position(index i, const Divisor (&extent)[RANK]) {
#pragma unroll
      for (int axis = RANK - 1; axis > 0; --axis) {
        const index rest = extent[axis].quotient(i);
        at[axis] = i - rest * index(extent[axis].value);
        i = rest;
      }
      at[0] = i;
    }

    template <int UNIT_AXIS>
    index offset(const Strides<RANK, UNIT_AXIS>& stride) const {
      index sum = 0;
#pragma unroll
      for (int axis = 0; axis < RANK; ++axis) sum += at[axis] * stride[axis];
      return sum;
    }
  };
)cuda";

}  // namespace safednn::detail
