#pragma once

namespace safednn::detail {

/// Copies to shared memory that take no registers, and bypass the L1 cache. Before Ampere they are
/// plain ones.
inline constexpr const char* async_copy_source = R"cuda(
  // Starts to copy 16 bytes, or zeros without reading anything.
  void copy_word(unsigned to, const void* from, bool exists) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }" ::
            "r"(to),
        "l"(from), "r"(unsigned(exists))
        : "memory");
#else
    *(uint4*)__cvta_shared_to_generic(to) = exists ? *(const uint4*)from : uint4{};
#endif
  }
  void copy_word(void* to, const void* from, bool exists) {
    copy_word(unsigned(__cvta_generic_to_shared(to)), from, exists);
  }

  // Starts to copy the first `bytes` of a word, and zeros for the rest. Only from Ampere on.
  void copy_part_of_word(unsigned to, const void* from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
  }

  // Only a hint, and so safe while earlier kernels still run.
  void warm(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

  void end_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
  }

  // Until all but the LATEST groups of the warp's copies have landed.
  template <int LATEST>
  void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(LATEST) : "memory");
#endif
    __syncwarp();
  }
)cuda";

}  // namespace safednn::detail
