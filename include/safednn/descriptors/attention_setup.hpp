#pragma once

// cuDNN's multi-head API on a run-time type: what the typed owners and the layer's route share.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/dropout_descriptor.hpp"
#include "safednn/descriptors/seq_data_descriptor.hpp"
#include "safednn/ops/multi_head_attention/spec.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn::detail {

/// Throws `Unsupported` for what cuDNN's multi-head API cannot compute in any layout.
void require_cudnn_multi_head(const MultiHeadAttentionSpec& spec);

/// Where cuDNN keeps a weight or a bias in its one buffer.
struct PackedPart {
  Layout layout;        ///< Its indices, in row-major order, run as those of the user's tensor.
  std::int64_t offset;  ///< In elements.

  friend bool operator==(const PackedPart& a, const PackedPart& b) {
    return a.layout == b.layout && a.offset == b.offset;
  }
};

struct PackedLinear {
  PackedPart weight;
  std::optional<PackedPart> bias;

  friend bool operator==(const PackedLinear& a, const PackedLinear& b) {
    return a.weight == b.weight && a.bias == b.bias;
  }
};

/// The query, the key, the value and the output, as cuDNN's calls take them. Unlike a spec's, they
/// may have a beam.
using SequenceLayouts = std::array<Layout, 4>;

inline SequenceLayouts layouts_of(const MultiHeadAttentionSpec& spec) {
  return {spec.query(), spec.key(), spec.value(), spec.output()};
}

/// What all of cuDNN's calls take.
struct AttentionOperands {
  struct Sequences {
    const SeqData& descriptor;
    void* memory;
  };

  Sequences query, key, value;
  Sequences output;  ///< Backward, its gradient.
  const void* query_lengths;
  const void* key_lengths;
  const void* weights;
  void* workspace;
  void* reserve = nullptr;  ///< Null for a forward call that no backward call follows.
};

/// An attention descriptor, with all that cuDNN says of it. It keeps no handle.
class AttentionSetup : public Descriptor<cudnnAttnDescriptor_t, cudnnCreateAttnDescriptor,
                                         cudnnDestroyAttnDescriptor> {
 public:
  /// Those that the descriptor refers to.
  struct Dropouts {
    std::optional<DropoutDescriptor> scores, output;
  };

  /// `spec` has passed `require_cudnn_multi_head`.
  AttentionSetup(cudnnHandle_t handle, const MultiHeadAttentionSpec& spec,
                 const SequenceLayouts& layouts, const Policy& policy, bool trains,
                 Dropouts dropouts = {});

  /// With a beam, each sequence of it counts as one of the batch.
  [[nodiscard]] const MultiHeadAttentionSpec& spec() const noexcept { return spec_; }
  [[nodiscard]] const SequenceLayouts& layouts() const noexcept { return layouts_; }
  [[nodiscard]] const Dropouts& dropouts() const noexcept { return dropouts_; }
  [[nodiscard]] std::size_t weight_bytes() const noexcept { return weight_bytes_; }

  /// cuDNN drops nothing unless it has a reserve space, so that counts as workspace too.
  [[nodiscard]] std::size_t workspace_bytes() const noexcept {
    return work_bytes_ + (spec_.has_dropout() ? reserve_bytes_ : 0);
  }

  /// 0 without `training()` or dropout.
  [[nodiscard]] std::size_t reserve_bytes() const noexcept { return reserve_bytes_; }

  /// One for each projection.
  [[nodiscard]] const std::vector<PackedLinear>& packing() const noexcept { return packing_; }

  /// `loWinIdx` and `hiWinIdx`: for each query, its first key and the one after its last.
  [[nodiscard]] const std::vector<int>& window_first() const noexcept { return window_first_; }
  [[nodiscard]] const std::vector<int>& window_end() const noexcept { return window_end_; }

  void forward(cudnnHandle_t handle, const AttentionOperands& on) const;

  /// Into the `gradients` of the query, the key and the value. It leaves the residual out.
  void backward_data(cudnnHandle_t handle, const AttentionOperands& on,
                     const std::array<void*, 3>& gradients) const;

  void backward_weights(cudnnHandle_t handle, const AttentionOperands& on, void* gradients,
                        bool adds) const;

 private:
  void describe(const Policy& policy) const;

  [[nodiscard]] PackedLinear locate(cudnnHandle_t handle, Projection projection) const;

  [[nodiscard]] PackedPart locate(cudnnHandle_t handle, cudnnMultiHeadAttnWeightKind_t kind,
                                  const Shape& expected) const;

  MultiHeadAttentionSpec spec_;
  SequenceLayouts layouts_;
  Dropouts dropouts_;
  std::size_t weight_bytes_ = 0;
  std::size_t work_bytes_ = 0;
  std::size_t reserve_bytes_ = 0;
  std::vector<PackedLinear> packing_;
  std::vector<int> window_first_;
  std::vector<int> window_end_;
};

}  // namespace safednn::detail
SAFEDNN_END_DEPRECATED_CALLS

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/attention_setup-inl.hpp"
#endif
