#pragma once

// What cuDNN or cuBLASLt is asked to do, and on what: all that the errata and the costs depend on.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <variant>

#include "safednn/descriptors/cudnn.hpp"
#include "safednn/detail/cuda/architecture.hpp"
#include "safednn/detail/cuda/capacity.hpp"
#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/ops/convolution/spec.hpp"
#include "safednn/ops/pooling/spec.hpp"

namespace safednn::detail {

/// Whether this process, as a client of the Multi-Process Service, asks for only some of the SMs.
inline bool is_limited_by_mps() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const char* const percentage = std::getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  return percentage != nullptr && *percentage != '\0' && std::strtod(percentage, nullptr) < 100;
}

/// A GPU, and the versions of the libraries that run on it.
struct Platform {
  int architecture = 0;  ///< 90 for compute capability 9.0.
  int multiprocessors = 0;
  std::size_t cudnn = cudnnGetVersion();

  /// Unless it is set, the installed one is asked, and only if an erratum turns on it: loading
  /// cuBLASLt takes tenths of a second.
  std::optional<std::size_t> cublas{};

  bool has_part_of_gpu = is_limited_by_mps();

  /// Set only for planning.
  Capacity capacity{};
  bool shapes_vary = false;  ///< The plan is one of many, for a `Dynamic`.
  bool is_plain = false;     ///< The plan is to check another, and so should use no library.

  /// What cuDNN and cuBLASLt see. It is newer than `architecture` under SAFEDNN_ARCHITECTURE.
  int hardware = architecture;

  [[nodiscard]] std::int64_t shared_bytes() const noexcept { return shared_bytes_of(architecture); }

  /// Whether cuBLASLt may have no kernel for it, as for bfloat16 before Ampere.
  [[nodiscard]] bool lacks(DataType type) const noexcept {
    return type == DataType::bfloat16 && architecture > 0 && architecture < 80;
  }

  [[nodiscard]] static Platform of_device(int device) {
    Platform found{architecture_of(device),
                   detail::device_attribute(cudaDevAttrMultiProcessorCount, device)};
    found.hardware = hardware_of(device);
    return found;
  }
};

/// One pass of a convolution. Without an `engine`, it stands for all of them.
struct ConvolutionJob {
  Pass pass;
  DataType type;
  Window window;
  Shape filter;
  std::int64_t terms;  ///< In its longest sum.
  std::int64_t groups = 1;
  bool fused = false;  ///< With more operations. cuDNN numbers the engines of such graphs apart.
  bool ends_in_relu = false;
  std::optional<std::int64_t> engine{};
  bool tensor_cores = false;  ///< Whether that engine uses them.
  bool misaligned = false;    ///< Whether a tensor is aligned to less than 16 bytes.
  std::int64_t images = 1;
  bool channels_last = false;
  bool may_have_tanh = false;

  /// Whether tensor cores would take several groups at once.
  [[nodiscard]] bool has_narrow_groups() const {
    return groups > 1 && std::min(filter[0] / groups, filter[1]) <= 32;
  }
};

inline ConvolutionJob convolution_job(Pass pass, DataType type, const ConvolutionGeometry& geometry,
                                      const Shape& filter, const Shape& y) {
  const std::int64_t terms = pass == Pass::forward ? filter.with(0, 1).element_count()
                             : pass == Pass::backward_data
                                 ? filter.with(1, 1).element_count() / geometry.groups
                                 : y.with(1, 1).element_count();
  ConvolutionJob job{pass, type, geometry.window, filter, terms, geometry.groups};
  job.images = y[0];
  return job;
}

/// How far apart the ends of a kernel's tile can lie, in a matrix or a batch of them.
inline std::int64_t tile_bytes(const TensorRef& matrix) {
  constexpr std::int64_t tile = 256;
  const std::size_t rank = matrix.shape().rank();
  std::int64_t elements = 0;
  for (const std::size_t axis : {rank - 2, rank - 1})
    elements += (std::min(matrix.shape()[axis], tile) - 1) * matrix.layout.strides()[axis];
  return elements * Integer(size_of(matrix.type));
}

/// Whether each row, or each column, starts on 16 bytes, as cuBLASLt's fast kernels need.
inline bool has_rows_in_words(const TensorRef& matrix) {
  const std::size_t last = matrix.shape().rank() - 1;
  const Integers& strides = matrix.layout.strides();
  const std::int64_t pitch = matrix.shape()[last - 1] > 1
                                 ? std::max(strides[last - 1], strides[last])
                                 : matrix.shape()[last];
  return matrix.alignment >= 16 && pitch * Integer(size_of(matrix.type)) % 16 == 0;
}

