#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>

#include "safednn/core/data_type.hpp"
#include "safednn/specs/window_spec.hpp"

namespace safednn {

enum class PoolingMode : std::uint8_t {
  max,                      ///< Padding never wins. A NaN always does.
  average,                  ///< Divides by the number of taps inside the input.
  average_counting_padding  ///< Divides by the number of taps inside the padded input.
};

namespace detail {

inline const char* pooling_name(PoolingMode mode) noexcept {
  return mode == PoolingMode::max ? "max_pooling" : "average_pooling";
}

/// What a pooling builder has been told.
struct PoolingArguments : WindowArguments {
  PoolingMode mode = PoolingMode::max;
  std::optional<Integers> window;
  bool global = false;
  bool ceil_mode = false;

  [[nodiscard]] const char* name() const noexcept { return pooling_name(mode); }
};

}  // namespace detail

/// A validated pooling of an input (N, C, spatial...), in one to three spatial dimensions, with
/// ONNX's semantics. Made by `max_pooling<T>()...spec()` or `average_pooling<T>()...spec()`.
class PoolingSpec : public detail::WindowSpec {
 public:
  PoolingSpec(DataType type, const detail::PoolingArguments& arguments);

  [[nodiscard]] PoolingMode mode() const noexcept { return mode_; }

  /// Whether there is one window, and it is exactly the input.
  [[nodiscard]] bool is_global() const;

  friend std::ostream& operator<<(std::ostream& out, const PoolingSpec& spec);

 private:
  [[nodiscard]] Integers whole_image(const detail::PoolingArguments& arguments) const;

  void check_ranks(const Integers& size) const;

  /// Padding can make a window of any size fit, but its taps are visited one by one.
  void check_size(const Integers& size) const;

  [[nodiscard]] std::string rank_advice(std::size_t needed) const;

  void check_every_window_meets_input() const;

  static bool always_meets_input(const WindowAxis& axis);

  PoolingMode mode_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/pooling/spec-inl.hpp"
#endif
