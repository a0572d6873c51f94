#pragma once

// What happens to attention's scores between the two products: scale, masks, softmax, dropout.

#include <cstdint>
#include <optional>
#include <ostream>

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
  bool accumulated_gradients = false;

  // Only attention itself has setters for these.
  std::optional<double> soft_cap;
  bool alibi = false;
  bool sinks = false;
  bool bias_gradient = false;
  std::optional<std::int64_t> packed_queries, packed_keys;  ///< How many sequences.
  std::optional<Layout> pages;

  std::optional<Layout> query;
  std::optional<Layout> key;
  std::optional<Layout> value;

  /// Which of those came from a seq-data descriptor with a sequence that is not full.
  bool query_is_padded = false;
  bool key_is_padded = false;
  bool value_is_padded = false;
};

template <>
inline constexpr std::string_view tag_of<ScoreArguments> = "scores";

}  // namespace detail

/// The validated treatment of scores of the shape (B, H, queries, keys). If the queries are packed,
/// B is 1, and `queries` counts those of all the sequences.
class Scores {
 public:
  /// The keys from `first` up to `end`; none if `end <= first`.
  struct Range {
    std::int64_t first, end;
  };

  Scores(const detail::ScoreArguments& arguments, DataType type, const Shape& shape,
         std::int64_t head_size);

  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::int64_t sequences() const noexcept { return sequences_; }
  [[nodiscard]] double scale() const noexcept { return scale_; }
  [[nodiscard]] const std::optional<double>& soft_cap() const noexcept { return soft_cap_; }
  [[nodiscard]] bool has_alibi() const noexcept { return alibi_; }
  [[nodiscard]] bool has_sinks() const noexcept { return sinks_; }
  [[nodiscard]] bool has_bias_gradient() const noexcept { return bias_gradient_; }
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
  [[nodiscard]] bool has_query_offsets() const noexcept { return query_offsets_; }
  [[nodiscard]] bool has_key_offsets() const noexcept { return key_offsets_; }
  [[nodiscard]] bool is_packed() const noexcept { return query_offsets_ || key_offsets_; }

  /// Whether each call tells how long the sequences are, by lengths or by offsets.
  [[nodiscard]] bool has_lengths() const noexcept {
    return query_lengths_ || key_lengths_ || is_packed();
  }

  /// The layout of the page table, if the keys and the values are in pages.
  [[nodiscard]] const std::optional<Layout>& pages() const noexcept { return pages_; }

  [[nodiscard]] double dropout() const noexcept { return dropout_; }
  [[nodiscard]] const std::optional<std::uint64_t>& seed() const noexcept { return seed_; }

  /// How far one call's dropout moves a generator.
  [[nodiscard]] std::int64_t draws() const noexcept {
    return dropout_ > 0 ? detail::draws_for(shape_.element_count()) : 0;
  }

  /// The key at which the query at `row` is, in a sequence with that many `queries` and `keys`.
  [[nodiscard]] std::int64_t own_key(std::int64_t row, std::int64_t queries,
                                     std::int64_t keys) const noexcept {
    return row + (diagonal_ == Diagonal::bottom_right ? keys - queries : 0);
  }

  /// What that query sees.
  [[nodiscard]] Range visible(std::int64_t row, std::int64_t queries,
                              std::int64_t keys) const noexcept;

  /// Whether a bias, a mask or ALiBi is added to the scores.
  [[nodiscard]] bool has_addend() const noexcept {
    return bias_ || alibi_ || (mask_ && mask_type_ != DataType::uint8);
  }

  /// Whether the mask is the same for every head and query, as one for padded keys is.
  [[nodiscard]] bool masks_whole_keys() const;

  /// Whether it differs between them.
  [[nodiscard]] bool has_fine_mask() const { return mask_ && !masks_whole_keys(); }

  /// Whether the lengths, the window or such a mask may leave a query with no key.
  [[nodiscard]] bool has_blind_queries() const;

  /// Whether those, or any mask, may leave a key with no query.
  [[nodiscard]] bool has_unseen_keys() const noexcept;

  /// Each setting after a comma.
  friend std::ostream& operator<<(std::ostream& out, const Scores& scores);

 private:
  void check_diagonal(const detail::ScoreArguments& arguments) const;
  void check_broadcast(const char* name, const std::optional<Layout>& layout) const;

  Shape shape_;
  std::int64_t sequences_;
  double scale_;
  std::optional<double> soft_cap_;
  bool alibi_, sinks_, bias_gradient_;
  Diagonal diagonal_;
  std::optional<std::int64_t> keys_before_;
  std::optional<std::int64_t> keys_after_;
  std::optional<Layout> bias_;
  std::optional<Layout> mask_;
  DataType mask_type_;
  bool query_lengths_;
  bool key_lengths_;
  bool query_offsets_, key_offsets_;
  std::optional<Layout> pages_;
  double dropout_;
  std::optional<std::uint64_t> seed_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/specs/scores-inl.hpp"
#endif
