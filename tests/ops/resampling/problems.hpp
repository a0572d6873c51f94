#pragma once

// Random problems of `resize`, `pad`, `slice`, `depth_to_space` and `space_to_depth`.

#include <safednn/ops/depth_to_space.hpp>
#include <safednn/ops/depth_to_space/reference.hpp>
#include <safednn/ops/pad.hpp>
#include <safednn/ops/resize.hpp>
#include <safednn/ops/resize/reference.hpp>
#include <safednn/ops/slice.hpp>
#include <safednn/reference/selection.hpp>

#include "support/operands.hpp"

namespace test {

class ResamplingProblem {
 public:
  explicit ResamplingProblem(Random& random)
      : random_(random),
        family_(random.family()),
        type_(family_.float_type()),
        format_(family_.between(0, 3)) {}

  /// Calls `visit(builder)`.
  template <class Visit>
  void draw(const Visit& visit) {
    switch (random_.problem() % Random::families % 6) {
      case 1: return visit(pad());
      case 2: return visit(slice());
      case 3: return visit(depth_to_space());
      default: return visit(resize());
    }
  }

 private:
  /// Its last `changed` extents vary within a family.
  sd::Shape shape(std::int64_t changed) {
    sd::Integers extents;
    const std::int64_t kept = family_.pick({0, 1, 2, 2, 2});
    if (kept > 0) extents.push_back(family_.one_in(16) ? 0 : random_.between(1, 3));
    if (kept > 1) extents.push_back(family_.pick({1, 3, 4, 8, 11, 24}));
    for (std::int64_t axis = 0; axis < changed; ++axis)
      extents.push_back(random_.between(1, changed < 3 ? 13 : 5));
    if (family_.one_in(6)) extents.push_back(family_.pick({5, 16}));
    first_ = static_cast<std::size_t>(kept);
    return sd::Shape(extents);
  }

  template <class Builder>
  Builder on(const Builder& builder, const sd::Shape& x) {
    const auto any = [&](const sd::Shape& of, bool may_broadcast) {
      return family_.branch().any_strides(of, may_broadcast);
    };
    const Builder all = builder.training().alignment(family_.one_in(5) ? sd::size_of(type_) : 16);
    if (format_ > 0) return all.input(format_ > 1 && x.rank() > 2 ? nhwc(x) : sd::Layout(x));
    const sd::Shape y = all.input(x).spec().output().shape();
    const sd::Layout input = any(x, true), output = any(y, false), dy = any(y, true);
    return all.input(input).output(output).output_gradient(dy);
  }

  sd::ResizeBuilder<void> resize() {
    using sd::Coordinates, sd::Interpolation, sd::Rounding;
    const std::int64_t changed = family_.pick({1, 2, 2, 2, 3});
    const sd::Shape x = shape(changed);
    const auto interpolation =
        family_.pick({Interpolation::nearest, Interpolation::linear, Interpolation::cubic});
    const bool by_scale = family_.one_in(3);
    sd::Integers size;
    std::vector<double> scale;
    for (std::size_t axis = first_; axis < x.rank(); ++axis) {
      const bool changes = axis < first_ + static_cast<std::size_t>(changed);
      size.push_back(changes ? random_.between(1, changed < 3 ? 23 : 7) : x[axis]);
      scale.push_back(changes ? random_.pick({0.4, 0.5, double(0.6F), 1.1, 2.0, 3.0}) : 1);
    }
    auto builder = sd::resize(type_).interpolation(interpolation);
    builder = builder.antialias(interpolation != Interpolation::nearest && family_.one_in(3));
    builder = builder.exclude_outside(family_.one_in(3));
    builder = builder.cubic_coefficient(random_.pick({-0.75, -0.5}));
    builder = builder.coordinates(random_.pick(
        {Coordinates::half_pixel, Coordinates::half_pixel_symmetric,
         Coordinates::pytorch_half_pixel, Coordinates::align_corners, Coordinates::asymmetric}));
    builder =
        builder.rounding(random_.pick({Rounding::floor, Rounding::ceil,
                                       Rounding::round_prefer_floor, Rounding::round_prefer_ceil}));
    return on(by_scale ? builder.scale(scale) : builder.size(size), x);
  }

  sd::PadBuilder<void> pad() {
    using sd::PadMode;
    const std::int64_t changed = family_.between(1, 3);
    const sd::Shape x = shape(changed);
    const auto mode =
        family_.pick({PadMode::constant, PadMode::reflect, PadMode::edge, PadMode::wrap});
    sd::Integers before, after;
    for (std::size_t axis = first_; axis < x.rank(); ++axis) {
      const bool changes = axis < first_ + static_cast<std::size_t>(changed);
      for (sd::Integers* side : {&before, &after})
        side->push_back(changes ? random_.between(-(x[axis] - 1) / 2, changed < 3 ? 15 : 4) : 0);
    }
    return on(sd::pad(type_).before(before).after(after).mode(mode).value(0.25), x);
  }

  sd::SliceBuilder<void> slice() {
    const std::int64_t changed = family_.between(1, 3);
    const sd::Shape x = shape(changed);
    auto builder = sd::slice(type_);
    for (std::size_t axis = first_; axis < first_ + static_cast<std::size_t>(changed); ++axis) {
      const std::int64_t step = family_.pick({1, 1, 2, 3, -1, -2});
      const std::int64_t low = random_.between(0, x[axis] / 3), high = random_.between(-2, -1);
      builder = builder.range(axis, step > 0 ? low : high, step > 0 ? high : low, step);
    }
    return on(builder, x);
  }

  sd::DepthToSpaceBuilder<void> depth_to_space() {
    const std::int64_t b = family_.pick({1, 2, 2, 3}), c = family_.pick({1, 3, 8});
    const std::int64_t n = random_.between(0, 3), h = random_.between(1, 5);
    const std::int64_t w = family_.pick({1, 5, 8});
    const auto order = family_.pick({sd::DepthOrder::channel_first, sd::DepthOrder::block_first});
    return family_.one_in(2)
               ? on(sd::depth_to_space(type_).block(b).order(order), {n, c * b * b, h, w})
               : on(sd::space_to_depth(type_).block(b).order(order), {n, c, h * b, w * b});
  }

  Random& random_;
  Random family_;
  sd::DataType type_;
  std::int64_t format_;
  std::size_t first_ = 0;  // The first axis that changes.
};

}  // namespace test
