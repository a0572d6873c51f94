#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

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

inline const char* norm_name(NormKind kind) {
  constexpr std::array names{"batch_norm", "instance_norm", "group_norm", "layer_norm", "rms_norm"};
  return names.at(static_cast<std::size_t>(kind));
}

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

  [[nodiscard]] const char* name() const { return norm_name(kind); }
};

}  // namespace detail

/// A validated `y = (x - mean) / sqrt(variance + epsilon) * scale + bias`. Made by the `spec()` of
/// `batch_norm<T>()`, `instance_norm<T>()`, `group_norm<T>()`, `layer_norm<T>()` or
/// `rms_norm<T>()`.
class NormSpec : public detail::UnarySpec {
 public:
  NormSpec(DataType type, const detail::NormArguments& arguments)
      : UnarySpec(type, arguments),
        kind_(arguments.kind),
        epsilon_(detail::valid_epsilon(arguments.epsilon, type)),
        momentum_(detail::within("momentum", arguments.momentum, 0, 1)),
        has_scale_(arguments.scale),
        has_bias_(arguments.bias.value_or(kind_ != NormKind::rms)),
        has_running_(kind_ == NormKind::batch && arguments.running_statistics),
        measures_(!has_running_ || (trains() && !arguments.frozen)) {
    detail::require(!arguments.frozen || has_running_, [] {
      return "frozen() normalises by the running statistics, but there are none. Leave out "
             "frozen(), or running_statistics(false).";
    });
    kind_ >= NormKind::layer ? lay_out_last_axes(arguments.last_axes) : lay_out_channels(arguments);
    place_output(arguments, input().dense());
  }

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

  /// As in cuDNN, a 16-bit batch norm keeps them in float.
  [[nodiscard]] DataType parameter_type() const noexcept {
    return kind_ == NormKind::batch ? accumulator_of(type()) : type();
  }

  [[nodiscard]] DataType parameter_gradient_type() const noexcept {
    return kind_ == NormKind::batch ? parameter_type() : UnarySpec::parameter_gradient_type();
  }

  /// A layout of the input's shape, with a group norm's channels as (groups, channels in each).
  [[nodiscard]] Layout grouped(const Layout& layout) const {
    return kind_ == NormKind::group ? detail::split_axis(layout, 1, groups_) : layout;
  }

  /// The shapes of the statistics and of the parameters, which broadcast to the `grouped` input.
  [[nodiscard]] const Shape& grouped_statistics() const noexcept { return statistics_; }
  [[nodiscard]] const Shape& grouped_parameters() const noexcept { return spread_parameters_; }

  friend std::ostream& operator<<(std::ostream& out, const NormSpec& spec) {
    out << spec.describe(detail::norm_name(spec.kind_),
                         detail::message(", statistics ", spec.statistics_))
        << ", epsilon " << spec.epsilon_;
    if (spec.has_scale_) out << ", scale";
    if (spec.has_bias_) out << ", bias";
    if (spec.has_running_ && spec.measures_) out << ", momentum " << spec.momentum_;
    return spec.measures_ ? out : out << ", by the running statistics";
  }

 private:
  void lay_out_last_axes(std::int64_t count) {
    const Shape& x = input().shape();
    detail::require(count >= 1 && count <= Integer(x.rank()), [&] {
      return detail::message("last_axes(", count, ") does not suit input ", x,
                             ". Give a count from 1 to its rank, ", x.rank(), '.');
    });
    const std::size_t first = x.rank() - static_cast<std::size_t>(count);
    detail::require_filled("input", x, first);
    Integers extents;
    statistics_ = spread_parameters_ = x;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      Shape& without = axis < first ? spread_parameters_ : statistics_;
      without = without.with(axis, 1);
      if (axis >= first) extents.push_back(x[axis]);
    }
    parameters_ = Shape(extents);
  }

  void lay_out_channels(const detail::NormArguments& arguments) {
    using detail::message;
    const Shape& x = input().shape();
    const std::size_t least_rank = kind_ == NormKind::instance ? 3 : 2;
    detail::require(x.rank() >= least_rank && x.rank() < max_rank, [&] {
      return message("input ", x, " has rank ", x.rank(),
                     ", but must be (N,C,spatial...), of rank ", least_rank, " to ", max_rank - 1,
                     ". A single image still needs a batch axis of 1.");
    });
    detail::require_filled("input", x, 1);
    if (kind_ == NormKind::group) groups_ = detail::given(arguments.groups, "groups");
    detail::require(groups_ >= 1 && x[1] % groups_ == 0, [&] {
      return message("input ", x, " has ", x[1], " channels, which do not split into ", groups_,
                     " groups. Make groups() a divisor of them. Shapes are (N,C,spatial...) "
                     "whatever the order in memory.");
    });
    const Shape all = grouped(x).shape();
    const Shape per_channel = detail::along_axis(all, 1);
    parameters_ = {x[1]};
    spread_parameters_ = kind_ == NormKind::group ? per_channel.with(2, all[2]) : per_channel;
    statistics_ = kind_ == NormKind::batch ? per_channel : per_channel.with(0, x[0]);
    detail::require(kind_ != NormKind::batch || !measures_ || x.element_count() > x[1], [&] {
      return message("input ", x, " has ", x.element_count() / x[1],
                     " value(s) per channel, which give no variance. Use a larger batch, or the "
                     "running statistics: inference, or frozen().");
    });
  }

  NormKind kind_;
  double epsilon_;
  double momentum_;
  bool has_scale_;
  bool has_bias_;
  bool has_running_;
  bool measures_;
  std::int64_t groups_ = 1;
  Shape parameters_, statistics_, spread_parameters_;
};

}  // namespace safednn
