#pragma once

#include <vector>

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/resampling_operation.hpp"
#include "safednn/ops/slice/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const SliceSpec& spec, CallList& calls);

HostResults on_host(const SliceSpec& spec, const HostOperands& given);
HostResults training_on_host(const SliceSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned slice, which copies. For a view instead, call a view's `slice()`.
template <class T>
class Slice : public detail::ResamplingOperation<T, SliceSpec> {
 public:
  using Arguments = detail::SliceArguments;
  using detail::ResamplingOperation<T, SliceSpec>::ResamplingOperation;
};

template <class T>
class SliceBuilder : public detail::UnaryBuilder<SliceBuilder<T>, Slice<T>> {
  using Arguments = detail::SliceArguments;

 public:
  using detail::UnaryBuilder<SliceBuilder, Slice<T>>::UnaryBuilder;

  /// Python's `begin:end:step` along `axis`. Negative axes and indices count from the end, and
  /// indices are clamped: an `end` of `INT64_MAX` runs to the end, and with a negative step one of
  /// `INT64_MIN` runs to the start. Call it once for each axis that is cut.
  [[nodiscard]] SliceBuilder range(Integer axis, Integer begin, Integer end,
                                   Integer step = 1) const {
    std::vector<detail::SliceRange> ranges = this->arguments().ranges;
    ranges.push_back({axis, begin, end, step});
    return this->with(&Arguments::ranges, ranges);
  }
};

/// Starts a slice, in any element type. It needs `input()`.
template <class T = void>
[[nodiscard]] SliceBuilder<T> slice(DataType type = data_type_of<T>) {
  return SliceBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/slice/calls-inl.hpp"
#endif
