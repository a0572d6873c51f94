#pragma once

#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {

/// Which elements share a mean and a variance.
enum class NormKind : std::uint8_t {
  batch,     ///< Those of a channel, in the whole batch.
  instance,  ///< Those of a channel, in one image.
  group,     ///< Those of a group of channels, in one image.
  layer,     ///< Those along the last axes.
  rms        ///< The same, with a mean that is taken to be 0.
};

namespace detail {

const char* norm_name(NormKind kind);

struct NormArguments : UnaryArguments {
  NormKind kind = NormKind::layer;
  double epsilon = 1e-5;
  bool scale = true;
  std::optional<bool> bias;
  std::int64_t last_axes = 1;
  std::optional<std::int64_t> groups;
  double momentum = 0.1;
  bool running_statistics = true;
  bool frozen = false;
  bool float_parameters = false;

  [[nodiscard]] const char* name() const { return norm_name(kind); }
};

template <>
inline constexpr std::string_view tag_of<NormArguments> = "norm";

}  // namespace detail

/// A validated `y = (x - mean) / sqrt(variance + epsilon) * scale + bias`. Made by the `spec()` of
/// `batch_norm<T>()`, `instance_norm<T>()`, `group_norm<T>()`, `layer_norm<T>()` or
/// `rms_norm<T>()`.
class NormSpec : public detail::UnarySpec {
 public:
  NormSpec(DataType type, const detail::NormArguments& arguments);

  [[nodiscard]] NormKind kind() const noexcept { return kind_; }
  [[nodiscard]] double epsilon() const noexcept { return epsilon_; }
  [[nodiscard]] bool has_scale() const noexcept { return has_scale_; }
  [[nodiscard]] bool has_bias() const noexcept { return has_bias_; }
  [[nodiscard]] bool has_running_statistics() const noexcept { return has_running_; }

  /// The batch's share in an update of the running statistics, as in PyTorch.
  [[nodiscard]] double momentum() const noexcept { return momentum_; }

  /// Whether the statistics are those of the input. If not, they are the running ones.
  [[nodiscard]] bool measures() const noexcept { return measures_; }

  /// Of the scale, the bias and the running statistics, which are packed.
  [[nodiscard]] const Shape& parameters() const noexcept { return parameters_; }

  /// In 16 bits it is float with `float_parameters()`; and in a batch norm always, as in cuDNN.
  [[nodiscard]] DataType parameter_type() const noexcept {
    return gradient_type(float_parameters_);
  }

  [[nodiscard]] DataType parameter_gradient_type() const noexcept {
    return float_parameters_ ? parameter_type() : UnarySpec::parameter_gradient_type();
  }

  /// A layout of the input's shape, with a group norm's channels as (groups, channels in each).
  [[nodiscard]] Layout grouped(const Layout& layout) const {
    return kind_ == NormKind::group ? detail::split_axis(layout, 1, groups_) : layout;
  }

  /// The shapes of the statistics and of the parameters, which broadcast to the `grouped` input.
  [[nodiscard]] const Shape& grouped_statistics() const noexcept { return statistics_; }
  [[nodiscard]] const Shape& grouped_parameters() const noexcept { return spread_parameters_; }

  friend std::ostream& operator<<(std::ostream& out, const NormSpec& spec);

 private:
  void lay_out_last_axes(std::int64_t count);

  void lay_out_channels(const detail::NormArguments& arguments);

  NormKind kind_;
  double epsilon_;
  double momentum_;
  bool has_scale_;
  bool has_bias_;
  bool has_running_;
  bool measures_;
  bool float_parameters_;
  std::int64_t groups_ = 1;
  Shape parameters_, statistics_, spread_parameters_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/normalization/spec-inl.hpp"
#endif
