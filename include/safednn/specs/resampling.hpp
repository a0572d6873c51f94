#pragma once

// The bases of the specs that give their input other extents.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "safednn/specs/result_spec.hpp"

namespace safednn {

/// What padding holds. Each comment shows `a b c` with two more elements on each side.
enum class PadMode : std::uint8_t {
  constant,  ///< `v v a b c v v`
  reflect,   ///< `c b a b c b a`
  edge,      ///< `a a a b c c c`
  wrap       ///< `b c a b c a b`
};

namespace detail {

class ResamplingSpec : public UnarySpec {
 protected:
  using UnarySpec::UnarySpec;

  /// The first of the input's last `count` axes, for which `setter` has values.
  [[nodiscard]] std::size_t first_axis_for(const char* setter, std::size_t count) const {
    require(count <= input().rank(), [&] {
      return message(setter, "() has ", count, " values, but input ", input().shape(), " has rank ",
                     input().rank(), ". Give one for each of the last axes.");
    });
    return input().rank() - count;
  }

  /// Completes the spec. By default the output has its axes in the input's order.
  void shape_output(const ResultArguments& arguments, const Shape& shape) {
    // An axis of extent 1 has no place in that order, but may grow.
    const Layout dense = input().dense();
    const bool channels_last = dense.is_channels_last() && !dense.is_packed();
    place_output(arguments, channels_last ? Layout::channels_last(shape) : dense.dense(shape));
  }
};

/// Along `axis`, `count` elements are taken: `first`, `first + step`... They are then padded.
struct AxisSelection {
  std::size_t axis;
  std::int64_t first, step, count;
  std::int64_t before = 0, after = 0;

  [[nodiscard]] std::int64_t outputs() const noexcept { return before + count + after; }

  /// After how many elements the padding repeats, if it reflects or wraps.
  [[nodiscard]] std::int64_t period(PadMode mode) const noexcept {
    return mode == PadMode::reflect && count > 1 ? 2 * (count - 1) : count;
  }
};

/// What `pad` and `slice` both come to.
struct Selection {
  std::vector<AxisSelection> axes;  ///< Those that change.
  PadMode mode = PadMode::constant;
  double value = 0;
};

class SelectionSpec : public ResamplingSpec {
 public:
  [[nodiscard]] const Selection& selection() const noexcept { return selection_; }

 protected:
  SelectionSpec(DataType type, const UnaryArguments& arguments)
      : ResamplingSpec(type, arguments, /*takes_integers=*/true) {}

  /// Completes the spec.
  void select(const ResultArguments& arguments, const Selection& selection) {
    selection_ = selection;
    Integers extents = input().shape().extents();
    for (const AxisSelection& one : selection.axes) extents[one.axis] = one.outputs();
    shape_output(arguments, Shape(extents));
  }

 private:
  Selection selection_;
};

}  // namespace detail
}  // namespace safednn
