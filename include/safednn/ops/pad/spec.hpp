#pragma once

#include <optional>
#include <ostream>

#include "safednn/specs/resampling.hpp"

namespace safednn {

namespace detail {

struct PadArguments : UnaryArguments {
  std::optional<Integers> before, after;
  PadMode mode = PadMode::constant;
  double value = 0;

  [[nodiscard]] static const char* name() noexcept { return "pad"; }
};

}  // namespace detail

/// A validated cropping and then padding, in any element type. Unless given, the output has its
/// axes in the input's order. Made by `pad<T>()...spec()`.
class PadSpec : public detail::SelectionSpec {
 public:
  PadSpec(DataType type, const detail::PadArguments& arguments);

  /// For the last axes.
  [[nodiscard]] const Integers& before() const noexcept { return before_; }
  [[nodiscard]] const Integers& after() const noexcept { return after_; }
  [[nodiscard]] PadMode mode() const noexcept { return selection().mode; }
  [[nodiscard]] double value() const noexcept { return selection().value; }

  friend std::ostream& operator<<(std::ostream& out, const PadSpec& spec);

 private:
  Integers before_, after_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/pad/spec-inl.hpp"
#endif