/// Matrices of (rows, terms) times matrices of (terms, columns).
struct ProductJob {
  DataType type;
  std::int64_t rows, columns, terms;
  std::int64_t tile_bytes = 0;  ///< The most that `tile_bytes` gives for one of its matrices.
  bool bias = false;
  std::optional<int> algorithm{};  ///< cuBLASLt's `CUBLASLT_ALGO_CONFIG_ID`.
  std::int64_t splits = 1;         ///< The parts that the algorithm cuts each sum into.
  bool relu = false;
  bool through_cudnn = false;  ///< Which may hand it to any algorithm of cuBLASLt's.
  std::int64_t batch = 1;
  bool in_words = true;   ///< Whether every matrix `has_rows_in_words`.
  std::int64_t span = 0;  ///< The elements that the larger factor spans, in whole rows.
};

/// As cuBLASLt counts it: the last row, or column, is as long as the step to it.
inline std::int64_t span_in_whole_rows(const TensorRef& matrix) {
  std::int64_t span = 1;
  for (std::size_t axis = 0; axis < matrix.shape().rank(); ++axis) {
    const std::int64_t extent = matrix.shape()[axis];
    if (extent > 1) span = std::max(span, extent * matrix.layout.strides()[axis]);
  }
  return span;
}

inline ProductJob product_job(const TensorRef& a, const TensorRef& b, const TensorRef& result) {
  const std::size_t last = a.shape().rank() - 1;
  ProductJob job{a.type, a.shape()[last - 1], b.shape()[last], a.shape()[last],
                 std::max({tile_bytes(a), tile_bytes(b), tile_bytes(result)})};
  job.batch = result.shape().with(last, 1).with(last - 1, 1).element_count();
  job.in_words = has_rows_in_words(a) && has_rows_in_words(b) && has_rows_in_words(result);
  job.span = std::max(span_in_whole_rows(a), span_in_whole_rows(b));
  return job;
}

/// A product that cuDNN's recurrent or multi-head API hands to cuBLASLt.
struct InnerProductJob {
  DataType type;
  std::int64_t terms;
  std::int64_t results = 1;     ///< At least.
  bool over_features = true;    ///< Its terms are then neighbours in memory.
  bool or_fewer_terms = false;  ///< As the lengths of a call decide.
};

/// Flash attention.
struct AttentionJob {
  std::int64_t queries = 0;
  bool backward = false;
  bool deterministic = false;
  bool sliding_window = false;

  /// Without lengths, a bias or a bottom-right diagonal, under which a query may see no key.
  bool plain = true;
  bool bias = false;
  double dropout = 0;

  double heads = 1;       ///< Of the whole batch.
  double keys = 1;        ///< That a query sees, on average.
  double head_sizes = 1;  ///< The keys' and the values' together.

  std::int64_t key_size = 64, value_size = 64;  ///< Of one head.
  bool causal = false;                          ///< Some bound hides later keys.
  bool grouped = false;                         ///< Several query heads share a key head.
  bool float_bias = false;
};

/// Sums are in float at least, which holds any sum of halves, and of their squares.
inline bool sums_may_overflow(DataType type) noexcept { return type != DataType::float16; }

/// The forward pass of a pooling.
struct PoolingJob {
  PoolingMode mode;
  Window window;
  bool may_overflow;  ///< Whether a window's sum can, with nothing after it to mend the result.
};

/// A layer norm or an RMS norm.
struct NormJob {
  DataType type;
};

/// Any other call that gathers terms: a reduction, a softmax, a batch norm or a local response.
struct ReductionJob {
  DataType type;
  std::int64_t terms;    ///< For each result.
  bool shrinks = false;  ///< Whether a result is a root or a fraction of its sum.
};

/// Of `all` into `results`.
inline ReductionJob reduction_job(const TensorRef& all, const Shape& results,
                                  bool shrinks = false) {
  return {all.type, all.layout.element_count() / std::max<std::int64_t>(results.element_count(), 1),
          shrinks};
}

/// A recurrent layer, on the kernel that keeps its weights on the chip.
struct PersistentRecurrentJob {};

/// Asking for a graph's engines with a `GpuProfile` in place of a handle.
struct ProfileJob {};

using Job = std::variant<ConvolutionJob, ProductJob, InnerProductJob, AttentionJob, PoolingJob,
                         NormJob, ReductionJob, PersistentRecurrentJob, ProfileJob>;

}  // namespace safednn::detail
