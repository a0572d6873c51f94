#pragma once

// Hopper's asynchronous copies and matrix products, for device code.

#include <cstdint>
#include <string>

#include "safednn/detail/kernels/panels.hpp"
#include "safednn/detail/kernels/tensor_cores.hpp"

namespace safednn::detail {

/// Panels are those of a `TensorMap`, aligned to 1,024 bytes.
inline constexpr const char* hopper_source = R"cuda(
  // A phase ends when enough threads, and all the bytes that they announced, have arrived.
  struct Barrier {
    unsigned address;

    void start(int threads) const {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(threads) : "memory");
    }
    void arrive_if(bool wanted) const {
      asm volatile(
          "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(
              address),
          "r"(unsigned(wanted))
          : "memory");
    }
    void arrive_announcing(int bytes) const {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                   : "memory");
    }
    void wait(unsigned phase) const {
      asm volatile(
          "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; "
          "}" ::"r"(address),
          "r"(phase)
          : "memory");
    }
  };

  // True in one lane of a warp, and so the compiler knows that copies need no loop over the lanes.
  bool is_elected() {
    unsigned elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
  }

  // The TMA sees what this thread has written to shared memory.
  void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

  // Coordinates count from the last axis.
#define LOAD_PANEL(rank, mode)                                \
    "cp.async.bulk.tensor." rank ".shared::cluster.global" mode \
    ".mbarrier::complete_tx::bytes [%0], [%2, "
#define PANEL_OPERANDS "r"(to), "r"(done.address), "l"(&map)
  void load_panel(unsigned to, Barrier done, const TensorMap& map, int column, int row) {
    asm volatile(LOAD_PANEL("2d", "") "{%3, %4}], [%1];" ::PANEL_OPERANDS, "r"(column), "r"(row)
                 : "memory");
  }
  void load_panel(unsigned to, Barrier done, const TensorMap& map, int column, int middle, int row) {
    asm volatile(LOAD_PANEL("3d", "") "{%3, %4, %5}], [%1];" ::PANEL_OPERANDS, "r"(column),
                 "r"(middle), "r"(row)
                 : "memory");
  }
  // From the window that starts at (n, h, w) on, the tap that is `down` and `across` from that
  // start.
  void load_windows(unsigned to, Barrier done, const TensorMap& map, int channel, int w, int h,
                    int n, unsigned short across, unsigned short down) {
    asm volatile(LOAD_PANEL("4d", ".im2col") "{%3, %4, %5, %6}], [%1], {%7, %8};" ::PANEL_OPERANDS,
                 "r"(channel), "r"(w), "r"(h), "r"(n), "h"(across), "h"(down)
                 : "memory");
  }

  // In whole words of 16 bytes.
  void load_bytes(unsigned to, Barrier done, const void* from, int bytes) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2], %3, [%1];" ::
            "r"(to),
        "r"(done.address), "l"(from), "r"(bytes)
        : "memory");
  }

  void store_panel(unsigned from, const TensorMap& map, int column, int row) {
    asm volatile(
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];" ::"r"(from),
        "l"(&map), "r"(column), "r"(row)
        : "memory");
  }
  void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

  // Until all but the LATEST groups of this thread's stores have read their panels.
  template <int LATEST>
  void await_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(LATEST) : "memory");
  }

  // Tells `wgmma` of panels that lie `apart`. Their rows run along the terms of the product, or
  // else `across` them: a panel then has a row for each term, and 64 of the product's rows or
  // columns. It has 1,024 bytes from 8 rows to the next 8, and rows of 128 bytes with their words
  // permuted.
  int64_t wgmma_operand(unsigned panel, bool across, unsigned apart) {
    return 1ull << 62 | 64ull << 32 | (across ? apart / 16 : 1u) << 16 | panel >> 4;
  }
  void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
  template <int LATEST>
  void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LATEST) : "memory");
  }

  // No use of the sums moves past this.
  template <int COUNT>
  __forceinline__ void pin(float* sums) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(sums[i])::"memory");
  }

  // A warp's 16 by 16 elements, in the order of its sums. Lane i names word i / 16 of row i % 16.
  template <class T>
  Pack<T, 8> load_square(unsigned from) {
    const Pack<unsigned, 4> pairs = ldmatrix_x4<false>(from);
    Pack<T, 8> elements;
    memcpy(&elements, &pairs, sizeof pairs);
    return elements;
  }
  template <class T>
  void store_square(unsigned to, const float* values) {
    unsigned pairs[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      asm("cvt.rn." TYPE "x2.f32 %0, %1, %2;"
          : "=r"(pairs[i])
          : "f"(values[i * 2 + 1]), "f"(values[i * 2]));
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                 : "memory");
  }
)cuda";

