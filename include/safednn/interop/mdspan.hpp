#pragma once

// Makes an mdspan over device memory an operand. It includes no mdspan of its own, and takes that
// of std, of cuda::std or of Kokkos alike.

#include "safednn/core/hide_macros.hpp"  // First.

#include <cstddef>
#include <type_traits>

#include "safednn/cuda/view.hpp"

namespace safednn {
namespace detail {

template <class Span>
using if_mdspan = std::void_t<typename Span::extents_type, typename Span::mapping_type,
                              typename Span::accessor_type>;

}  // namespace detail

/// The extents and the strides of `span`, for a builder. Its axes are taken in logical order, so
/// channels last is a `layout_stride`. Needs no GPU.
template <class Span, class = detail::if_mdspan<Span>>
[[nodiscard]] Layout layout_of(const Span& span) {
  static_assert(
      Span::is_always_strided(),
      "safednn: an mdspan needs strides. Use layout_right, layout_left or layout_stride.");
  Integers extents;
  Integers strides;
  if constexpr (Span::rank() > 0) {
    for (std::size_t axis = 0; axis < Span::rank(); ++axis) {
      extents.push_back(Integer(span.extent(axis)));
      strides.push_back(Integer(span.stride(axis)));
    }
  }
  return Layout::strided(Shape(extents), strides);
}

/// The memory behind `span`, which must outlive the view.
template <class Span, class = detail::if_mdspan<Span>>
[[nodiscard]] View<typename Span::element_type> view(const Span& span) {
  using T = typename Span::element_type;
  static_assert(std::is_convertible_v<typename Span::data_handle_type, T*> &&
                    std::is_same_v<typename Span::reference, T&>,
                "safednn: an mdspan's accessor must give plain memory, as default_accessor does.");
  return view(static_cast<T*>(span.data_handle()), layout_of(span));
}

template <class Span>
struct ViewTraits<Span, detail::if_mdspan<Span>> {
  [[nodiscard]] static View<typename Span::element_type> view(const Span& span) {
    return safednn::view(span);
  }
};

}  // namespace safednn

#include "safednn/core/restore_macros.hpp"
