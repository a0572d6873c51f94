#pragma once

// The known faults of matrix products, by cuBLASLt or through cuDNN.

#include <algorithm>
#include <array>
#include <cstdint>

#include "safednn/descriptors/common.hpp"
#include "safednn/detail/cudnn/errata/erratum.hpp"

namespace safednn::detail::errata {

/// cuBLASLt's algorithm 66 gives each split whole tiles of 64 terms, and forgets what is left.
inline bool split_drops_terms(std::int64_t terms, std::int64_t splits) {
  return splits > 1 && terms % splits != 0 && terms / splits % 64 == 0;
}

/// For a product that cuDNN hands on, with a split that nobody else can see. There is at most one
/// split for each SM.
inline bool some_split_drops_terms(std::int64_t terms, const Platform& on,
                                   std::int64_t most_splits = int_limit) {
  const auto most = std::min<std::int64_t>({on.multiprocessors, terms / 64, most_splits});
  for (std::int64_t splits = 2; splits <= most; ++splits) {
    if (split_drops_terms(terms, splits)) return true;
  }
  return false;
}

/// By cuBLASLt's trace, these products get 4 MiB for the partial sums, and each split has over
/// 1,200 terms. Algorithm 66 takes only rows of whole 16 bytes.
inline bool may_get_a_faulty_split(const InnerProductJob& job, const Platform& on) {
  if (!is_16_bit_float(job.type) || (job.over_features && job.terms % 8 != 0)) return false;
  const std::int64_t most =
      std::min<std::int64_t>({on.multiprocessors, job.terms / 512, (1 << 20) / job.results});
  return job.or_fewer_terms ? most >= 2 : some_split_drops_terms(job.terms, on, most);
}

inline constexpr const char* wrong_under_mps =
    "may be wrong while CUDA_MPS_ACTIVE_THREAD_PERCENTAGE is below 100";
inline constexpr const char* cuda_notes =
    "CUDA 13.4 Update 2's release notes, cuBLAS issue 6862950";

/// Algorithm 66 does, in clusters of 4 blocks or more.
inline bool may_meet_mps_fault(DataType type, const Platform& on) {
  return on.has_part_of_gpu && is_16_bit_float(type);
}

// clang-format off
inline constexpr std::array products{
    Erratum{Library::cublas, {120603}, {90},
            +[](const ProductJob& job, const Platform& on) {
              return job.through_cudnn ? some_split_drops_terms(job.terms, on)
                                       : job.algorithm == 66 && split_drops_terms(job.terms, job.splits);
            },
            "is known to drop the last terms of each sum",
            "facebookexperimental/triton#2767, and safednn's tests on H100 and H200"},
    Erratum{Library::cublas, {120603}, {90}, may_get_a_faulty_split,
            "may drop the last terms of each sum", own_tests},
    Erratum{Library::cublas, {120603}, {90, 91},
            +[](const ProductJob& job, const Platform& on) {
              return (job.through_cudnn || job.algorithm == 66) && may_meet_mps_fault(job.type, on);
            },
            wrong_under_mps, cuda_notes},
    Erratum{Library::cublas, {120603}, {90, 91},
            +[](const InnerProductJob& job, const Platform& on) {
              return may_meet_mps_fault(job.type, on);
            },
            wrong_under_mps, cuda_notes},
    Erratum{Library::cublas, {130600, 130601}, all,
            +[](const ProductJob& job, const Platform&) {
              return job.algorithm == 68 && job.span > int_limit;
            },
            "is known to fail on a matrix of 2^31 elements in cuBLAS 13.6.0", "NVIDIA/raft#3097 and #3100"},
    // Seen in FP8, and not traced further than the generated kernel.
    Erratum{Library::cudnn, {0, 92301}, {120, 130},
            +[](const ProductJob& job, const Platform&) { return job.through_cudnn; },
            "may access illegal addresses on this GPU before cuDNN 9.23.1", "vllm-project/vllm#35566"},
    Erratum{Library::cublas, {0, 120804}, all,
            +[](const ProductJob& job, const Platform&) {
              return job.bias && (job.rows == 1 || job.columns == 1);
            },
            "may leave out the bias of a single row or column in cuBLAS before 12.8.4",
            "github.com/dfyz/cublaslt-bias-epilogue"},
    // Algorithm 20 does, and 21 to 24 are its kin. Only 16-bit types from Hopper on have others
    // for certain.
    Erratum{Library::cublas, all, all,
            +[](const ProductJob& job, const Platform& on) {
              return job.relu && (!is_16_bit_float(job.type) || on.architecture < 90 ||
                                  (job.algorithm >= 20 && job.algorithm <= 24));
            },
            "may turn a NaN into 0 in its ReLU", own_tests},
    Erratum{Library::cublas, all, all,
            +[](const ProductJob& job, const Platform&) { return job.tile_bytes > int_limit; },
            "may access illegal addresses where rows lie this far apart", own_tests},
    Erratum{Library::cublas, all, all,
            +[](const ProductJob& job, const Platform&) {
              if (job.type == DataType::float64) return false;
              return job.terms > longest_sum_of(job.type) ||
                     ((job.algorithm || job.through_cudnn) && job.terms / job.splits > longest_split);
            },
            "may lose terms of a sum this long", own_tests}};
// clang-format on

}  // namespace safednn::detail::errata
