#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>

#include "safednn/ops/normalization/spec.hpp"

namespace safednn {

namespace detail {

SAFEDNN_INLINE const char* norm_name(NormKind kind) {
  constexpr std::array names{"batch_norm", "instance_norm", "group_norm", "layer_norm", "rms_norm"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace detail

SAFEDNN_INLINE NormSpec::NormSpec(DataType type, const detail::NormArguments& arguments)
    : UnarySpec(type, arguments),
      kind_(arguments.kind),
      epsilon_(detail::valid_epsilon(arguments.epsilon, type)),
      momentum_(detail::within("momentum", arguments.momentum, 0, 1)),
      has_scale_(arguments.scale),
      has_bias_(arguments.bias.value_or(kind_ != NormKind::rms)),
      has_running_(kind_ == NormKind::batch && arguments.running_statistics),
      measures_(!has_running_ || (trains() && !arguments.frozen)),
      float_parameters_(kind_ == NormKind::batch || arguments.float_parameters) {
  detail::require(!arguments.frozen || has_running_, [] {
    return "frozen() normalises by the running statistics, but there are none. Leave out "
           "frozen(), or running_statistics(false).";
  });
  kind_ >= NormKind::layer ? lay_out_last_axes(arguments.last_axes) : lay_out_channels(arguments);
  place_output(arguments, input().dense());
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const NormSpec& spec) {
  out << spec.describe(detail::norm_name(spec.kind_),
                       detail::message(", statistics ", spec.statistics_))
      << ", epsilon " << spec.epsilon_;
  if (spec.has_scale_) out << ", scale";
  if (spec.has_bias_) out << ", bias";
  if (spec.kind_ != NormKind::batch) out << spec.describe_type("parameters", spec.parameter_type());
  if (spec.has_running_ && spec.measures_) out << ", momentum " << spec.momentum_;
  return spec.measures_ ? out : out << ", by the running statistics";
}

SAFEDNN_INLINE void NormSpec::lay_out_last_axes(std::int64_t count) {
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

SAFEDNN_INLINE void NormSpec::lay_out_channels(const detail::NormArguments& arguments) {
  using detail::message;
  const Shape& x = input().shape();
  const std::size_t least_rank = kind_ == NormKind::instance ? 3 : 2;
  detail::require(x.rank() >= least_rank && x.rank() < max_rank, [&] {
    return message("input ", x, " has rank ", x.rank(), ", but must be (N,C,spatial...), of rank ",
                   least_rank, " to ", max_rank - 1,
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

}  // namespace safednn
