#pragma once

#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct FoldingArguments : ResultArguments {
  std::optional<Layout> filter;
  double epsilon = 1e-5;
  bool filter_bias = false;
  std::optional<std::int64_t> transposed_groups;

  [[nodiscard]] static const char* name() noexcept { return "batch_norm_folding"; }
};

}  // namespace detail

/// A validated folding of a batch norm into the filter and the bias of the convolution or the
/// linear layer before it. The output is the new filter. Made by
/// `batch_norm_folding<T>()...spec()`.
class BatchNormFoldingSpec : public detail::ResultSpec {
 public:
  BatchNormFoldingSpec(DataType type, const detail::FoldingArguments& arguments)
      : ResultSpec(type, arguments),
        filter_(detail::given(arguments.filter, "filter")),
        epsilon_(detail::valid_epsilon(arguments.epsilon, type)),
        has_filter_bias_(arguments.filter_bias),
        groups_(arguments.transposed_groups) {
    const Shape& w = filter_.shape();
    detail::require(w.rank() >= 2 && w.rank() <= 5, [&] {
      return detail::message(
          "filter ", w, " has rank ", w.rank(),
          ". Give that of a convolution, (K,C/groups,spatial...), or a linear layer's weight.");
    });
    detail::require_filled("filter", w, 0);
    detail::require(!groups_ || (*groups_ >= 1 && w[0] % *groups_ == 0), [&] {
      return detail::message("filter ", w, " does not split into ", *groups_,
                             " groups. Give transposed() the convolution's groups.");
    });
    place_output(arguments, filter_.dense());
  }

  [[nodiscard]] const Layout& filter() const noexcept { return filter_; }
  [[nodiscard]] double epsilon() const noexcept { return epsilon_; }
  [[nodiscard]] bool has_filter_bias() const noexcept { return has_filter_bias_; }

  /// (K): the shape of both biases and of the norm's parameters.
  [[nodiscard]] Shape channels() const { return {grouped_channels().element_count()}; }

  /// A layout of the filter's shape, with a transposed one's first axis as (groups, C / groups).
  [[nodiscard]] Layout grouped(const Layout& layout) const {
    return groups_ ? detail::split_axis(layout, 0, *groups_) : layout;
  }

  /// The channels, as they broadcast to the `grouped` filter.
  [[nodiscard]] Shape grouped_channels() const {
    const Shape all = grouped(filter_).shape();
    const Shape first = detail::along_axis(all, 0);
    return groups_ ? first.with(2, all[2]) : first;
  }

  friend std::ostream& operator<<(std::ostream& out, const BatchNormFoldingSpec& spec) {
    out << "batch_norm_folding<" << spec.type() << ">: filter " << spec.filter_ << ", output "
        << spec.output() << ", epsilon " << spec.epsilon_;
    if (spec.groups_) out << ", transposed in " << *spec.groups_ << " group(s)";
    return spec.has_filter_bias_ ? out << ", with the filter's bias" : out;
  }

 private:
  Layout filter_;
  double epsilon_;
  bool has_filter_bias_;
  std::optional<std::int64_t> groups_;
};

}  // namespace safednn
