#pragma once

// The named operands that several operations take. Each names a tensor, or a `Symbol` of a graph.

#include "safednn/cuda/extras.hpp"
#include "safednn/specs/rules.hpp"

namespace safednn {

/// For an operation that was built with `.bias()`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> bias(const Tensor& tensor) {
  return {"bias", tensor};
}

/// For an operation that was built with `.residual()`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> residual(const Tensor& tensor) {
  return {"residual", tensor};
}

/// For a norm.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> scale(const Tensor& tensor) {
  return {"scale", tensor};
}

/// For a batch norm, which updates them if it is training.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> running_mean(Tensor&& tensor) {
  return {"running_mean", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor> running_variance(Tensor&& tensor) {
  return {"running_variance", tensor};
}

/// For such a call: this batch's share in them, in place of the builder's `momentum()`. Throws
/// `InvalidArgument` unless it is from 0 to 1.
[[nodiscard]] inline Extra<void> momentum(double share) {
  return {"momentum", detail::within("sd::momentum", share, 0, 1)};
}

/// For a `ctc_loss`: one `int32_t` per sequence.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> lengths(const Tensor& tensor) {
  return {"lengths", tensor};
}

/// For an attention that was built with `.mask()`, `.query_lengths()` or `.key_lengths()`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> mask(const Tensor& tensor) {
  return {"mask", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> query_lengths(const Tensor& tensor) {
  return {"query_lengths", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> key_lengths(const Tensor& tensor) {
  return {"key_lengths", tensor};
}

/// For packed sequences: where each starts, and where the last ends, as `int32_t`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> query_offsets(const Tensor& tensor) {
  return {"query_offsets", tensor};
}
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> key_offsets(const Tensor& tensor) {
  return {"key_offsets", tensor};
}

/// For a paged cache: each sequence's pages in order, as `int32_t`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> pages(const Tensor& tensor) {
  return {"pages", tensor};
}

/// For `rotary` and `cache_append`: where the tokens are in their sequences, as `int32_t`.
template <class Tensor>
[[nodiscard]] detail::Named<Tensor, void> positions(const Tensor& tensor) {
  return {"positions", tensor};
}

}  // namespace safednn
