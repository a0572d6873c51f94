#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <ostream>
#include <vector>

#include "safednn/core/narrowing.hpp"
#include "safednn/ops/resize/spec.hpp"

namespace safednn {

namespace detail {

/// Whole numbers, in a type that cannot overflow before they are checked.
struct ScaleFraction {
  ExactValue outputs, inputs;
};

inline ScaleFraction in_lowest_terms(std::int64_t outputs, std::int64_t inputs) {
  const std::int64_t common = std::gcd(outputs, inputs);
  outputs /= common;
  inputs /= common;
  return {static_cast<ExactValue>(outputs), static_cast<ExactValue>(inputs)};
}

/// The first convergent of the continued fraction that rounds to `scale`, so that 1.1 is 11/10; or
/// else the last whose terms are within `limit`.
inline ScaleFraction as_fraction(double scale, ExactValue limit) {
  ScaleFraction last{0, 1}, best{1, 0};
  for (ExactValue rest = scale;;) {
    const ExactValue whole = floor(rest);
    const ScaleFraction next{whole * best.outputs + last.outputs,
                             whole * best.inputs + last.inputs};
    if (best.outputs * best.inputs > 0 && std::max(next.outputs, next.inputs) > limit) return best;
    if (rest == whole || static_cast<double>(next.outputs / next.inputs) == scale) return next;
    last = best;
    best = next;
    rest = 1 / (rest - whole);
  }
}

/// What takes a coordinate's floor to its nearest pixel. `unit` is even.
inline std::int64_t rounding_offset(Rounding rounding, std::int64_t unit) noexcept {
  switch (rounding) {
    case Rounding::ceil: return unit - 1;
    case Rounding::round_prefer_floor: return unit / 2 - 1;
    case Rounding::round_prefer_ceil: return unit / 2;
    default: return 0;
  }
}

inline std::int64_t scaled_extent(std::int64_t extent, double scale) {
  const double product = static_cast<double>(extent) * scale;
  require(product < static_cast<double>(max_elements), [&] {
    return message("scale ", scale, " makes an extent of ", extent,
                   " overflow 64 bits. Give a smaller one.");
  });
  return static_cast<std::int64_t>(product);
}

}  // namespace detail

SAFEDNN_INLINE ResizeSpec::ResizeSpec(DataType type, const detail::ResizeArguments& arguments)
    : ResamplingSpec(type, arguments,
                     /*takes_integers=*/arguments.interpolation == Interpolation::nearest),
      scale_(arguments.scale.value_or(std::vector<double>())),
      interpolation_(arguments.interpolation),
      coordinates_(arguments.coordinates.value_or(radius() == 0 ? Coordinates::asymmetric
                                                                : Coordinates::half_pixel)),
      rounding_(arguments.rounding),
      cubic_coefficient_(detail::within("cubic_coefficient", arguments.cubic_coefficient,
                                        std::numeric_limits<float>::lowest())),
      exclude_outside_(arguments.exclude_outside && radius() > 0),
      antialias_(arguments.antialias) {
  using detail::message;
  const std::optional<Integers>& size = arguments.size;
  detail::require(size || arguments.scale,
                  [] { return "it has no new extents. Call .size({...}) or .scale({...})."; });
  detail::require(!size || !arguments.scale || size->size() == scale_.size(), [&] {
    return message("size() has ", size->size(), " values, but scale() has ", scale_.size(),
                   ". Give both for the same axes, or leave one out.");
  });
  detail::require(!antialias_ || radius() > 0, [] {
    return "the nearest pixel has no filter for antialias() to widen. Call "
           ".interpolation(sd::Interpolation::linear), or leave it out.";
  });
  for (const double scale : scale_) {
    detail::require(detail::is_finite(scale) && scale > 0, [&] {
      return message("scale() holds ", scale, ". Give finite factors over 0.");
    });
  }
  const std::size_t first =
      size ? first_axis_for("size", size->size()) : first_axis_for("scale", scale_.size());
  Integers extents = input().shape().extents();
  for (std::size_t i = 0; first + i < extents.size(); ++i)
    extents[first + i] = size ? (*size)[i] : detail::scaled_extent(extents[first + i], scale_[i]);
  shape_output(arguments, Shape(extents));
  if (output().shape().empty()) return;
  detail::require(!input().shape().empty(), [&] {
    return message("input ", input().shape(), " has no elements to make ", output().shape(),
                   " from. Leave an empty axis empty.");
  });
  for (std::size_t i = 0; first + i < extents.size(); ++i)
    add_axis(first + i, scale_.empty() ? std::nullopt : std::optional(scale_[i]));
}

SAFEDNN_INLINE void ResizeSpec::add_axis(std::size_t axis, std::optional<double> scale) {
  using detail::ExactValue, detail::message;
  const std::int64_t inputs = input().shape()[axis], outputs = output().shape()[axis];
  const auto n = static_cast<ExactValue>(inputs), m = static_cast<ExactValue>(outputs);
  const auto problem = [&] {
    return message("resizing axis ", axis, " from ", inputs, " to ", outputs,
                   scale ? message(" at a scale of ", *scale) : "");
  };
  detail::require(!scale || static_cast<double>(inputs) * *scale >= 0.25, [&] {
    return problem() + " shrinks it to nothing. Give a scale that suits the size.";
  });
  const detail::ScaleFraction ratio = scale ? detail::as_fraction(*scale, 0x1p57 / std::max(n, m))
                                            : detail::in_lowest_terms(outputs, inputs);
  const bool widens = antialias_ && ratio.inputs > ratio.outputs;

  // All are doubled, so that half a pixel is whole.
  ExactValue unit = 2 * ratio.outputs, step = 2 * ratio.inputs, origin = 0;
  if (coordinates_ == Coordinates::align_corners && outputs > 1) {
    const detail::ScaleFraction gaps = detail::in_lowest_terms(outputs - 1, inputs - 1);
    const ExactValue factor = widens ? unit : 2;  // Keeps the width whole.
    unit = factor * gaps.outputs;
    step = factor * gaps.inputs;
  } else if (coordinates_ == Coordinates::half_pixel_symmetric) {
    origin = (n - 1) * ratio.outputs - (m - 1) * ratio.inputs;
  } else if (coordinates_ == Coordinates::half_pixel ||
             (coordinates_ == Coordinates::pytorch_half_pixel && outputs > 1)) {
    origin = ratio.inputs - ratio.outputs;
  }
  const ExactValue width = widens ? unit / ratio.outputs * ratio.inputs : unit;
  if (inputs == outputs && (inputs == 1 || (origin == 0 && step == unit && width == unit))) return;

  const ExactValue bound = abs(origin) + m * step + n * unit + 3 * width;
  detail::require(bound < 0x1p62, [&] {
    return problem() + " needs coordinates of over 64 bits. Use a simpler ratio.";
  });
  detail::require(!exclude_outside_ || (origin > -unit && origin + (m - 1) * step < n * unit), [&] {
    return problem() + " puts outputs a whole pixel outside the input. Give a scale that suits " +
           "the size, or leave out exclude_outside().";
  });
  const auto whole = [](ExactValue value) { return static_cast<std::int64_t>(value); };
  const std::int64_t offset = radius() == 0 ? detail::rounding_offset(rounding_, whole(unit)) : 0;
  axes_.push_back({axis, inputs, outputs, whole(unit), whole(origin) + offset, whole(step),
                   whole(width), whole(bound)});
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const ResizeSpec& spec) {
  constexpr std::array interpolations{"nearest", "linear", "cubic"};
  constexpr std::array coordinates{"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                   "align_corners", "asymmetric"};
  constexpr std::array roundings{"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"};
  out << spec.describe("resize", "");
  for (std::size_t i = 0; i < spec.scale_.size(); ++i)
    out << (i == 0 ? ", scale " : " x ") << spec.scale_[i];
  out << ", " << interpolations.at(static_cast<std::size_t>(spec.interpolation_));
  if (spec.interpolation_ == Interpolation::nearest)
    out << " by " << roundings.at(static_cast<std::size_t>(spec.rounding_));
  if (spec.interpolation_ == Interpolation::cubic) out << ' ' << spec.cubic_coefficient_;
  return out << ", " << coordinates.at(static_cast<std::size_t>(spec.coordinates_))
             << (spec.exclude_outside_ ? ", exclude outside" : "")
             << (spec.antialias_ ? ", antialias" : "");
}

}  // namespace safednn
