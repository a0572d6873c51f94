#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "safednn/core/host_tensor.hpp"
#include "safednn/cuda/operand.hpp"
#include "safednn/cuda/tensor.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/io/plan_cache.hpp"
#include "safednn/planning/report.hpp"

namespace safednn {
namespace detail {

struct ContextState;

}  // namespace detail

/// A GPU to work on: a stream, a cuDNN handle, a memory resource, and the workspace that its
/// operations share. Move-only. Serves one thread at a time, and refuses a second with
/// `InvalidArgument`. Throws `NoDevice` if there is no GPU, or if it or its driver is too old.
class Context {
 public:
  /// On the current device, with a stream of its own.
  Context() : Context(on_device(current_device())) {}

  /// Each factory takes the `resource` to allocate from; without one it makes a `default_resource`.
  [[nodiscard]] static Context on_device(int device,
                                         std::shared_ptr<MemoryResource> resource = nullptr) {
    return on_stream(Stream::create(device), std::move(resource));
  }

  [[nodiscard]] static Context on_stream(Stream stream,
                                         std::shared_ptr<MemoryResource> resource = nullptr);

  /// On the caller's stream, which must exist while the context, or anything that it made, is used.
  [[nodiscard]] static Context on_stream(cudaStream_t stream,
                                         std::shared_ptr<MemoryResource> resource = nullptr) {
    return on_stream(Stream::wrap(stream), std::move(resource));
  }

  [[nodiscard]] static Context on_handle(const Handle& handle,
                                         std::shared_ptr<MemoryResource> resource = nullptr);

  /// On the caller's handle and the stream that it has now. Calls refuse it on any other.
  [[nodiscard]] static Context on_handle(cudnnHandle_t handle,
                                         std::shared_ptr<MemoryResource> resource = nullptr) {
    return on_handle(Handle::wrap(handle), std::move(resource));
  }

  Context(Context&&) noexcept = default;
  Context& operator=(Context&&) noexcept = default;

  /// A second owner of the same context, which lives as long as either.
  [[nodiscard]] Context share() const { return Context(state()); }

  [[nodiscard]] int device() const { return stream().device(); }
  [[nodiscard]] const Stream& stream() const { return allocator().stream(); }
  [[nodiscard]] const Handle& handle() const;
  [[nodiscard]] const Allocator& allocator() const;
  operator const Allocator&() const { return allocator(); }

  /// The size of the shared workspace: the most that any operation built here has needed, since
  /// `allocator().release_unused()`.
  [[nodiscard]] std::size_t workspace_bytes() const;

  /// Waits for the stream. Throws `InvalidArgument` if its work met a label, an index or a length
  /// that is out of range.
  void synchronize() const;

  /// From now on, building looks in `cache` first, and adds what it chooses.
  void use_cache(const PlanCache& cache);

  /// From now on, tuning tells `observer` how it goes. What that throws ends the build.
  void on_tuning(std::function<void(const TuningProgress&)> observer);

  /// Refused as an input until something has written it.
  template <class T>
  [[nodiscard]] Tensor<T> uninitialized(const Layout& layout) const {
    return Tensor<T>(allocate(data_type_of<T>, layout, /*zeroed=*/false));
  }
  [[nodiscard]] AnyTensor uninitialized(DataType type, const Layout& layout) const {
    return AnyTensor(allocate(type, layout, /*zeroed=*/false));
  }

  template <class T>
  [[nodiscard]] Tensor<T> zeros(const Layout& layout) const {
    return Tensor<T>(allocate(data_type_of<T>, layout, /*zeroed=*/true));
  }
  [[nodiscard]] AnyTensor zeros(DataType type, const Layout& layout) const {
    return AnyTensor(allocate(type, layout, /*zeroed=*/true));
  }

  /// Packed.
  template <class T>
  [[nodiscard]] Tensor<T> upload(const HostTensor<T>& host) const {
    return upload(host, host.shape());
  }

  /// Throws `InvalidArgument` if `layout` has another shape.
  template <class T>
  [[nodiscard]] Tensor<T> upload(const HostTensor<T>& host, const Layout& layout) const {
    return Tensor<T>(copy_of(data_type_of<T>, host.shape(), host.values().data(), layout));
  }

  /// In a floating-point `type` that is chosen at run time. The values are converted on the host.
  template <class T>
  [[nodiscard]] AnyTensor upload_as(DataType type, const HostTensor<T>& host) const {
    return upload_as(type, host, host.shape());
  }
  template <class T>
  [[nodiscard]] AnyTensor upload_as(DataType type, const HostTensor<T>& host,
                                    const Layout& layout) const {
    return with_float_type(type, [&](auto zero) {
      const auto converted = host.template as<decltype(zero)>();
      return AnyTensor(copy_of(type, host.shape(), converted.values().data(), layout));
    });
  }

  /// Overwrites the elements of a tensor or a view, and none of its gaps.
  template <class T>
  void upload_into(const HostTensor<T>& host, Output<std::decay_t<T>> target) const {
    require_same_shape(host.shape(), target.get().layout());
    write(data_type_of<T>, host.values().data(), target.get());
  }

  /// Waits as `synchronize()` does. Throws `InvalidArgument` unless all of the tensor is written.
  template <class Source, std::enable_if_t<std::is_convertible_v<const Source&, AnyView>, int> = 0>
  [[nodiscard]] auto download(const Source& source) const {
    using T = detail::ElementOf<Source>;
    static_assert(
        !std::is_void_v<T>,
        "safednn: the element type is known only at run time. Name it with download<T>(), "
        "or convert with download_as<T>().");
    return download<T>(AnyView(source));
  }

  /// Also throws unless `source` holds `T`.
  template <class T>
  [[nodiscard]] HostTensor<T> download(const AnyView& source) const {
    check_download(source, data_type_of<T>);
    HostTensor<T> host(source.shape());
    read(source, host.values().data());
    return host;
  }

  /// From any floating-point type. The values are converted on the host.
  template <class T>
  [[nodiscard]] HostTensor<T> download_as(const AnyView& source) const {
    static_assert(is_floating_point(data_type_of<T>),
                  "safednn: download_as() gives float, double, sd::half or sd::bfloat16.");
    return with_float_type(source.type(), [&](auto zero) {
      return download<decltype(zero)>(source).template as<T>();
    });
  }

  [[nodiscard]] const std::shared_ptr<detail::ContextState>& state() const {
    return detail::alive(state_, "Context");
  }

 private:
  explicit Context(std::shared_ptr<detail::ContextState> state) noexcept
      : state_(std::move(state)) {}

  [[nodiscard]] detail::Allocation allocate(DataType type, const Layout& layout, bool zeroed) const;

  [[nodiscard]] detail::Allocation copy_of(DataType type, const Shape& shape, const void* values,
                                           const Layout& layout) const;

  void check_download(const AnyView& source, DataType type) const;

  static void require_same_shape(const Shape& host, const Layout& layout);

  void write(DataType type, const void* values, const AnyView& target) const;

  void read(const AnyView& source, void* values) const;

  std::shared_ptr<detail::ContextState> state_;
};

namespace detail {

/// The seed of the next operation that is built from `seed`, so that no two draw alike.
[[nodiscard]] std::uint64_t next_seed(const Context& gpu, std::uint64_t seed);

}  // namespace detail
}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/planning/context-inl.hpp"
#endif
