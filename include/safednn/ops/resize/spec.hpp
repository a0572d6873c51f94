#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <vector>

#include "safednn/specs/resampling.hpp"

namespace safednn {

enum class Interpolation : std::uint8_t { nearest, linear, cubic };

/// Where the output `o` of `m` lies among `n` inputs, whose centres are 0, 1... The names are
/// ONNX's.
enum class Coordinates : std::uint8_t {
  half_pixel,            ///< `(o + 0.5) / scale - 0.5`
  half_pixel_symmetric,  ///< `(o - (m - 1) / 2) / scale + (n - 1) / 2`
  pytorch_half_pixel,    ///< As `half_pixel`, but 0 if `m` is 1.
  align_corners,         ///< `o * (n - 1) / (m - 1)`, or 0 if `m` is 1.
  asymmetric             ///< `o / scale`
};

/// From a coordinate to the nearest pixel.
enum class Rounding : std::uint8_t { floor, ceil, round_prefer_floor, round_prefer_ceil };

namespace detail {

struct ResizeArguments : UnaryArguments {
  std::optional<Integers> size;
  std::optional<std::vector<double>> scale;
  Interpolation interpolation = Interpolation::nearest;
  std::optional<Coordinates> coordinates;
  Rounding rounding = Rounding::floor;
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  bool antialias = false;

  [[nodiscard]] static const char* name() noexcept { return "resize"; }
};

/// Coordinates along one axis, in whole numbers, so that the host and the GPU agree on every tie.
/// The input `i` is at `i * unit`, and the output `o` at `origin + o * step`. For the nearest pixel
/// the origin includes the rounding, and an output takes the last input that is not beyond it.
struct ResizedAxis {
  std::size_t axis;
  std::int64_t inputs, outputs;
  std::int64_t unit, origin, step;
  std::int64_t width;  ///< What the filter takes as a distance of 1.
  std::int64_t bound;  ///< Of any coordinate or distance.
};

}  // namespace detail

/// A validated resizing, which interpolates along each axis in turn. Unless given, the output has
/// its axes in the input's order. Made by `resize<T>()...spec()`.
class ResizeSpec : public detail::ResamplingSpec {
 public:
  ResizeSpec(DataType type, const detail::ResizeArguments& arguments);

  [[nodiscard]] Interpolation interpolation() const noexcept { return interpolation_; }
  [[nodiscard]] Coordinates coordinates() const noexcept { return coordinates_; }
  [[nodiscard]] Rounding rounding() const noexcept { return rounding_; }
  [[nodiscard]] double cubic_coefficient() const noexcept { return cubic_coefficient_; }
  [[nodiscard]] bool excludes_outside() const noexcept { return exclude_outside_; }
  [[nodiscard]] bool antialiases() const noexcept { return antialias_; }

  /// The distance from which the filter is zero: 1 if it is linear, 2 if cubic, and otherwise 0.
  [[nodiscard]] std::int64_t radius() const noexcept {
    return static_cast<std::int64_t>(interpolation_);
  }

  /// Those that change. None if the output is empty.
  [[nodiscard]] const std::vector<detail::ResizedAxis>& axes() const noexcept { return axes_; }

  friend std::ostream& operator<<(std::ostream& out, const ResizeSpec& spec);

 private:
  void add_axis(std::size_t axis, std::optional<double> scale);

  std::vector<double> scale_;
  Interpolation interpolation_;
  Coordinates coordinates_;
  Rounding rounding_;
  double cubic_coefficient_;
  bool exclude_outside_, antialias_;
  std::vector<detail::ResizedAxis> axes_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/resize/spec-inl.hpp"
#endif
