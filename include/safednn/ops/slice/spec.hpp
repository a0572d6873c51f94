#pragma once

#include <cstdint>
#include <ostream>
#include <vector>

#include "safednn/specs/resampling.hpp"

namespace safednn {

namespace detail {

struct SliceRange {
  std::int64_t axis, begin, end, step;
};

struct SliceArguments : UnaryArguments {
  std::vector<SliceRange> ranges;

  [[nodiscard]] static const char* name() noexcept { return "slice"; }
};

}  // namespace detail

/// A validated copy of evenly spaced elements, in any element type. Unless given, the output has
/// its axes in the input's order. Made by `slice<T>()...spec()`.
class SliceSpec : public detail::SelectionSpec {
 public:
  SliceSpec(DataType type, const detail::SliceArguments& arguments);

  friend std::ostream& operator<<(std::ostream& out, const SliceSpec& spec);
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/slice/spec-inl.hpp"
#endif
