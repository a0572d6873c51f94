#pragma once

#include <algorithm>
#include <gsl/span>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/cuda/device_buffer.hpp"
#include "safednn/descriptors/common.hpp"
#include "safednn/specs/rules.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {
namespace detail {

/// One of the two ways in which cuDNN takes sequences (B, S, E).
inline Layout sequence_layout(const Shape& shape, bool time_major) {
  return time_major ? Layout{shape[1], shape[0], shape[2]}.permuted({1, 0, 2}) : Layout(shape);
}

void require_sequence_type(DataType type);

void require_countable(const char* name, const Shape& shape);

/// The part of a seq-data descriptor that needs no device. Its copies share what they describe.
class SeqData {
 public:
  SeqData(DataType type, const Shape& shape, bool time_major = false,
          const std::optional<std::vector<int>>& lengths = std::nullopt);

  /// For raw cuDNN calls. Throws `InvalidArgument` if this object was moved from.
  [[nodiscard]] cudnnSeqDataDescriptor_t get() const {
    return alive(shared_, "descriptor")->raw.get();
  }

  [[nodiscard]] DataType type() const noexcept { return type_; }

  /// Always (B, S, E); the strides say whether it is time major.
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const Shape& shape() const noexcept { return layout_.shape(); }
  [[nodiscard]] bool is_time_major() const noexcept { return time_major_; }

  /// One for each sequence.
  [[nodiscard]] const std::vector<int>& lengths() const {
    return alive(shared_, "descriptor")->lengths;
  }

  /// Whether some sequence is not full.
  [[nodiscard]] bool is_padded() const {
    return *std::min_element(lengths().begin(), lengths().end()) < shape()[1];
  }

 private:
  struct State {
    Descriptor<cudnnSeqDataDescriptor_t, cudnnCreateSeqDataDescriptor,
               cudnnDestroySeqDataDescriptor>
        raw;
    std::vector<int> lengths;
  };

  static const Shape& valid(const Shape& shape);

  static std::vector<int> valid_lengths(const Shape& shape,
                                        const std::optional<std::vector<int>>& chosen);

  DataType type_;
  Layout layout_;
  std::shared_ptr<const State> shared_;
  bool time_major_;
};

}  // namespace detail

template <class T>
class SeqDataBuilder;

/// A move-only descriptor of a batch of sequences, with their lengths on the host and on the
/// device. Made by `seq_data<T>()...descriptor(gpu)`.
template <class T>
class SeqDataDescriptor : public detail::SeqData {
 public:
  static constexpr DataType element_type = data_type_of<T>;

  /// `lengths()` on the device. Its `get()` is what cuDNN's calls take.
  [[nodiscard]] const DeviceBuffer<int>& device_lengths() const noexcept { return device_lengths_; }

 private:
  friend class SeqDataBuilder<T>;

  SeqDataDescriptor(const Allocator& allocator, SeqData described)
      : SeqData(std::move(described)),
        device_lengths_(allocator, gsl::span<const int>(lengths())) {}

  DeviceBuffer<int> device_lengths_;
};

/// Collects the arguments of a `SeqDataDescriptor`. Each setter returns a changed copy.
template <class T>
class SeqDataBuilder {
 public:
  /// (B, S, E), in whichever order memory holds them.
  [[nodiscard]] SeqDataBuilder shape(const Shape& shape) const {
    return detail::changed(*this, &SeqDataBuilder::shape_, shape);
  }

  /// One for each sequence, from 1 to S. Without them, every sequence is full.
  [[nodiscard]] SeqDataBuilder lengths(const std::vector<int>& lengths) const {
    return detail::changed(*this, &SeqDataBuilder::lengths_, lengths);
  }

  /// Memory holds (S, B, E).
  [[nodiscard]] SeqDataBuilder time_major(bool on = true) const {
    return detail::changed(*this, &SeqDataBuilder::time_major_, on);
  }

  /// Throws `InvalidArgument`, or `Unsupported` for bfloat16 and for no or 2^31 elements.
  [[nodiscard]] SeqDataDescriptor<T> descriptor(
      const Allocator& allocator, SourceLocation where = SourceLocation::current()) const {
    return detail::with_error_location("seq_data", where, [&] {
      return SeqDataDescriptor<T>(
          allocator, {data_type_of<T>, detail::given(shape_, "shape"), time_major_, lengths_});
    });
  }

 private:
  std::optional<Shape> shape_;
  std::optional<std::vector<int>> lengths_;
  bool time_major_ = false;
};

template <class T>
[[nodiscard]] SeqDataBuilder<T> seq_data() {
  return {};
}

}  // namespace safednn
SAFEDNN_END_DEPRECATED_CALLS

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/seq_data_descriptor-inl.hpp"
#endif
