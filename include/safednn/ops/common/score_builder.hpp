#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "safednn/descriptors/seq_data_descriptor.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/specs/scores.hpp"

namespace safednn::detail {

/// The setters that attention and the whole layer share.
template <class Derived, class Built>
class ScoreBuilder : public RandomBuilder<Derived, Built> {
  using Arguments = typename Built::Arguments;

 public:
  using RandomBuilder<Derived, Built>::RandomBuilder;

  [[nodiscard]] Derived query(const Layout& layout) const {
    return this->with(&Arguments::query, layout).with(&Arguments::query_is_padded, false);
  }
  [[nodiscard]] Derived key(const Layout& layout) const {
    return this->with(&Arguments::key, layout).with(&Arguments::key_is_padded, false);
  }
  [[nodiscard]] Derived value(const Layout& layout) const {
    return this->with(&Arguments::value, layout).with(&Arguments::value_is_padded, false);
  }

  /// A built layer takes its lengths at each call, so a descriptor with shorter sequences needs
  /// `query_lengths()` or `key_lengths()` too.
  template <class T>
  [[nodiscard]] Derived query(const SeqDataDescriptor<T>& descriptor) const {
    return query(this->layout_of(descriptor))
        .with(&Arguments::query_is_padded, descriptor.is_padded());
  }
  template <class T>
  [[nodiscard]] Derived key(const SeqDataDescriptor<T>& descriptor) const {
    return key(this->layout_of(descriptor)).with(&Arguments::key_is_padded, descriptor.is_padded());
  }
  template <class T>
  [[nodiscard]] Derived value(const SeqDataDescriptor<T>& descriptor) const {
    return value(this->layout_of(descriptor))
        .with(&Arguments::value_is_padded, descriptor.is_padded());
  }

  /// Needed only to choose the output's strides.
  [[nodiscard]] Derived output(const Layout& layout) const {
    return this->with(&Arguments::output, layout);
  }

  /// Needed only if it is not laid out as the output is. It may be a broadcast.
  [[nodiscard]] Derived output_gradient(const Layout& layout) const {
    return this->with(&Arguments::output_gradient, layout);
  }

  /// Plans the backward pass too.
  [[nodiscard]] Derived training(bool on = true) const {
    return this->with(&Arguments::training, on);
  }

  /// Backward may then add to gradients that are marked with `sd::accumulate`. That takes workspace
  /// for them.
  [[nodiscard]] Derived accumulated_gradients(bool on = true) const {
    return this->with(&Arguments::accumulated_gradients, on);
  }

  /// What the products are multiplied by: `1 / sqrt(head size)` by default.
  [[nodiscard]] Derived scale(double factor) const { return this->with(&Arguments::scale, factor); }

  /// A query sees no key after its own position.
  [[nodiscard]] Derived causal(bool on = true) const { return this->with(&Arguments::causal, on); }
  [[nodiscard]] Derived causal(Diagonal own) const { return causal().diagonal(own); }

  /// Where a query's own position is, for `causal()` and `sliding_window()`: top left by default.
  [[nodiscard]] Derived diagonal(Diagonal own) const {
    return this->with(&Arguments::diagonal, own);
  }

  /// A query sees `size` keys, the last of them at its own position.
  [[nodiscard]] Derived sliding_window(Integer size) const {
    return sliding_window(std::max<std::int64_t>(size, 0) - 1, 0);
  }

  /// It sees that many keys before and after its own.
  [[nodiscard]] Derived sliding_window(Integer before, Integer after) const {
    return this->with(&Arguments::keys_before, +before).with(&Arguments::keys_after, +after);
  }

  /// Each call adds an `sd::bias(b)` to the scores (B, H, queries, keys), broadcast by NumPy's
  /// rule.
  [[nodiscard]] Derived bias(const Layout& layout) const {
    return this->with(&Arguments::bias, layout);
  }

  /// Each call has an `sd::mask(m)`, broadcast likewise. In a mask of `uint8_t`, 0 hides a key; one
  /// of a floating-point `Element` is added to the scores.
  template <class Element = std::uint8_t>
  [[nodiscard]] Derived mask(const Layout& layout) const {
    return mask(layout, data_type_of<Element>);
  }
  [[nodiscard]] Derived mask(const Layout& layout, DataType element) const {
    return this->with(&Arguments::mask, layout).with(&Arguments::mask_type, element);
  }

  /// Each call has an `sd::query_lengths(l)` or `sd::key_lengths(l)`: one `int32_t` per sequence,
  /// on the device, so that lengths change with no new plan.
  [[nodiscard]] Derived query_lengths(bool on = true) const {
    return this->with(&Arguments::query_lengths, on);
  }
  [[nodiscard]] Derived key_lengths(bool on = true) const {
    return this->with(&Arguments::key_lengths, on);
  }

  /// The probability of dropping an attention weight. Needs `seed()` or `generator()`.
  [[nodiscard]] Derived dropout(double probability) const {
    return this->with(&Arguments::dropout, probability);
  }
};

}  // namespace safednn::detail
