#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <vector>

#include "safednn/ops/multi_head_attention/spec.hpp"

namespace safednn {

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, Projection projection) {
  constexpr std::array names{"query", "key", "value", "output"};
  return out << names.at(static_cast<std::size_t>(projection));
}

SAFEDNN_INLINE MultiHeadAttentionSpec::MultiHeadAttentionSpec(
    DataType type, const detail::MultiHeadAttentionArguments& arguments)
    : SequenceSpec(type, arguments, key_of(arguments), arguments.value.value_or(key_of(arguments)),
                   3, "(B,S,E)"),
      heads_(detail::positive("heads", detail::given(arguments.heads, "heads"))),
      key_heads_(detail::positive("key_heads", arguments.key_heads.value_or(heads_))),
      head_size_(
          detail::positive("head_size", arguments.head_size ? *arguments.head_size : even_share())),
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

SAFEDNN_INLINE const Layout& MultiHeadAttentionSpec::input(Projection projection) const noexcept {
  if (projection == Projection::query) return query();
  return projection == Projection::key ? key() : value();
}

SAFEDNN_INLINE Shape MultiHeadAttentionSpec::heads_of(Projection projection) const {
  const bool per_query = projection == Projection::query || projection == Projection::output;
  const Shape& all = scores().shape();
  return {all[0], per_query ? heads_ : key_heads_, all[per_query ? 2 : 3],
          projection < Projection::value ? head_size_ : value_head_size_};
}

SAFEDNN_INLINE Shape MultiHeadAttentionSpec::weight(Projection projection) const {
  switch (projection) {
    case Projection::query: return {heads_ * head_size_, query().shape()[2]};
    case Projection::key: return {key_heads_ * head_size_, key().shape()[2]};
    case Projection::value: return {key_heads_ * value_head_size_, value().shape()[2]};
    case Projection::output: break;
  }
  return {output_size_, heads_ * value_head_size_};
}

SAFEDNN_INLINE std::vector<Shape> MultiHeadAttentionSpec::stored_weights() const {
  if (packs_weights_)
    return {{packed_row(Projection::output), query().shape()[2]}, weight(Projection::output)};
  return {weight(Projection::query), weight(Projection::key), weight(Projection::value),
          weight(Projection::output)};
}

SAFEDNN_INLINE std::int64_t MultiHeadAttentionSpec::packed_row(Projection projection) const {
  std::int64_t row = 0;
  for (const Projection earlier : projections) row += earlier < projection ? weight(earlier)[0] : 0;
  return row;
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const MultiHeadAttentionSpec& spec) {
  out << "multi_head_attention<" << spec.type() << ">: query " << spec.query();
  if (spec.input_count_ > 1) out << ", key " << spec.key();
  if (spec.input_count_ > 2) out << ", value " << spec.value();
  out << ", " << spec.heads_ << " heads of " << spec.head_size_;
  if (spec.key_heads_ != spec.heads_) out << ", " << spec.key_heads_ << " key heads";
  if (spec.value_head_size_ != spec.head_size_) out << ", value heads of " << spec.value_head_size_;
  if (!spec.packs_weights_) out << ", separate weights";
  if (spec.projection_bias_) out << ", projection biases";
  if (spec.residual_) out << ", residual";
  if (spec.output_dropout_ > 0) out << ", output dropout " << spec.output_dropout_;
  spec.print_rest(out);
  return out;
}

SAFEDNN_INLINE std::int64_t MultiHeadAttentionSpec::even_share() const {
  const std::int64_t width = query().shape()[2];
  detail::require(width % heads_ == 0, [&] {
    return detail::message("query ", query().shape(), " has a width of ", width,
                           ", which does not split into ", heads_,
                           " heads. Call .head_size(n), or use heads that divide it.");
  });
  return width / heads_;
}

}  // namespace safednn
