#pragma once

#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/resampling_operation.hpp"
#include "safednn/ops/pad/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const PadSpec& spec, CallList& calls);

HostResults on_host(const PadSpec& spec, const HostOperands& given);
HostResults training_on_host(const PadSpec& spec, Call call, const HostOperands& given);

}  // namespace detail

/// A planned padding.
template <class T>
class Pad : public detail::ResamplingOperation<T, PadSpec> {
 public:
  using Arguments = detail::PadArguments;
  using detail::ResamplingOperation<T, PadSpec>::ResamplingOperation;
};

template <class T>
class PadBuilder : public detail::UnaryBuilder<PadBuilder<T>, Pad<T>> {
  using Arguments = detail::PadArguments;

 public:
  using detail::UnaryBuilder<PadBuilder, Pad<T>>::UnaryBuilder;

  /// The elements to add at the start and at the end of each of the last axes. A negative amount
  /// crops, before anything is added.
  [[nodiscard]] PadBuilder before(const Integers& amounts) const {
    return this->with(&Arguments::before, amounts);
  }
  [[nodiscard]] PadBuilder after(const Integers& amounts) const {
    return this->with(&Arguments::after, amounts);
  }

  /// `PadMode::constant` by default.
  [[nodiscard]] PadBuilder mode(PadMode which) const { return this->with(&Arguments::mode, which); }

  /// What constant padding holds: 0 by default. The other modes ignore it.
  [[nodiscard]] PadBuilder value(double constant) const {
    return this->with(&Arguments::value, constant);
  }
};

/// Starts a padding, in any element type. It needs `input()`, and `before()` or `after()`.
template <class T = void>
[[nodiscard]] PadBuilder<T> pad(DataType type = data_type_of<T>) {
  return PadBuilder<T>(type);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/pad/calls-inl.hpp"
#endif
