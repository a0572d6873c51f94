#pragma once

#include "safednn/detail/jit/kernel_call.hpp"

namespace safednn::detail {

inline constexpr const char* square_product_source = R"cuda(
  // (16, 8) += (16, 8) (8, 8), in a 16-bit type.
  void multiply_add_square(float* sums, const unsigned* left, unsigned right) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." TYPE "." TYPE
                 ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(left[0]), "r"(left[1]), "r"(right));
  }
)cuda";

/// Turing's tensor cores take only half. For the other types the lanes trade their words, which are
/// laid out alike in every type, and `add` the products of two of those to a sum.
inline constexpr const char* without_tensor_cores_source = R"cuda(
  template <class Add>
  void multiply_by_shuffles(float (&sums)[4], const unsigned* left, const unsigned* right,
                            Add add) {
    const int row = threadIdx.x % 32 / 4 * 4, column = threadIdx.x % 4 * 8;  // Their first lanes.
#pragma unroll 1
    for (int lane = 0; lane < 4; ++lane) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const unsigned rows[2] = {__shfl_sync(~0u, left[2 * i], row + lane),
                                  __shfl_sync(~0u, left[2 * i + 1], row + lane)};
        const unsigned columns[2] = {__shfl_sync(~0u, right[i], column + lane),
                                     __shfl_sync(~0u, right[i], column + 4 + lane)};
#pragma unroll
        for (int j = 0; j < 4; ++j) add(sums[j], rows[j / 2], columns[j % 2]);
      }
    }
  }
)cuda";

/// A lane has pairs of neighbouring columns: pair `lane % 4` of every 8 columns, in rows `lane / 4`
/// and `lane / 4 + 8`. It has `right` transposed.
inline constexpr const char* tensor_core_source = R"cuda(
  // (16, 8) += (16, 16) (16, 8)
  void multiply_add(float (&sums)[4], const unsigned (&left)[4], const unsigned* right) {
#if __CUDA_ARCH__ < 800 && IS_HALF
    multiply_add_square(sums, left, right[0]);
    multiply_add_square(sums, left + 2, right[1]);
#elif __CUDA_ARCH__ < 800
    multiply_by_shuffles(sums, left, right, [](float& sum, unsigned x, unsigned y) {
      sum = fmaf(__uint_as_float(x << 16), __uint_as_float(y << 16), sum);
      sum = fmaf(__uint_as_float(x & ~0xffffu), __uint_as_float(y & ~0xffffu), sum);
    });
#else
    asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE
        ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
#endif
  }

  struct Products {
    float sums[4];

    void add(const unsigned (&left)[4], const unsigned* right) { multiply_add(sums, left, right); }
    float operator[](int i) const { return sums[i]; }
  };
)cuda";

/// The same for floats, of which a lane has column `lane % 4` of every 4.
inline constexpr const char* float_tensor_core_source = R"cuda(
#if __CUDA_ARCH__ < 800
  struct Products {
    float sums[4];

    void add(const unsigned (&left)[4], const unsigned* right) {
      multiply_by_shuffles(sums, left, right, [](float& sum, unsigned x, unsigned y) {
        sum = fmaf(__uint_as_float(x), __uint_as_float(y), sum);
      });
    }
    float operator[](int i) const { return sums[i]; }
  };
#else
  // (16, 8) += (16, 8) (8, 8), of which it reads only the bits that TF32 has.
  void multiply_add_tf32(float (&sums)[4], const unsigned* left, const unsigned* right) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
  }

  // A signalling NaN may have no bit of its payload in TF32, and would be read as an infinity.
  unsigned quiet(unsigned bits) { return __float_as_uint(__fadd_rn(__uint_as_float(bits), 0.0f)); }

  unsigned beyond_tf32(unsigned bits) {
    return __float_as_uint(__uint_as_float(bits) - __uint_as_float(bits & ~0x1fffu));
  }

  // Three of those leave out only the product of the two remainders, which is 2^-21 of the whole.
  struct Products {
    float most[4], rest[4];

    void add(const unsigned (&a)[4], const unsigned* b) {
      const unsigned left[4] = {quiet(a[0]), quiet(a[1]), quiet(a[2]), quiet(a[3])};
      const unsigned right[2] = {quiet(b[0]), quiet(b[1])};
      const unsigned left_rest[4] = {beyond_tf32(left[0]), beyond_tf32(left[1]),
                                     beyond_tf32(left[2]), beyond_tf32(left[3])};
      const unsigned right_rest[2] = {beyond_tf32(right[0]), beyond_tf32(right[1])};
      multiply_add_tf32(rest, left_rest, right);
      multiply_add_tf32(most, left, right);
      multiply_add_tf32(rest, left, right_rest);
    }

    // An infinity's remainder is NaN, which must not reach the sum.
    float operator[](int i) const { return rest[i] == rest[i] ? most[i] + rest[i] : most[i]; }
  };
#endif
)cuda";

/// Defines `TYPE` as PTX spells `type`, and `multiply_add_square`.
inline void define_ptx_type(KernelCall& call, DataType type) {
  call.define(message("#define TYPE \"", facts_of(type).in_ptx, "\"\n#define IS_HALF ",
                      type == DataType::float16 ? 1 : 0, square_product_source));
}

/// Defines that, and `Products`: a lane's four sums of them.
inline void use_tensor_cores(KernelCall& call, DataType type) {
  define_ptx_type(call, type);
  call.define(without_tensor_cores_source);
  call.define(is_16_bit_float(type) ? tensor_core_source : float_tensor_core_source);
}

/// How many times as long those kernels take on `architecture` as their estimates say.
constexpr double slowdown_of_products(DataType type, int architecture) noexcept {
  if (architecture >= 80 || type == DataType::float16) return 1;
  return type == DataType::bfloat16 ? 12 : 2.5;
}

}  // namespace safednn::detail
