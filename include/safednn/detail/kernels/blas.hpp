#pragma once

// A matrix product on cuBLASLt.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/detail/kernels/blas_library.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn::detail {

/// `result = a b + addend + bias`, on matrices (rows, columns) or batches (batch, rows, columns) of
/// them. `a` and `b` run along either axis in memory; `result` and `addend` along their rows.
struct BlasProduct {
  TensorRef a;
  TensorRef b;
  TensorRef result;
  std::optional<TensorRef> addend{};  ///< May be the result.
  std::optional<TensorRef> bias{};    ///< (columns), aligned to 16 bytes.
  bool relu = false;                  ///< After the bias, which it needs.
};

/// One `BlasProduct` as cuBLASLt knows it. That library is column-major, and so computes the
/// transpose: `result' = b' a'`.
class BlasMatmul {
 public:
  using Algorithm = cublasLtMatmulHeuristicResult_t;

  BlasMatmul(std::shared_ptr<const Blas> blas, const BlasProduct& problem, const Policy& policy)
      : blas_(std::move(blas)),
        problem_(problem),
        wide_(problem.a.type == DataType::float64),
        sums_may_round_(policy.allows_reduced_precision_sums()),
        first_(describe(problem.b)),
        second_(describe(problem.a)),
        addend_(describe(problem.addend.value_or(problem.result))),
        result_(describe(problem.result)) {
    const bool tf32 = problem.a.type == DataType::float32 && policy.allows_tf32();
    const auto narrow = tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t operation = nullptr;
    blas_->check(
        blas_->find<decltype(cublasLtMatmulDescCreate)>("cublasLtMatmulDescCreate")(
            &operation, wide_ ? CUBLAS_COMPUTE_64F : narrow, wide_ ? CUDA_R_64F : CUDA_R_32F),
        "describing a matrix product");
    operation_ = detail::shared(
        operation, blas_->find<decltype(cublasLtMatmulDescDestroy)>("cublasLtMatmulDescDestroy"));
    set(CUBLASLT_MATMUL_DESC_TRANSA, runs_along_rows(problem.b) ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_TRANSB, runs_along_rows(problem.a) ? CUBLAS_OP_N : CUBLAS_OP_T);
    if (!problem.bias) return;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        problem.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        std::uintptr_t{16});  // The heuristics look only at its alignment.
  }

  /// Best first.
  [[nodiscard]] std::vector<Algorithm> algorithms(std::uint64_t workspace_limit,
                                                  std::size_t most) const {
    cublasLtMatmulPreference_t raw = nullptr;
    blas_->check(blas_->find<decltype(cublasLtMatmulPreferenceCreate)>(
                     "cublasLtMatmulPreferenceCreate")(&raw),
                 "cublasLtMatmulPreferenceCreate");
    const auto preference = detail::shared(
        raw,
        blas_->find<decltype(cublasLtMatmulPreferenceDestroy)>("cublasLtMatmulPreferenceDestroy"));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      blas_->check(blas_->find<decltype(cublasLtMatmulPreferenceSetAttribute)>(
                       "cublasLtMatmulPreferenceSetAttribute")(raw, name, &value, sizeof value),
                   "cublasLtMatmulPreferenceSetAttribute");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(problem_.b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(problem_.a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
           alignment(problem_.addend.value_or(problem_.result)));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(problem_.result));
    if (!sums_may_round_)
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

    std::vector<Algorithm> found(most);
    int count = 0;
    blas_->check(
        blas_->find<decltype(cublasLtMatmulAlgoGetHeuristic)>("cublasLtMatmulAlgoGetHeuristic")(
            blas_->handle(), operation_.get(), first_.get(), second_.get(), addend_.get(),
            result_.get(), raw, static_cast<int>(found.size()), found.data(), &count),
        "asking cuBLASLt's heuristics");
    found.resize(static_cast<std::size_t>(count));
    return found;
  }

  /// An algorithm keeps its meaning only within one version of cuBLASLt, so the text has that too.
  [[nodiscard]] std::string text_of(const Algorithm& algorithm) const {
    return message(hexadecimal(&algorithm.algo, sizeof algorithm.algo), '_', version());
  }

  /// Throws `Unsupported` unless `text` is of an algorithm that can do this product.
  [[nodiscard]] Algorithm algorithm_from(std::string_view text) const {
    const std::string_view digits = take_field(text, '_');
    const std::string_view written_by = text;
    std::array<unsigned char, sizeof(cublasLtMatmulAlgo_t)> bytes{};
    require<Unsupported>(written_by == version() && digits.size() == 2 * bytes.size(), [&] {
      return message("the algorithm is one of cuBLASLt ", written_by, ", but this is ", version());
    });
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      bytes[i] = static_cast<unsigned char>(parse_integer(digits.substr(2 * i, 2), 16).value_or(0));
    }
    cublasLtMatmulAlgo_t stored{};
    std::memcpy(&stored, bytes.data(), bytes.size());
    return checked(stored);
  }

  /// What the errata and the policy need to know of an algorithm.
  struct Traits {
    std::int32_t id;
    std::int32_t splits;        ///< The parts that each sum is cut into.
    bool adds_parts_in_result;  ///< In its type, and not in the type that it computes in.
  };

  [[nodiscard]] Traits traits_of(const Algorithm& algorithm) const {
    const auto get = [&](auto name) { return setting<std::int32_t>(algorithm, name); };
    constexpr int in_result =
        CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
    return {get(CUBLASLT_ALGO_CONFIG_ID), std::max(1, get(CUBLASLT_ALGO_CONFIG_SPLITK_NUM)),
            (get(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME) & in_result) != 0};
  }

  /// What tells two algorithms apart. `text_of` does not: cuBLASLt leaves junk in their padding.
  [[nodiscard]] std::string settings_of(const Algorithm& algorithm) const {
    std::string text;
    for (const auto name :
         {CUBLASLT_ALGO_CONFIG_ID, CUBLASLT_ALGO_CONFIG_TILE_ID, CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
          CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING,
          CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, CUBLASLT_ALGO_CONFIG_STAGES_ID})
      text += std::to_string(setting<std::int32_t>(algorithm, name)) + ' ';
    for (const auto name :
         {CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID})
      text += std::to_string(setting<std::uint16_t>(algorithm, name)) + ' ';
    return text;
  }

  /// The same kernel, with each sum cut into this many parts. Throws `Unsupported` if it cannot.
  [[nodiscard]] Algorithm with_splits(Algorithm algorithm, std::int32_t splits) const {
    const auto set_config = [&](cublasLtMatmulAlgoConfigAttributes_t name, std::int32_t value) {
      blas_->check(
          blas_->find<decltype(cublasLtMatmulAlgoConfigSetAttribute)>(
              "cublasLtMatmulAlgoConfigSetAttribute")(&algorithm.algo, name, &value, sizeof value),
          "cublasLtMatmulAlgoConfigSetAttribute");
    };
    set_config(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, splits);
    if (splits == 1)
      set_config(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, CUBLASLT_REDUCTION_SCHEME_NONE);
    return checked(algorithm.algo);
  }

  void enqueue(const Algorithm& algorithm, const Addresses& at, void* workspace,
               cudaStream_t stream) const {
    if (problem_.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, at.of(*problem_.bias));
    const DataType type = problem_.a.type;
    blas_->check(run_(blas_->handle(), operation_.get(), scaling(true, type), at.of(problem_.b),
                      first_.get(), at.of(problem_.a), second_.get(),
                      scaling(problem_.addend.has_value(), type),
                      at.of(problem_.addend ? *problem_.addend : problem_.result), addend_.get(),
                      at.of(problem_.result), result_.get(), &algorithm.algo, workspace,
                      algorithm.workspaceSize, stream),
                 "cublasLtMatmul");
  }

 private:
  template <class T>
  [[nodiscard]] T setting(const Algorithm& algorithm,
                          cublasLtMatmulAlgoConfigAttributes_t name) const {
    T value = 0;
    std::size_t written = 0;
    blas_->check(blas_->find<decltype(cublasLtMatmulAlgoConfigGetAttribute)>(
                     "cublasLtMatmulAlgoConfigGetAttribute")(&algorithm.algo, name, &value,
                                                             sizeof value, &written),
                 "cublasLtMatmulAlgoConfigGetAttribute");
    return value;
  }

  /// With the workspace that it needs. Throws `Unsupported` unless it can do this product.
  [[nodiscard]] Algorithm checked(const cublasLtMatmulAlgo_t& given) const {
    Algorithm algorithm{};
    blas_->check(blas_->find<decltype(cublasLtMatmulAlgoCheck)>("cublasLtMatmulAlgoCheck")(
                     blas_->handle(), operation_.get(), first_.get(), second_.get(), addend_.get(),
                     result_.get(), &given, &algorithm),
                 "cublasLtMatmulAlgoCheck");
    algorithm.algo = given;
    return algorithm;
  }

  [[nodiscard]] std::string version() const {
    return message(blas_->find<decltype(cublasLtGetVersion)>("cublasLtGetVersion")());
  }

  static Layout batched(const TensorRef& matrix) {
    return matrix.layout.rank() == 2 ? matrix.layout.unsqueezed(0) : matrix.layout;
  }

  static bool runs_along_rows(const TensorRef& matrix) {
    const Layout layout = batched(matrix);
    return layout.shape()[2] == 1 || layout.strides()[2] == 1;
  }

  /// Of every matrix in the batch.
  static std::uint32_t alignment(const TensorRef& matrix) {
    const TensorRef all = matrix.as(batched(matrix));
    return static_cast<std::uint32_t>(all.shape()[0] > 1 ? all.narrowed(0, 1, 1).alignment
                                                         : all.alignment);
  }

  static cudaDataType_t to_blas(DataType type) noexcept { return facts_of(type).in_cuda; }

  [[nodiscard]] Shared<cublasLtMatrixLayout_t> describe(const TensorRef& matrix) const {
    const Layout layout = batched(runs_along_rows(matrix) ? matrix : transposed(matrix));
    const Shape& shape = layout.shape();
    require<Unsupported>(
        *std::max_element(shape.begin(), shape.end()) <= std::numeric_limits<int>::max(),
        [&] { return message("cuBLASLt counts in 32 bits, but a matrix is ", shape); });
    cublasLtMatrixLayout_t raw = nullptr;
    blas_->check(
        blas_->find<decltype(cublasLtMatrixLayoutCreate)>("cublasLtMatrixLayoutCreate")(
            &raw, to_blas(matrix.type), static_cast<std::uint64_t>(shape[2]),
            static_cast<std::uint64_t>(shape[1]), shape[1] > 1 ? layout.strides()[1] : shape[2]),
        "describing a matrix");
    auto result = detail::shared(
        raw, blas_->find<decltype(cublasLtMatrixLayoutDestroy)>("cublasLtMatrixLayoutDestroy"));
    const auto set_layout = [&](cublasLtMatrixLayoutAttribute_t name, const auto& value) {
      blas_->check(blas_->find<decltype(cublasLtMatrixLayoutSetAttribute)>(
                       "cublasLtMatrixLayoutSetAttribute")(raw, name, &value, sizeof value),
                   "describing a batch of matrices");
    };
    if (shape[0] > 1) {
      set_layout(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(shape[0]));
      set_layout(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.strides()[0]);
    }
    return result;
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, const T& value) const {
    blas_->check(set_(operation_.get(), name, &value, sizeof value),
                 "cublasLtMatmulDescSetAttribute");
  }

  std::shared_ptr<const Blas> blas_;
  decltype(cublasLtMatmul)* run_ = blas_->find<decltype(cublasLtMatmul)>("cublasLtMatmul");
  decltype(cublasLtMatmulDescSetAttribute)* set_ =
      blas_->find<decltype(cublasLtMatmulDescSetAttribute)>("cublasLtMatmulDescSetAttribute");
  BlasProduct problem_;
  bool wide_;
  bool sums_may_round_;
  Shared<cublasLtMatrixLayout_t> first_, second_, addend_, result_;
  Shared<cublasLtMatmulDesc_t> operation_;
};

}  // namespace safednn::detail
