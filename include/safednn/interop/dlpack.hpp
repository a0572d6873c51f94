#pragma once

// Tensors from and to PyTorch, JAX, CuPy and others, with no copy. Needs DLPack 0.6 or later, and
// uses a copy of its header that was included first, such as <ATen/dlpack.h>.

#include "safednn/core/hide_macros.hpp"  // First.

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <memory>
#include <optional>
#include <utility>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/event.hpp"
#include "safednn/detail/cuda/operand_check.hpp"

namespace safednn {
namespace detail {

struct DLPackDeleter {
  template <class Managed>
  void operator()(Managed* tensor) const noexcept {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

}  // namespace detail

/// Owns a `DLManagedTensor` or a `DLManagedTensorVersioned`, until you `release()` it to a
/// consumer.
template <class Managed>
using DLPackOwner = std::unique_ptr<Managed, detail::DLPackDeleter>;

namespace detail {

inline DLDataType to_dlpack_type(DataType type) noexcept {
  const DLDataTypeCode code = type == DataType::bfloat16                          ? kDLBfloat
                              : is_floating_point(type)                           ? kDLFloat
                              : facts_of(type).kind == TypeKind::unsigned_integer ? kDLUInt
                                                                                  : kDLInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

inline DataType from_dlpack_type(DLDataType given) {
  constexpr std::uint8_t bool_code = 6;  // It has a name only since DLPack 0.8.
  const std::uint8_t code = given.code == bool_code ? std::uint8_t{kDLUInt} : given.code;
  for (const TypeFacts& facts : type_table) {
    const DataType type = facts.type;
    const DLDataType own = to_dlpack_type(type);
    if (own.code == code && own.bits == given.bits && own.lanes == given.lanes) return type;
  }
  constexpr std::array kinds{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  throw Unsupported(message(
      "the elements are ",
      given.code < kinds.size() ? message(kinds.at(given.code), +given.bits)
                                : message("of DLPack's type ", +given.code),
      given.lanes != 1 ? message(" in ", given.lanes, " lanes") : "",
      ". Convert them to float16, bfloat16, float32, float64, int8, uint8, int32, int64 or bool."));
}

inline Layout layout_of(const DLTensor& tensor) {
  require(tensor.ndim == 0 || (tensor.ndim > 0 && tensor.shape != nullptr), [&] {
    return message("the tensor has ", tensor.ndim, " dimensions, but no shape. Fill it in.");
  });
  const auto per_axis = [&](const std::int64_t* values) {
    return gsl::span<const std::int64_t>(values, static_cast<std::size_t>(tensor.ndim));
  };
  const Shape shape(per_axis(tensor.shape));
  return tensor.strides != nullptr ? Layout::strided(shape, per_axis(tensor.strides)) : shape;
}

inline AnyView borrow(const DLTensor& tensor) {
  const DataType type = detail::from_dlpack_type(tensor.dtype);
  const Layout layout = detail::layout_of(tensor);
  const DLDeviceType place = tensor.device.device_type;
  require(place == kDLCUDA || place == kDLCUDAManaged, [&] {
    return message("the tensor is ",
                   place == kDLCPU || place == kDLCUDAHost
                       ? "in host memory"
                       : message("on a device of DLPack's type ", static_cast<int>(place)),
                   ". Move it to a CUDA device first, as with tensor.cuda().");
  });
  auto* const base = static_cast<std::byte*>(tensor.data);
  return {static_cast<void*>(base != nullptr ? base + tensor.byte_offset : base), type, layout};
}

template <class Managed>
AnyView adopt(const Allocator& gpu, Managed* tensor, bool (*is_read_only)(const Managed&)) {
  return with_error_prefix("from_dlpack", [&] {
    require(tensor != nullptr, [] { return "the pointer is null. Pass what the producer gave."; });
    DLPackOwner<Managed> owner(tensor);
    const bool read_only = is_read_only(*tensor);
    const AnyView borrowed = detail::borrow(tensor->dl_tensor);
    if (!borrowed.shape().empty()) check_home("the tensor", borrowed, gpu.device());
    const AnyView view = ViewAccess::adopt(gpu, borrowed, std::move(owner));
    return read_only ? view.read_only() : view;
  });
}

/// What a consumer holds: the memory, and the extents and strides that its `DLTensor` points to.
template <class Managed>
class Export {
 public:
  [[nodiscard]] static DLPackOwner<Managed> of(const AnyView& view,
                                               std::optional<Stream> consumer) {
    const int device =
        view.device() == no_device && view.shape().empty() ? current_device() : view.device();
    if (!view.shape().empty()) {
      require(device != no_device, [] {
        return "the view is of host memory. Copy it to the GPU first, with Context::upload().";
      });
      check_operand({"the tensor", Access::read, view.type(), view.layout(), 1}, view, device);
    }
    const auto& storage = ViewAccess::storage(view);
    if (!consumer && storage && !storage->allocator().stream().is_capturing() &&
        can_record_on(cudaStreamLegacy)) {  // DLPack's convention.
      const auto scope = storage->allocator().stream().scope();
      consumer = Stream::wrap(cudaStreamLegacy);
    }
    if (consumer && !view.shape().empty()) {
      require(storage != nullptr, [] {
        return "the view is of your own memory, so the library cannot tell which stream wrote it. "
               "Leave the stream out, and order them with sd::Event(gpu.stream()).precede(stream).";
      });
      const Stream& own = storage->allocator().stream();
      if (own.get() != consumer->get()) Event(own).precede(*consumer);
      Work(consumer->get()).before(view, use_of(view));
    }
    return DLPackOwner<Managed>(&(new Export(view, device, consumer))->managed_);
  }

 private:
  Export(const AnyView& view, int device, std::optional<Stream> consumer)
      : view_(view),
        extents_(view.shape().extents()),
        strides_(view.layout().strides()),
        consumer_(std::move(consumer)) {
    managed_.dl_tensor = {ViewAccess::address(view),
                          {kDLCUDA, device},
                          static_cast<int>(extents_.size()),
                          to_dlpack_type(view.type()),
                          extents_.begin(),
                          strides_.begin(),
                          0};
    managed_.manager_ctx = this;
    managed_.deleter = [](Managed* managed) { delete static_cast<Export*>(managed->manager_ctx); };
  }

  static Use use_of(const AnyView& view) { return view.is_writable() ? Use::write : Use::read; }

  /// Not so in a capture, nor on the default stream while that would spoil one.
  static bool can_record_on(cudaStream_t stream) noexcept {
    return Capture::current() == nullptr && detail::can_run_on(stream);
  }

  /// The memory is freed after all that the consumer has enqueued.
  ~Export() {
    if (!consumer_) return;
    const auto scope = consumer_->scope();
    try {
      if (detail::is_capturing(consumer_->get())) {
        Work(consumer_->get()).before(view_, use_of(view_));  // The graph keeps it.
      } else if (can_record_on(consumer_->get())) {
        Work(consumer_->get()).after(view_, use_of(view_));
      }
    } catch (const std::exception&) {  // CUDA has shut down, or can make no event.
      detail::succeeded(cudaStreamSynchronize(consumer_->get()));
    }
  }

  Managed managed_{};
  AnyView view_;
  Integers extents_;
  Integers strides_;
  std::optional<Stream> consumer_;
};

}  // namespace detail

/// Borrows `tensor`, whose memory must outlive the view and the work on it. Booleans are seen as
/// `uint8_t`. Throws `Unsupported` for another element type, and `InvalidArgument` for a tensor
/// that is not on a CUDA device or has a negative stride.
[[nodiscard]] inline AnyView from_dlpack(const DLTensor& tensor) {
  return detail::with_error_prefix("from_dlpack", [&] { return detail::borrow(tensor); });
}

/// Takes `tensor` over, even if it throws. When its last view is gone, the host waits for the
/// stream of `gpu`, and then calls its deleter.
[[nodiscard]] inline AnyView from_dlpack(const Allocator& gpu, DLManagedTensor* tensor) {
  return detail::adopt<DLManagedTensor>(gpu, tensor, [](const DLManagedTensor&) { return false; });
}

/// Shares a tensor, and keeps its memory alive if the library owns it. Later work on the
/// `consumer`'s stream waits for the library's so far, and the memory is freed after that work.
/// Without one, that is the default stream. Throws `InvalidArgument` for a tensor that is unwritten
/// or read-only, and for a `consumer` with a view of your own memory.
[[nodiscard]] inline DLPackOwner<DLManagedTensor> to_dlpack(
    const AnyView& tensor, const std::optional<Stream>& consumer = std::nullopt) {
  return detail::with_error_prefix("to_dlpack", [&] {
    detail::require(tensor.is_writable(), [] {
      return "the tensor is const, which a DLManagedTensor cannot say. Pass one that is not, or "
             "use to_dlpack_versioned().";
    });
    return detail::Export<DLManagedTensor>::of(tensor, consumer);
  });
}

#if defined(DLPACK_MAJOR_VERSION) && DLPACK_MAJOR_VERSION >= 1

/// As for a `DLManagedTensor`. One that is flagged read-only gives a read-only view.
[[nodiscard]] inline AnyView from_dlpack(const Allocator& gpu, DLManagedTensorVersioned* tensor) {
  using Managed = DLManagedTensorVersioned;
  return detail::adopt<Managed>(gpu, tensor, [](const Managed& managed) {
    detail::require<Unsupported>(managed.version.major == DLPACK_MAJOR_VERSION, [&] {
      return detail::message("the tensor is of DLPack ", managed.version.major,
                             ", but this program knows ", DLPACK_MAJOR_VERSION,
                             ". Ask the producer for that, with max_version.");
    });
    return (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  });
}

/// As `to_dlpack`, but a const tensor is flagged read-only.
[[nodiscard]] inline DLPackOwner<DLManagedTensorVersioned> to_dlpack_versioned(
    const AnyView& tensor, const std::optional<Stream>& consumer = std::nullopt) {
  return detail::with_error_prefix("to_dlpack_versioned", [&] {
    auto result = detail::Export<DLManagedTensorVersioned>::of(tensor, consumer);
    result->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    result->flags = tensor.is_writable() ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY;
    return result;
  });
}

#endif

}  // namespace safednn

#include "safednn/core/restore_macros.hpp"
