#pragma once

namespace safednn::detail {

/// Which factors of a product lie across their terms. Only 16-bit ones may.
struct Across {
  bool left = false, right = false;
};

/// A panel is rows of 128 bytes in shared memory, which has 32-bit addresses. Each row has its 8
/// words permuted, so that a column of them lies in all the banks.
inline constexpr const char* panels_source = R"cuda(
  unsigned word_in(unsigned panel, int row, int word) {
    return panel + row * 128 + (word ^ (row % 8)) * 16;
  }

  unsigned load_shared(unsigned from) {
    unsigned bits;
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(bits) : "r"(from) : "memory");
    return bits;
  }

  // Four squares of 8 by 8 elements. Each lane names one row, and gets a pair from each square.
  template <bool TRANSPOSED>
  Pack<unsigned, 4> ldmatrix_x4(unsigned from) {
    Pack<unsigned, 4> pairs;
#define LDMATRIX(how)                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(pairs.lane[0]), "=r"(pairs.lane[1]), "=r"(pairs.lane[2]),          \
                   "=r"(pairs.lane[3])                                                     \
                 : "r"(from)                                                               \
                 : "memory")
    if constexpr (TRANSPOSED)
      LDMATRIX(".trans");
    else
      LDMATRIX("");
    return pairs;
  }
)cuda";

}  // namespace safednn::detail
