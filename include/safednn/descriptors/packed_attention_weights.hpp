#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "safednn/cuda/device_buffer.hpp"
#include "safednn/descriptors/attention_descriptor.hpp"
#include "safednn/ops/multi_head_attention/weights_spec.hpp"

namespace safednn {
namespace detail {
struct PackedAccess;
}

/// The one buffer in which cuDNN wants a layer's weights, or their gradients. It suits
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

  /// Waits for the buffer's stream. Throws as `view()` does.
  [[nodiscard]] HostAttentionWeights<T> download() const {
    require_set();
    const std::vector<T> all = buffer_.download();
    const auto unpack = [&](const detail::PackedPart& part, const Shape& shape) {
      std::vector<T> values;
      detail::for_each_offset(part.layout, [&](std::size_t i) {
        values.push_back(all[static_cast<std::size_t>(part.offset) + i]);
      });
      return HostTensor<T>(shape, std::move(values));
    };
    HostAttentionWeights<T> result;
    for (const Projection projection : projections) {
      const detail::PackedLinear& place = packing_.at(detail::index_of(projection));
      const Shape shape = spec_.weight(projection);
      result[projection].weight = unpack(place.weight, shape);
      if (place.bias) result[projection].bias = unpack(*place.bias, {shape[0]});
    }
    return result;
  }

  /// The whole buffer as one vector, which an optimiser may update in place. Throws
  /// `InvalidArgument`, naming the projections that are unset, until all are set.
  [[nodiscard]] View<T> view() { return require_set(), buffer_.view(); }
  [[nodiscard]] View<const T> view() const { return require_set(), buffer_.view(); }

  /// The address, for your own calls to write. Throws as `view()` does.
  [[nodiscard]] T* mutable_data() { return view().mutable_data(); }

  /// Says that your own calls fill the whole buffer, so that all the projections count as set.
  void mark_written() { is_set_.fill(true); }

  /// The address, for your own calls to read. Throws as `view()` does.
  [[nodiscard]] const T* get() const { return view().data(); }
  [[nodiscard]] std::size_t size_bytes() const { return buffer_.size_bytes(); }

  /// The problem that it was made for.
  [[nodiscard]] const MultiHeadAttentionSpec& spec() const noexcept { return spec_; }

  /// Whether `attention` looks for every weight where this buffer has it.
  [[nodiscard]] bool suits(const AttentionDescriptor<T>& attention) const {
    return size_bytes() >= attention.weight_bytes() && packing_ == attention.packing();
  }

 private:
  friend struct detail::PackedAccess;

  void require_set() const {
    std::string unset;
    for (const Projection projection : projections) {
      if (!is_set_.at(detail::index_of(projection)))
        unset += detail::message(unset.empty() ? "" : ", ", projection);
    }
    detail::require(unset.empty(), [&] {
      return detail::message("the weights have unset projections: ", unset,
                             ". Call set() for each, or mark_written() if a raw call fills them "
                             "all. Gradients are set by ",
                             "multi_head_attention_backward_weights, with no sd::beta.");
    });
  }

  void check(Projection projection, const HostLinear<T>& values) const {
    detail::with_error_prefix("PackedAttentionWeights::set",
                              [&] { detail::check_projection(spec_, projection, values); });
  }

  MultiHeadAttentionSpec spec_;
  std::vector<detail::PackedLinear> packing_;
  DeviceBuffer<T> buffer_;
  std::array<bool, projections.size()> is_set_{};
};

namespace detail {

/// What the checked calls, and not their user, may do with such a buffer.
struct PackedAccess {
  template <class T>
  static void require_suited(const char* name, const PackedAttentionWeights<T>& packed,
                             const AttentionDescriptor<T>& attention) {
    static_cast<void>(attention.get());  // Throws if it was moved from.
    require(packed.suits(attention), [&] {
      return message("the ", name, " were packed for ", packed.spec(), "; but this is ",
                     attention.spec(), ". Make them from this descriptor.");
    });
  }

  template <class T>
  static AnyView weights_for(const AttentionDescriptor<T>& attention,
                             const PackedAttentionWeights<T>& weights) {
    require_suited("weights", weights, attention);
    return weights.view();
  }

  /// `write` gets the buffer, and a function that throws unless all is set.
  template <class T, class Write>
  static void set_by(PackedAttentionWeights<T>& packed, const Write& write) {
    write(packed.buffer_.view(), [&] { packed.require_set(); });
    packed.mark_written();
  }
};

}  // namespace detail

}  // namespace safednn
