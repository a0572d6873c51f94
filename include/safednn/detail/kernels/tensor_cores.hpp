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
)cuda";

/// Defines `TYPE` as PTX spells a 16-bit `type`.
inline void define_ptx_type(KernelCall& call, DataType type) {
  call.define(message("#define TYPE \"", facts_of(type).in_ptx, '"'));
}

/// Defines that, and `multiply_add`.
inline void use_tensor_cores(KernelCall& call, DataType type) {
  define_ptx_type(call, type);
  call.define(tensor_core_source);
  call.require(Gpus::from_ampere);
}

}  // namespace safednn::detail
