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

/// The four linear maps of an attention layer.
enum class Projection : std::uint8_t { query, key, value, output };

inline constexpr std::array<Projection, 4> projections{Projection::query, Projection::key,
                                                       Projection::value, Projection::output};

inline std::ostream& operator<<(std::ostream& out, Projection projection) {
  constexpr std::array names{"query", "key", "value", "output"};
  return out << names.at(static_cast<std::size_t>(projection));
}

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

}  // namespace detail

/// A validated attention layer on inputs (B, S, E): each is projected as `x W^T + b` and split into
/// heads; their attention is projected again, passed through the output dropout, and added to the
/// query if there is a residual. Made by `multi_head_attention<T>()...spec()`.
class MultiHeadAttentionSpec : public detail::SequenceSpec {
 public:
  MultiHeadAttentionSpec(DataType type, const detail::MultiHeadAttentionArguments& arguments)
      : SequenceSpec(type, arguments, key_of(arguments),
                     arguments.value.value_or(key_of(arguments)), 3, "(B,S,E)"),
        heads_(detail::positive("heads", detail::given(arguments.heads, "heads"))),
        key_heads_(detail::positive("key_heads", arguments.key_heads.value_or(heads_))),
        head_size_(detail::positive("head_size",
                                    arguments.head_size ? *arguments.head_size : even_share())),
        value_head_size_(
            detail::positive("value_head_size", arguments.value_head_size.value_or(head_size_))),
        output_size_(
            detail::positive("output_size", arguments.output_size.value_or(query().shape()[2]))),
        input_count_(arguments.value ? 3
                     : arguments.key ? 2
                                     : 1),
        output_dropout_(
            detail::valid_probability("output_dropout", arguments.output_dropout, arguments)),
        projection_bias_(arguments.projection_bias),
        residual_(arguments.residual),
        packs_weights_(!arguments.separate_weights && key().shape()[2] == query().shape()[2] &&
                       value().shape()[2] == query().shape()[2]) {
    using detail::message;
    const Shape& q = query().shape();
    detail::require(heads_ % key_heads_ == 0, [&] {
      return message("key_heads(", key_heads_, ") does not divide heads(", heads_,
                     "). Give a divisor.");
    });
    detail::require(!residual_ || output_size_ == q[2], [&] {
      return message("residual() adds query ", q, " to an output of size ", output_size_,
                     ". Leave out output_size(), or the residual.");
    });
    place(arguments, Scores(arguments, type, {q[0], heads_, q[1], key().shape()[1]}, head_size_),
          output_size_);
    for (const Projection projection : projections)
      static_cast<void>(weight(projection));  // Overflow.
    if (arguments.check_weights) arguments.check_weights(*this);
  }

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
  [[nodiscard]] const Layout& input(Projection projection) const noexcept {
    if (projection == Projection::query) return query();
    return projection == Projection::key ? key() : value();
  }

  /// (B, H, S, D): what a projection makes, or for the output's, what it is applied to.
  [[nodiscard]] Shape heads_of(Projection projection) const {
    const bool per_query = projection == Projection::query || projection == Projection::output;
    const Shape& all = scores().shape();
    return {all[0], per_query ? heads_ : key_heads_, all[per_query ? 2 : 3],
            projection < Projection::value ? head_size_ : value_head_size_};
  }

  /// Whether the first three projections' weights are one tensor, and their biases another.
  [[nodiscard]] bool packs_weights() const noexcept { return packs_weights_; }

  /// (outputs, inputs), as in PyTorch. A projection's bias is (outputs).
  [[nodiscard]] Shape weight(Projection projection) const {
    switch (projection) {
      case Projection::query: return {heads_ * head_size_, query().shape()[2]};
      case Projection::key: return {key_heads_ * head_size_, key().shape()[2]};
      case Projection::value: return {key_heads_ * value_head_size_, value().shape()[2]};
      case Projection::output: break;
    }
    return {output_size_, heads_ * value_head_size_};
  }

  /// The weight tensors as they are stored: two if packed, and otherwise four.
  [[nodiscard]] std::vector<Shape> stored_weights() const {
    if (packs_weights_)
      return {{packed_row(Projection::output), query().shape()[2]}, weight(Projection::output)};
    return {weight(Projection::query), weight(Projection::key), weight(Projection::value),
            weight(Projection::output)};
  }

  /// The row at which `projection` starts in packed weights. For the output, their number of rows.
  [[nodiscard]] std::int64_t packed_row(Projection projection) const {
    std::int64_t row = 0;
    for (const Projection earlier : projections)
      row += earlier < projection ? weight(earlier)[0] : 0;
    return row;
  }

  friend std::ostream& operator<<(std::ostream& out, const MultiHeadAttentionSpec& spec) {
    out << "multi_head_attention<" << spec.type() << ">: query " << spec.query();
    if (spec.input_count_ > 1) out << ", key " << spec.key();
    if (spec.input_count_ > 2) out << ", value " << spec.value();
    out << ", " << spec.heads_ << " heads of " << spec.head_size_;
    if (spec.key_heads_ != spec.heads_) out << ", " << spec.key_heads_ << " key heads";
    if (spec.value_head_size_ != spec.head_size_)
      out << ", value heads of " << spec.value_head_size_;
    if (!spec.packs_weights_) out << ", separate weights";
    if (spec.projection_bias_) out << ", projection biases";
    if (spec.residual_) out << ", residual";
    if (spec.output_dropout_ > 0) out << ", output dropout " << spec.output_dropout_;
    spec.print_rest(out);
    return out;
  }

 private:
  static Layout key_of(const detail::MultiHeadAttentionArguments& arguments) {
    return arguments.key.value_or(detail::given(arguments.query, "query"));
  }

  [[nodiscard]] std::int64_t even_share() const {
    const std::int64_t width = query().shape()[2];
    detail::require(width % heads_ == 0, [&] {
      return detail::message("query ", query().shape(), " has a width of ", width,
                             ", which does not split into ", heads_,
                             " heads. Call .head_size(n), or use heads that divide it.");
    });
    return width / heads_;
  }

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
