#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <gsl/span>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/cuda/device_buffer.hpp"
#include "safednn/descriptors/common.hpp"
#include "safednn/specs/rules.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {

/// The axes of a batch of sequences, but for that of each vector, which is always innermost.
enum class SeqAxis : std::uint8_t { batch, beam, time };

/// Their order in memory, outermost first.
using SeqOrder = std::array<SeqAxis, 3>;

namespace detail {

inline constexpr SeqOrder batch_major{SeqAxis::batch, SeqAxis::beam, SeqAxis::time};
inline constexpr SeqOrder time_major{SeqAxis::time, SeqAxis::batch, SeqAxis::beam};

/// "batch major", "time major", or the axes.
std::string name_of(const SeqOrder& order);

/// Of sequences (B, S, E) or (B, beam, S, E).
inline std::int64_t beam_of(const Shape& shape) { return shape.rank() == 4 ? shape[1] : 1; }
Layout sequence_layout(const Shape& shape, const SeqOrder& order);

void require_sequence_type(DataType type);

void require_countable(const char* name, const Shape& shape);

/// The part of a seq-data descriptor that needs no device. Its copies share what they describe.
class SeqData {
 public:
  SeqData(DataType type, const Shape& shape, const SeqOrder& order = batch_major,
          const std::optional<std::vector<int>>& lengths = std::nullopt);

  /// For raw cuDNN calls. Throws `InvalidArgument` if this object was moved from.
  [[nodiscard]] cudnnSeqDataDescriptor_t get() const {
    return alive(shared_, "descriptor")->raw.get();
  }

  [[nodiscard]] DataType type() const noexcept { return type_; }

  /// Always (B, S, E) or (B, beam, S, E); the strides hold the order.
  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] const Shape& shape() const noexcept { return layout_.shape(); }
  [[nodiscard]] const SeqOrder& order() const noexcept { return order_; }

  /// One for each sequence, with those of a beam side by side.
  [[nodiscard]] const std::vector<int>& lengths() const {
    return alive(shared_, "descriptor")->lengths;
  }

  /// Whether some sequence is not full.
  [[nodiscard]] bool is_padded() const {
    return *std::min_element(lengths().begin(), lengths().end()) < shape()[shape().rank() - 2];
  }

 private:
  struct State {
    Descriptor<cudnnSeqDataDescriptor_t, cudnnCreateSeqDataDescriptor,
               cudnnDestroySeqDataDescriptor>
        raw;
    std::vector<int> lengths;
  };

  static const Shape& valid(const Shape& shape);
  static const SeqOrder& valid(const SeqOrder& order);

  static std::vector<int> valid_lengths(const Shape& shape,
                                        const std::optional<std::vector<int>>& chosen);

  DataType type_;
  Layout layout_;
  std::shared_ptr<const State> shared_;
  SeqOrder order_;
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
  /// (B, S, E) or (B, beam, S, E), in whichever order memory holds them.
  [[nodiscard]] SeqDataBuilder shape(const Shape& shape) const {
    return detail::changed(*this, &SeqDataBuilder::shape_, shape);
  }

  /// One for each sequence, from 1 to S, at `b * beam + i` whatever the order in memory.
  /// Without them, every sequence is full.
  [[nodiscard]] SeqDataBuilder lengths(const std::vector<int>& lengths) const {
    return detail::changed(*this, &SeqDataBuilder::lengths_, lengths);
  }

  /// Batch, beam and then time by default.
  [[nodiscard]] SeqDataBuilder order(const SeqOrder& axes) const {
    return detail::changed(*this, &SeqDataBuilder::order_, axes);
  }

  /// Memory holds (S, B, E), or (S, B, beam, E).
  [[nodiscard]] SeqDataBuilder time_major(bool on = true) const {
    return order(on ? detail::time_major : detail::batch_major);
  }

  /// Throws `InvalidArgument`, or `Unsupported` for bfloat16 and for no or 2^31 elements.
  [[nodiscard]] SeqDataDescriptor<T> descriptor(
      const Allocator& allocator, SourceLocation where = SourceLocation::current()) const {
    return detail::with_error_location("seq_data", where, [&] {
      return SeqDataDescriptor<T>(
          allocator, {data_type_of<T>, detail::given(shape_, "shape"), order_, lengths_});
    });
  }

 private:
  std::optional<Shape> shape_;
  std::optional<std::vector<int>> lengths_;
  SeqOrder order_ = detail::batch_major;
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
