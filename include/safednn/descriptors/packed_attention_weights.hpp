#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "safednn/cuda/device_buffer.hpp"
#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/ops/multi_head_attention/weights_spec.hpp"

namespace safednn {

/// The one buffer in which cuDNN wants a layer's weights, filled projection by projection. It suits
/// every descriptor with the same heads, sizes and biases.
template <class T>
class PackedAttentionWeights {
 public:
  PackedAttentionWeights(const Handle& handle, const Allocator& allocator,
                         const AttentionDescriptor<T>& attention)
      : spec_(attention.spec()),
        packing_(attention.packing()),
        buffer_(allocator, detail::divide_up(attention.weight_bytes(), sizeof(T))) {
    static_cast<void>(attention.get());  // Throws if it was moved from.
    detail::require_same_device("the allocator", allocator.device(), handle);
    buffer_.zero();  // For the gaps between the parts.
  }

  /// Uploads one projection. Throws `InvalidArgument`, naming it, unless it has the spec's shapes.
  void set(Projection projection, const HostLinear<T>& values) {
    check(projection, values);
    const View<T> all = buffer_.view();
    const auto upload = [&](const HostTensor<T>& from, const detail::PackedPart& to) {
      detail::upload_to_owned(from.values().data(), all.as(to.layout, to.offset));
    };
    const detail::PackedLinear& place = packing_.at(detail::index_of(projection));
    upload(values.weight, place.weight);
    if (values.bias && place.bias) upload(*values.bias, *place.bias);
    is_set_.at(detail::index_of(projection)) = true;
  }

  /// Uploads all four, or none if one is misshapen.
  void set(const HostAttentionWeights<T>& weights) {
    for (const Projection projection : projections) check(projection, weights[projection]);
    for (const Projection projection : projections) set(projection, weights[projection]);
  }

  /// Throws `InvalidArgument`, naming the projections that are unset, until all are set.
  [[nodiscard]] View<const T> view() const {
    std::string unset;
    for (const Projection projection : projections) {
      if (!is_set_.at(detail::index_of(projection)))
        unset += detail::message(unset.empty() ? "" : ", ", projection);
    }
    detail::require(unset.empty(), [&] {
      return detail::message("the weights have unset projections: ", unset,
                             ". Call set() for each.");
    });
    return buffer_.view();
  }

  /// The address, for raw cuDNN calls. Throws as `view()` does.
  [[nodiscard]] const T* get() const { return view().data(); }
  [[nodiscard]] std::size_t size_bytes() const { return buffer_.size_bytes(); }

  /// The problem that it was made for.
  [[nodiscard]] const MultiHeadAttentionSpec& spec() const noexcept { return spec_; }

  /// Whether `attention` looks for every weight where this buffer has it.
  [[nodiscard]] bool suits(const AttentionDescriptor<T>& attention) const {
    return size_bytes() >= attention.weight_bytes() && packing_ == attention.packing();
  }

 private:
  void check(Projection projection, const HostLinear<T>& values) const {
    detail::with_error_prefix("PackedAttentionWeights::set",
                              [&] { detail::check_projection(spec_, projection, values); });
  }

  MultiHeadAttentionSpec spec_;
  std::vector<detail::PackedLinear> packing_;
  DeviceBuffer<T> buffer_;
  std::array<bool, projections.size()> is_set_{};
};

}  // namespace safednn
