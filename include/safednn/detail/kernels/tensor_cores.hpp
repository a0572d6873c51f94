#pragma once

#include "safednn/detail/jit/kernel_call.hpp"

namespace safednn::detail {

/// A lane has pairs of neighbouring columns: pair `lane % 4` of every 8 columns, in rows `lane / 4`
/// and `lane / 4 + 8`. It has `right` transposed.
inline constexpr const char* tensor_core_source = R"cuda(
  // (16, 8) += (16, 16) (16, 8)
  void multiply_add(float (&sums)[4], const unsigned (&left)[4], const unsigned* right) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE
        ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
  }

  struct Products {
    float sums[4];

    void add(const unsigned (&left)[4], const unsigned* right) { multiply_add(sums, left, right); }
    float operator[](int i) const { return sums[i]; }
  };
)cuda";

/// The same for floats, of which a lane has column `lane % 4` of every 4.
inline constexpr const char* float_tensor_core_source = R"cuda(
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
)cuda";

/// Defines `TYPE` as PTX spells `type`.
inline void define_ptx_type(KernelCall& call, DataType type) {
  call.define(message("#define TYPE \"", facts_of(type).in_ptx, '"'));
}

/// Defines that, and `Products`: a lane's four sums of them.
inline void use_tensor_cores(KernelCall& call, DataType type) {
  define_ptx_type(call, type);
  call.define(is_16_bit_float(type) ? tensor_core_source : float_tensor_core_source);
  call.require(Gpus::from_ampere);
}

}  // namespace safednn::detail
