#pragma once

// The setters of what `specs/indexing.hpp` holds.

#include <cstdint>

#include "safednn/ops/common/result_builder.hpp"
#include "safednn/specs/indexing.hpp"

namespace safednn::detail {

template <class Derived, class Built>
class IndexedBuilder : public UnaryBuilder<Derived, Built> {
 public:
  using UnaryBuilder<Derived, Built>::UnaryBuilder;

  /// `int32_t` by default, or `int64_t`. A negative index counts from the end.
  template <class Index = std::int32_t>
  [[nodiscard]] Derived indices(const Layout& layout, DataType type = data_type_of<Index>) const {
    return this->with(&IndexedArguments::indices, layout).with(&IndexedArguments::index_type, type);
  }

  /// The input's axis that the indices count along. A negative one counts from the end.
  [[nodiscard]] Derived axis(Integer which) const {
    return this->with(&IndexedArguments::axis, +which);
  }
};

}  // namespace safednn::detail
