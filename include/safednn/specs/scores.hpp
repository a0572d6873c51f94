#pragma once

// What happens to attention's scores between the two products: scale, masks, softmax, dropout.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <ostream>

#include "safednn/core/floating_point.hpp"
#include "safednn/ops/dropout/spec.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {

/// Which key a query counts as its own position, when there are more of one than of the other.
enum class Diagonal : std::uint8_t {
  top_left,     ///< The first query is at the first key, as in PyTorch's `is_causal`.
  bottom_right  ///< The last query is at the last key, as in decoding against a cache.
};

namespace detail {

/// From this size on, a float has too few digits left for a score beside it, or for the logarithm
/// of a row's total.
inline constexpr std::int64_t swamping_score = 1 << 14;

/// What the builders of attention and of the whole layer have both been told.
struct ScoreArguments : RandomArguments, ResultArguments {
  std::optional<double> scale;
  bool causal = false;
  std::optional<Diagonal> diagonal;
  std::optional<std::int64_t> keys_before;
  std::optional<std::int64_t> keys_after;
  std::optional<Layout> bias;
  std::optional<Layout> mask;
  DataType mask_type = DataType::uint8;
  bool query_lengths = false;
  bool key_lengths = false;
  double dropout = 0;

  std::optional<Layout> query;
  std::optional<Layout> key;
  std::optional<Layout> value;

  /// Which of those came from a seq-data descriptor with a sequence that is not full.
  bool query_is_padded = false;
  bool key_is_padded = false;
  bool value_is_padded = false;
};

}  // namespace detail

/// The validated treatment of scores of the shape (B, H, queries, keys).
class Scores {
 public:
  /// The keys from `first` up to `end`; none if `end <= first`.
  struct Range {
    std::int64_t first, end;
  };

