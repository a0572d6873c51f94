#pragma once

#include <cstddef>
#include <vector>

#include "safednn/ops/scatter_elements/spec.hpp"
#include "safednn/reference/indexing.hpp"

namespace safednn::reference {

/// Throws `InvalidArgument` for an index that is out of range.
template <class T, class Index>
[[nodiscard]] HostTensor<T> forward(const ScatterElementsSpec& spec, const HostTensor<T>& input,
                                    const HostTensor<Index>& indices,
                                    const HostTensor<T>& updates) {
  std::vector<detail::ExactValue> y = detail::unrounded("input", input, spec.input());
  const auto news = detail::unrounded("updates", updates, spec.updates());
  auto update = news.begin();
  for (const std::size_t at : detail::selected_offsets(spec, indices))
    y[at] = spec.adds() ? detail::sum_in(spec.type(), y[at], *update++) : *update++;
  return detail::rounded_once<T>(spec.output(), y);
}

}  // namespace safednn::reference
