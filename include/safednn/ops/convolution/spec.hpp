#pragma once

#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/core/data_type.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/specs/fusion.hpp"
#include "safednn/specs/tag.hpp"
#include "safednn/specs/window_spec.hpp"

namespace safednn {
namespace detail {

/// How `y = x * w` relates its three tensors, whichever of them is computed.
struct ConvolutionGeometry {
  Window window;
  std::int64_t groups;
  bool flips_filter;
};

inline const char* convolution_name(bool transposed) noexcept {
  return transposed ? "transposed_convolution" : "convolution";
}

/// What a convolution's builder has been told.
struct ConvolutionArguments : WindowArguments, FusionArguments {
  bool transposed = false;
  std::optional<Layout> filter;
  std::optional<Layout> filter_gradient;
  std::int64_t groups = 1;
  bool flip_filter = false;
  PerAxis output_padding = 0;

  [[nodiscard]] const char* name() const noexcept { return convolution_name(transposed); }
};

template <>
inline constexpr std::string_view tag_of<ConvolutionArguments> = "convolution";

}  // namespace detail

/// A validated `y = activation(x * w + bias + residual)`, for an input (N, C, spatial...) in one to
/// three spatial dimensions. The filter is (K, C / groups, spatial...), or (C, K / groups,
/// spatial...) if transposed. Made by a convolution builder's `spec()`.
class ConvolutionSpec : public detail::WindowSpec, public detail::Fusion {
 public:
  ConvolutionSpec(DataType type, const detail::ConvolutionArguments& arguments);

  [[nodiscard]] const Layout& filter() const noexcept { return filter_; }
  [[nodiscard]] const Layout& filter_gradient() const noexcept { return filter_gradient_; }

  [[nodiscard]] std::int64_t groups() const noexcept { return groups_; }
  [[nodiscard]] bool flips_filter() const noexcept { return flips_filter_; }

  /// If so, this is the data gradient of the convolution from `output()` to `input()`, and
  /// `window()` is that convolution's.
  [[nodiscard]] bool is_transposed() const noexcept { return transposed_; }

  friend std::ostream& operator<<(std::ostream& out, const ConvolutionSpec& spec);

 private:
  void check_ranks() const;

  void check_channels() const;

  void check_transposed_channels() const;

  Layout filter_;
  Layout filter_gradient_;
  std::int64_t groups_;
  bool transposed_;
  bool flips_filter_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/convolution/spec-inl.hpp"
#endif