/// For a kernel whose products all have one shape.
inline constexpr const char* panel_product_source = R"cuda(
  // Four warps add (64, TERMS) (TERMS, COLUMNS) to their sums. A warp has 16 rows, which are dealt
  // out to its lanes as for the smaller tensor-core instructions. `left` is a panel, or else a
  // lane's share of each quarter of the terms.
  template <int QUARTERS, class Left>
  __forceinline__ void start_product(float (&sums)[COLUMNS / 2], const Left& left, unsigned right) {
    const auto operand = [](unsigned address, bool across, int quarter) {
      return wgmma_operand(address, across, 8192) + quarter * (across ? 128 : 2);
    };
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < QUARTERS; ++i) {
      if constexpr (same<Left, unsigned>)
        multiply_add(sums, operand(left, LEFT_ACROSS, i), operand(right, RIGHT_ACROSS, i));
      else
        multiply_add(sums, left[i], operand(right, RIGHT_ACROSS, i));
    }
    wgmma_commit();
  }

  template <int LATEST>
  void await_products(float (&sums)[COLUMNS / 2]) {
    wgmma_wait<LATEST>();
    if constexpr (LATEST == 0) pin<COLUMNS / 2>(sums);
  }
)cuda";

/// Defines `name<ADDS = 1>(sums, left, right)` as one `wgmma` with `columns`, in a 16-bit `type` or
/// else in TF32.
inline void define_wgmma(KernelCall& call, const std::string& name, DataType type,
                         std::int64_t columns, Across across, bool left_in_registers) {
  std::string registers, operands;  // The instruction names every sum.
  for (std::int64_t i = 0; i < columns / 2; ++i) {
    registers += message(i > 0 ? ", %" : "%", i);
    operands += message(i > 0 ? ", " : "", "\"+f\"(sums[", i, "])");
  }
  const bool is_narrow = is_16_bit_float(type);
  const std::int64_t adds = columns / 2, right = adds + 1;
  const std::string left = left_in_registers ? message("{%", right + 1, ", %", right + 2, ", %",
                                                       right + 3, ", %", right + 4, '}')
                                             : message('%', right + 1);
  const std::string transposes = message(left_in_registers ? ""
                                         : across.left     ? ", 1"
                                                           : ", 0",
                                         across.right ? ", 1" : ", 0");
  call.define(
      message("template <int ADDS = 1, class Left>\n__forceinline__ void ", name,
              "(float* sums, const Left& left, int64_t right) {\n",
              "  asm volatile(\"wgmma.mma_async.sync.aligned.m64n", columns,
              is_narrow ? R"(k16.f32." TYPE "." TYPE " {)" : "k8.f32.tf32.tf32 {", registers, "}, ",
              left, ", %", right, ", %", adds, ", 1, 1", is_narrow ? transposes : "",
              ";\" : ", operands, R"( : "n"(ADDS), "l"(right), )",
              left_in_registers ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))"
                                : R"("l"(left))",
              ");\n}"));
}

inline void use_hopper(KernelCall& call, DataType type) {
  define_ptx_type(call, type);
  call.define(panels_source);
  call.define(hopper_source);
  call.require(Gpus::hopper);
}

/// With `start_product`, for products that have `columns`.
inline void use_hopper(KernelCall& call, DataType type, std::int64_t columns, Across across,
                       bool left_in_registers) {
  use_hopper(call, type);
  call.define(message("constexpr int COLUMNS = ", columns, ", LEFT_ACROSS = ", across.left,
                      ", RIGHT_ACROSS = ", across.right, ';'));
  define_wgmma(call, "multiply_add", type, columns, across, left_in_registers);
  call.define(panel_product_source);
}

}  // namespace safednn::detail
