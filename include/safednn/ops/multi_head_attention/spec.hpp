#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <vector>

#include "safednn/specs/sequence_spec.hpp"

namespace safednn {

/// For `Policy().only_route(...)`: a layer on `cudnnMultiHeadAttnForward`. Forward only, and slow.
inline constexpr const char* cudnn_multi_head_route = "cuDNN's multi-head API";

/// The four linear maps of an attention layer.
enum class Projection : std::uint8_t { query, key, value, output };

inline constexpr std::array<Projection, 4> projections{Projection::query, Projection::key,
                                                       Projection::value, Projection::output};

std::ostream& operator<<(std::ostream& out, Projection projection);

class MultiHeadAttentionSpec;

namespace detail {

constexpr std::size_t index_of(Projection projection) noexcept {
  return static_cast<std::size_t>(projection);
}

/// What the layer's builder has been told.
struct MultiHeadAttentionArguments : ScoreArguments {
  std::optional<std::int64_t> heads;
  std::optional<std::int64_t> key_heads;
  std::optional<std::int64_t> head_size;
  std::optional<std::int64_t> value_head_size;
  std::optional<std::int64_t> output_size;
  bool projection_bias = false;
  bool residual = false;
  double output_dropout = 0;
  bool separate_weights = false;

  /// Throws unless the weights that were given have the types and the shapes for a spec.
  std::function<void(const MultiHeadAttentionSpec&)> check_weights;

  [[nodiscard]] static const char* name() noexcept { return "multi_head_attention"; }
};

template <>
inline constexpr std::string_view tag_of<MultiHeadAttentionArguments> = "multi_head_attention";

}  // namespace detail

/// A validated attention layer on inputs (B, S, E): each is projected as `x W^T + b` and split into
/// heads; their attention is projected again, passed through the output dropout, and added to the
/// query if there is a residual. Made by `multi_head_attention<T>()...spec()`.
class MultiHeadAttentionSpec : public detail::SequenceSpec {
 public:
  MultiHeadAttentionSpec(DataType type, const detail::MultiHeadAttentionArguments& arguments);

  [[nodiscard]] std::int64_t heads() const noexcept { return heads_; }
  [[nodiscard]] std::int64_t key_heads() const noexcept { return key_heads_; }
  [[nodiscard]] std::int64_t head_size() const noexcept { return head_size_; }
  [[nodiscard]] std::int64_t value_head_size() const noexcept { return value_head_size_; }
  [[nodiscard]] double output_dropout() const noexcept { return output_dropout_; }
  [[nodiscard]] bool has_dropout() const noexcept {
    return scores().dropout() > 0 || output_dropout_ > 0;
  }
  [[nodiscard]] bool has_projection_bias() const noexcept { return projection_bias_; }
  [[nodiscard]] bool has_residual() const noexcept { return residual_; }

  /// 1 for self attention; 2 if one more tensor is both key and value; 3 if the value is given.
  [[nodiscard]] std::size_t input_count() const noexcept { return input_count_; }

  /// Which of those inputs the query, key or value projection is applied to, and its layout.
  [[nodiscard]] std::size_t source_of(Projection projection) const noexcept {
    return std::min(detail::index_of(projection), input_count_ - 1);
  }
  [[nodiscard]] const Layout& input(Projection projection) const noexcept;

  /// (B, H, S, D): what a projection makes, or for the output's, what it is applied to.
  [[nodiscard]] Shape heads_of(Projection projection) const;

  /// Whether the first three projections' weights are one tensor, and their biases another.
  [[nodiscard]] bool packs_weights() const noexcept { return packs_weights_; }

  /// (outputs, inputs), as in PyTorch. A projection's bias is (outputs).
  [[nodiscard]] Shape weight(Projection projection) const;

  /// The weight tensors as they are stored: two if packed, and otherwise four.
  [[nodiscard]] std::vector<Shape> stored_weights() const;

  /// The row at which `projection` starts in packed weights. For the output, their number of rows.
  [[nodiscard]] std::int64_t packed_row(Projection projection) const;

  friend std::ostream& operator<<(std::ostream& out, const MultiHeadAttentionSpec& spec);

 private:
  static Layout key_of(const detail::MultiHeadAttentionArguments& arguments) {
    return arguments.key.value_or(detail::given(arguments.query, "query"));
  }

  [[nodiscard]] std::int64_t even_share() const;

  std::int64_t heads_;
  std::int64_t key_heads_;
  std::int64_t head_size_;
  std::int64_t value_head_size_;
  std::int64_t output_size_;
  std::size_t input_count_;
  double output_dropout_;
  bool projection_bias_;
  bool residual_;
  bool packs_weights_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/multi_head_attention/spec-inl.hpp"
#endif