  Scores(const detail::ScoreArguments& arguments, DataType type, const Shape& shape,
         std::int64_t head_size)
      : shape_(shape),
        scale_(arguments.scale.value_or(1 / std::sqrt(static_cast<double>(head_size)))),
        diagonal_(arguments.diagonal.value_or(Diagonal::top_left)),
        keys_before_(arguments.keys_before),
        keys_after_(arguments.causal ? 0 : arguments.keys_after),
        bias_(arguments.bias),
        mask_(arguments.mask),
        mask_type_(arguments.mask_type),
        query_lengths_(arguments.query_lengths),
        key_lengths_(arguments.key_lengths),
        dropout_(detail::valid_probability("dropout", arguments.dropout, arguments)),
        seed_(arguments.seed) {
    using detail::message;
    const double largest_scale = type == DataType::float64 ? std::numeric_limits<double>::max()
                                                           : std::numeric_limits<float>::max();
    detail::require(detail::is_finite(scale_) && std::abs(scale_) <= largest_scale, [&] {
      return message("scale(", scale_, ") is not finite. Leave it out for 1 / sqrt(head size).");
    });
    detail::require(keys_before_.value_or(0) >= 0 && arguments.keys_after.value_or(0) >= 0, [] {
      return "the sliding window leaves out the query's own position. Give a size of at least 1, "
             "or 0 or more keys before and after.";
    });
    detail::require(
        mask_type_ == DataType::uint8 || mask_type_ == type || mask_type_ == accumulator_of(type),
        [&] {
          return message("the mask holds ", mask_type_, ". Use uint8_t for a boolean mask, or ",
                         accumulator_of(type), " for an additive one.");
        });
    const bool decodes = shape[2] == 1 && shape[3] > 1 && key_lengths_;
    detail::require(!decodes || !keys_after_ || arguments.diagonal, [] {
      return "one query against a cache would count as the first position, and see only the first "
             "keys. For decoding, call .diagonal(sd::Diagonal::bottom_right).";
    });
    check_broadcast("bias", bias_);
    check_broadcast("mask", mask_);
    // A bound that hides nothing would only cost time.
    if (keys_before_ >= std::max(shape[2], shape[3])) keys_before_.reset();
    if (keys_after_ >= std::max(shape[2], shape[3])) keys_after_.reset();
    if (diagonal_ == Diagonal::bottom_right && shape[2] == 1) keys_after_.reset();
  }

  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] double scale() const noexcept { return scale_; }
  [[nodiscard]] Diagonal diagonal() const noexcept { return diagonal_; }

  /// Whether the diagonal can differ from the top-left one.
  [[nodiscard]] bool shifts_diagonal() const {
    return diagonal_ == Diagonal::bottom_right && (has_lengths() || shape_[2] != shape_[3]);
  }

  /// How far from its own position a query sees. A causal mask is 0 keys after.
  [[nodiscard]] const std::optional<std::int64_t>& keys_before() const noexcept {
    return keys_before_;
  }
  [[nodiscard]] const std::optional<std::int64_t>& keys_after() const noexcept {
    return keys_after_;
  }

  /// As given, before broadcasting.
  [[nodiscard]] const std::optional<Layout>& bias() const noexcept { return bias_; }
  [[nodiscard]] const std::optional<Layout>& mask() const noexcept { return mask_; }

  /// `uint8` for a boolean mask, in which 0 hides a key. Any other mask is added to the scores.
  [[nodiscard]] DataType mask_type() const noexcept { return mask_type_; }

  [[nodiscard]] bool has_query_lengths() const noexcept { return query_lengths_; }
  [[nodiscard]] bool has_key_lengths() const noexcept { return key_lengths_; }
  [[nodiscard]] bool has_lengths() const noexcept { return query_lengths_ || key_lengths_; }
  [[nodiscard]] double dropout() const noexcept { return dropout_; }
  [[nodiscard]] const std::optional<std::uint64_t>& seed() const noexcept { return seed_; }

  /// How far one call's dropout moves a generator.
  [[nodiscard]] std::int64_t draws() const noexcept {
    return dropout_ > 0 ? detail::draws_for(shape_.element_count()) : 0;
  }

  /// What the query at `row` sees, in a sequence with that many `queries` and `keys`.
  [[nodiscard]] Range visible(std::int64_t row, std::int64_t queries,
                              std::int64_t keys) const noexcept {
    if (row >= queries) return {0, 0};
    const std::int64_t own = row + (diagonal_ == Diagonal::bottom_right ? keys - queries : 0);
    return {keys_before_ ? std::max<std::int64_t>(own - *keys_before_, 0) : 0,
            keys_after_ ? std::min(own + *keys_after_ + 1, keys) : keys};
  }

  /// Whether a bias or a mask is added to the scores.
  [[nodiscard]] bool has_offsets() const noexcept {
    return bias_ || (mask_ && mask_type_ != DataType::uint8);
  }

  /// Whether the mask is the same for every head and query, as one for padded keys is.
  [[nodiscard]] bool masks_whole_keys() const {
    if (!mask_) return false;
    const Layout spread = mask_->broadcast_to(shape_);
    const auto repeats = [&](std::size_t axis) {
      return shape_[axis] == 1 || spread.strides()[axis] == 0;
    };
    return repeats(1) && repeats(2);
  }

  /// Whether it differs between them.
  [[nodiscard]] bool has_fine_mask() const { return mask_ && !masks_whole_keys(); }

  /// Whether the lengths, the window or such a mask may leave a query with no key.
  [[nodiscard]] bool has_blind_queries() const {
    const auto is_blind = [&](std::int64_t row) {
      const Range range = visible(row, shape_[2], shape_[3]);
      return range.end <= range.first;
    };
    return has_lengths() || has_fine_mask() || is_blind(0) || is_blind(shape_[2] - 1);
  }

  /// Whether those, or any mask, may leave a key with no query.
  [[nodiscard]] bool has_unseen_keys() const noexcept {
    return has_lengths() || mask_ || visible(0, shape_[2], shape_[3]).first > 0 ||
           visible(shape_[2] - 1, shape_[2], shape_[3]).end < shape_[3];
  }

  /// Each setting after a comma.
  friend std::ostream& operator<<(std::ostream& out, const Scores& scores) {
    out << ", scale " << scores.scale_;
    if (scores.keys_before_) out << ", " << *scores.keys_before_ << " keys before";
    if (scores.keys_after_ == 0) out << ", causal";
    if (scores.keys_after_ > 0) out << ", " << *scores.keys_after_ << " keys after";
    if (scores.diagonal_ == Diagonal::bottom_right) out << ", from the bottom right";
    if (scores.bias_) out << ", bias " << *scores.bias_;
    if (scores.mask_) out << ", " << scores.mask_type_ << " mask " << *scores.mask_;
    if (scores.query_lengths_) out << ", query lengths";
    if (scores.key_lengths_) out << ", key lengths";
    if (scores.dropout_ > 0) out << ", dropout " << scores.dropout_;
    return out;
  }

 private:
  void check_broadcast(const char* name, const std::optional<Layout>& layout) const {
    if (!layout) return;
    detail::require(layout->broadcasts_to(shape_), [&] {
      return detail::message(
          name, ' ', layout->shape(), " does not broadcast to the scores ", shape_,
          " (B,H,queries,keys). Counted from the last, each extent must match or ",
          "be 1: one value per key is [", shape_[0], ",1,1,", shape_[3], "].");
    });
  }

  Shape shape_;
  double scale_;
  Diagonal diagonal_;
  std::optional<std::int64_t> keys_before_;
  std::optional<std::int64_t> keys_after_;
  std::optional<Layout> bias_;
  std::optional<Layout> mask_;
  DataType mask_type_;
  bool query_lengths_;
  bool key_lengths_;
  double dropout_;
  std::optional<std::uint64_t> seed_;
};

}  // namespace safednn
