#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <ostream>

#include "safednn/specs/scores.hpp"

namespace safednn {

SAFEDNN_INLINE Scores::Scores(const detail::ScoreArguments& arguments, DataType type,
                              const Shape& shape, std::int64_t head_size)
    : shape_(shape),
      sequences_(arguments.packed_queries.value_or(shape[0])),
      scale_(arguments.scale.value_or(1 / std::sqrt(static_cast<double>(head_size)))),
      soft_cap_(arguments.soft_cap),
      alibi_(arguments.alibi),
      sinks_(arguments.sinks),
      bias_gradient_(arguments.bias_gradient),
      diagonal_(arguments.diagonal.value_or(Diagonal::top_left)),
      keys_before_(arguments.keys_before),
      keys_after_(arguments.causal ? 0 : arguments.keys_after),
      bias_(arguments.bias),
      mask_(arguments.mask),
      mask_type_(arguments.mask_type),
      query_lengths_(arguments.query_lengths),
      key_lengths_(arguments.key_lengths),
      query_offsets_(arguments.packed_queries.has_value()),
      key_offsets_(arguments.packed_keys.has_value()),
      pages_(arguments.pages),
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
  detail::require(
      !soft_cap_ || (detail::is_finite(*soft_cap_) && *soft_cap_ >= 1e-6 && *soft_cap_ <= 1e30),
      [&] {
        return message("soft_cap(", *soft_cap_,
                       ") is out of range. Give a positive bound for the scores, such as 50, or "
                       "leave it out for none.");
      });
  detail::require(!bias_gradient_ || (bias_ && arguments.training), [&] {
    return message("bias_gradient() needs ", bias_ ? "the backward pass. Call .training() too."
                                                   : "a bias. Call .bias(layout) too.");
  });
  detail::require(!is_packed() || (!bias_ && !mask_), [] {
    return "packed sequences take no bias and no mask. The offsets already keep them apart; for "
           "any other pattern, pad the batch and give lengths.";
  });
  check_diagonal(arguments);
  check_broadcast("bias", bias_);
  check_broadcast("mask", mask_);
  // A bound that hides nothing would only cost time.
  if (keys_before_ >= std::max(shape[2], shape[3])) keys_before_.reset();
  if (keys_after_ >= std::max(shape[2], shape[3])) keys_after_.reset();
  if (diagonal_ == Diagonal::bottom_right && shape[2] == 1) keys_after_.reset();
}

SAFEDNN_INLINE void Scores::check_diagonal(const detail::ScoreArguments& arguments) const {
  if (arguments.diagonal || (!keys_after_ && !alibi_)) return;
  detail::require(shape_[2] > 1 || shape_[3] == 1 || !(key_lengths_ || key_offsets_), [] {
    return "one query against a cache would count as the first position, and see only the first "
           "keys. For decoding, call .diagonal(sd::Diagonal::bottom_right).";
  });
  detail::require(!pages_ && query_offsets_ == key_offsets_, [] {
    return "new queries against a cache would count as its first positions. Call "
           ".diagonal(sd::Diagonal::bottom_right) if they are the last, or else top_left.";
  });
  detail::require(!alibi_ || shape_[2] == shape_[3], [&] {
    return detail::message("alibi() needs to know where the ", shape_[2], " queries are among the ",
                           shape_[3],
                           " keys. Call .diagonal(sd::Diagonal::bottom_right) if they are the "
                           "last, or else top_left.");
  });
}

SAFEDNN_INLINE Scores::Range Scores::visible(std::int64_t row, std::int64_t queries,
                                             std::int64_t keys) const noexcept {
  if (row >= queries) return {0, 0};
  const std::int64_t own = own_key(row, queries, keys);
  return {keys_before_ ? std::max<std::int64_t>(own - *keys_before_, 0) : 0,
          keys_after_ ? std::min(own + *keys_after_ + 1, keys) : keys};
}

SAFEDNN_INLINE bool Scores::masks_whole_keys() const {
  if (!mask_) return false;
  const Layout spread = mask_->broadcast_to(shape_);
  const auto repeats = [&](std::size_t axis) {
    return shape_[axis] == 1 || spread.strides()[axis] == 0;
  };
  return repeats(1) && repeats(2);
}

SAFEDNN_INLINE bool Scores::has_blind_queries() const {
  const auto is_blind = [&](std::int64_t row) {
    const Range range = visible(row, shape_[2], shape_[3]);
    return range.end <= range.first;
  };
  return has_lengths() || has_fine_mask() || is_blind(0) || is_blind(shape_[2] - 1);
}

SAFEDNN_INLINE bool Scores::has_unseen_keys() const noexcept {
  return has_lengths() || mask_ || visible(0, shape_[2], shape_[3]).first > 0 ||
         visible(shape_[2] - 1, shape_[2], shape_[3]).end < shape_[3];
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const Scores& scores) {
  out << ", scale " << scores.scale_;
  if (scores.keys_before_) out << ", " << *scores.keys_before_ << " keys before";
  if (scores.keys_after_ == 0) out << ", causal";
  if (scores.keys_after_ > 0) out << ", " << *scores.keys_after_ << " keys after";
  if (scores.diagonal_ == Diagonal::bottom_right) out << ", from the bottom right";
  if (scores.bias_) out << ", bias " << *scores.bias_;
  if (scores.mask_) out << ", " << scores.mask_type_ << " mask " << *scores.mask_;
  if (scores.query_lengths_) out << ", query lengths";
  if (scores.key_lengths_) out << ", key lengths";
  if (scores.query_offsets_) out << ", query offsets for " << scores.sequences_;
  if (scores.key_offsets_) out << ", key offsets";
  if (scores.pages_) out << ", pages " << *scores.pages_;
  if (scores.soft_cap_) out << ", soft cap " << *scores.soft_cap_;
  if (scores.alibi_) out << ", ALiBi";
  if (scores.sinks_) out << ", sinks";
  if (scores.bias_gradient_) out << ", bias gradient";
  if (scores.dropout_ > 0) out << ", dropout " << scores.dropout_;
  return out;
}

SAFEDNN_INLINE void Scores::check_broadcast(const char* name,
                                            const std::optional<Layout>& layout) const {
  if (!layout) return;
  detail::require(layout->broadcasts_to(shape_), [&] {
    return detail::message(name, ' ', layout->shape(), " does not broadcast to the scores ", shape_,
                           " (B,H,queries,keys). Counted from the last, each extent must match or ",
                           "be 1: one value per key is [", shape_[0], ",1,1,", shape_[3],
                           "], and one per query and key [", shape_[0], ",1,", shape_[2], ',',
                           shape_[3], "].");
  });
}

}  // namespace safednn
