#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "safednn/core/host_tensor.hpp"
#include "safednn/core/philox.hpp"
#include "safednn/cuda/operand.hpp"
#include "safednn/cuda/tensor.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cuda/transfer.hpp"
#include "safednn/detail/jit/kernel_cache.hpp"
#include "safednn/detail/kernels/map.hpp"
#include "safednn/detail/planner/shared_workspace.hpp"
#include "safednn/detail/planner/thread_guard.hpp"
#include "safednn/planning/plan_cache.hpp"
#include "safednn/planning/report.hpp"

namespace safednn {
namespace detail {

/// What a context shares with the operations built on it, which may outlive it.
struct ContextState {
  ContextState(Handle its_handle, std::shared_ptr<MemoryResource> resource)
      : handle(std::move(its_handle)),
        allocator(handle.stream(), std::move(resource)),
        kernels(handle.device()),
        gpu_name(device_name(handle.device())),
        machine(describe_machine()) {}

  ContextState(const ContextState&) = delete;
  ContextState& operator=(const ContextState&) = delete;

  /// Its kernels must not be unloaded while they run.
  ~ContextState() {
    if (kernels.size() > 0 && !is_exiting) handle.stream().timeline().drain();
    if (!is_exiting) GraphHoldings::release_abandoned();
  }

  void reserve_workspace(std::size_t bytes) { workspace.reserve(allocator, bytes); }
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace.bytes(); }

  /// The seed of the next operation that is built from `seed`, so that no two draw alike.
  [[nodiscard]] std::uint64_t next_seed(std::uint64_t seed) {
    const ThreadGuard guard(user);
    const std::uint64_t earlier = seeds_used[seed]++;
    if (earlier == 0) return seed;
    return std::uint64_t{philox(~seed, 2 * earlier)} << 32 | philox(~seed, 2 * earlier + 1);
  }

  /// Work on any other stream would race with the allocations and the workspace.
  void require_own_stream() const {
    require(!handle_is_shared || handle.current_stream() == handle.stream().get(), [] {
      return "the cuDNN handle is no longer on the context's stream. Set it back with "
             "cudnnSetStream, or make a context for each stream.";
    });
  }

  /// Planning loads more of cuDNN, which may come from another installation.
  void require_compatible_libraries() {
    const unsigned long long loaded = libraries_loaded();
    if (loaded != libraries_checked) require_compatible_cudnn();
    libraries_checked = loaded;
  }

  /// Bounds the kernels that are kept for the sake of later builds.
  void unload_spare_kernels() {
    constexpr std::size_t most_spare = 256;
    if (kernels.size() < kernels_in_use + most_spare) return;
    handle.stream().wait();
    kernels.unload_spare();
    kernels_in_use = kernels.size();
  }

  /// All of the hardware and the software that a cached choice depends on.
  [[nodiscard]] std::string describe_machine() const {
    int runtime = 0;
    safednn::check(cudaRuntimeGetVersion(&runtime), "cudaRuntimeGetVersion");
    return message(gpu_name, " (sm_", architecture_of(handle.device()), ", ",
                   device_attribute(cudaDevAttrMultiProcessorCount, handle.device()),
                   " SMs), cuDNN ", version_text(cudnnGetVersion()), ", CUDA ", runtime,
                   ", driver ", driver_version());
  }

  ThreadGuard::Holder user{};

  /// With the caller, who could change its stream. Asking costs a hundredth of a launch.
  bool handle_is_shared = true;

  Handle handle;
  Allocator allocator;
  KernelCache kernels;
  std::string gpu_name;
  std::string machine;
  std::optional<PlanCache> cache;
  std::function<void(const TuningProgress&)> on_tuning;
  unsigned long long libraries_checked = 0;
  std::size_t kernels_in_use = 0;  ///< When the spare ones were last unloaded.
  SharedWorkspace workspace;
  FaultRecord* faults = handle.stream().timeline().faults();
  std::map<std::uint64_t, std::uint64_t> seeds_used;
};

}  // namespace detail

/// A GPU to work on: a stream, a cuDNN handle, a memory resource, and the workspace that its
/// operations share. Move-only. Serves one thread at a time, and refuses a second with
/// `InvalidArgument`. Throws `NoDevice` if there is no GPU.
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
                                         std::shared_ptr<MemoryResource> resource = nullptr) {
    Context context = on_handle(Handle(std::move(stream)), std::move(resource));
    context.state_->handle_is_shared = false;
    return context;
  }

  /// On the caller's stream, which must exist while the context, or anything that it made, is used.
  [[nodiscard]] static Context on_stream(cudaStream_t stream,
                                         std::shared_ptr<MemoryResource> resource = nullptr) {
    return on_stream(Stream::wrap(stream), std::move(resource));
  }

  [[nodiscard]] static Context on_handle(const Handle& handle,
                                         std::shared_ptr<MemoryResource> resource = nullptr) {
    const auto state = std::make_shared<detail::ContextState>(handle.share(), std::move(resource));
    state->allocator.heap().before_release = [weak = std::weak_ptr(state)] {
      if (const auto context = weak.lock()) {
        const detail::ThreadGuard guard(context->user);
        context->workspace.shrink(context->allocator);
      }
    };
    return Context(state);
  }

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
  [[nodiscard]] const Handle& handle() const {
    const detail::ThreadGuard guard = guard_thread();
    state()->handle_is_shared = true;
    return state()->handle;
  }
  [[nodiscard]] const Allocator& allocator() const { return state()->allocator; }
  operator const Allocator&() const { return allocator(); }

  /// The size of the shared workspace: the most that any operation built here has needed, since
  /// `allocator().release_unused()`.
  [[nodiscard]] std::size_t workspace_bytes() const { return state()->workspace_bytes(); }

  /// Waits for the stream. Throws `InvalidArgument` if its work met a label, an index or a length
  /// that is out of range.
  void synchronize() const {
    allocator().heap().collect();
    stream().synchronize();
  }

  /// From now on, building looks in `cache` first, and adds what it chooses.
  void use_cache(const PlanCache& cache) {
    static_cast<void>(cache.is_read_only());  // Throws if it was moved from.
    const detail::ThreadGuard guard = guard_thread();
    state()->cache = cache;
  }

  /// From now on, tuning tells `observer` how it goes. What that throws ends the build.
  void on_tuning(std::function<void(const TuningProgress&)> observer) {
    const detail::ThreadGuard guard = guard_thread();
    state()->on_tuning = std::move(observer);
  }

  /// Refused as an input until something has written it.
  template <class T>
  [[nodiscard]] Tensor<T> uninitialized(const Layout& layout) const {
    return allocate<T>(data_type_of<T>, layout, /*zeroed=*/false);
  }
  [[nodiscard]] AnyTensor uninitialized(DataType type, const Layout& layout) const {
    return allocate<void>(type, layout, /*zeroed=*/false);
  }

  template <class T>
  [[nodiscard]] Tensor<T> zeros(const Layout& layout) const {
    return allocate<T>(data_type_of<T>, layout, /*zeroed=*/true);
  }
  [[nodiscard]] AnyTensor zeros(DataType type, const Layout& layout) const {
    return allocate<void>(type, layout, /*zeroed=*/true);
  }

  /// Packed.
  template <class T>
  [[nodiscard]] Tensor<T> upload(const HostTensor<T>& host) const {
    return upload(host, host.shape());
  }

  /// Throws `InvalidArgument` if `layout` has another shape.
  template <class T>
  [[nodiscard]] Tensor<T> upload(const HostTensor<T>& host, const Layout& layout) const {
    require_same_shape(host.shape(), layout);
    const detail::ThreadGuard guard = guard_thread();
    Tensor<T> tensor = uninitialized<T>(layout);
    detail::copy_from_host(stream(), host.values().data(), tensor);
    return tensor;
  }

  /// In a floating-point `type` that is chosen at run time. The values are converted on the host.
  template <class T>
  [[nodiscard]] AnyTensor upload_as(DataType type, const HostTensor<T>& host) const {
    return upload_as(type, host, host.shape());
  }
  template <class T>
  [[nodiscard]] AnyTensor upload_as(DataType type, const HostTensor<T>& host,
                                    const Layout& layout) const {
    require_same_shape(host.shape(), layout);
    const detail::ThreadGuard guard = guard_thread();
    return with_float_type(type, [&](auto zero) {
      AnyTensor tensor = uninitialized(type, layout);
      const auto converted = host.template as<decltype(zero)>();
      detail::copy_from_host(stream(), converted.values().data(), tensor);
      return tensor;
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
    check_own("download", "the tensor", source, data_type_of<T>, detail::Access::read);
    HostTensor<T> host(source.shape());
    read(source, host.values().data());
    detail::after_download(source, allocator());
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

  [[nodiscard]] detail::ThreadGuard guard_thread() const {
    return detail::ThreadGuard(state()->user);
  }

  template <class T>
  [[nodiscard]] Tensor<T> allocate(DataType type, const Layout& layout, bool zeroed) const {
    const detail::ThreadGuard guard = guard_thread();
    Tensor<T> tensor(allocator(), type, layout);
    if (zeroed) detail::fill_with_zeros(stream(), tensor);
    return tensor;
  }

  static void require_same_shape(const Shape& host, const Layout& layout) {
    detail::require(host == layout.shape(), [&] {
      return detail::message("upload: the values are ", host, ", but the layout is ",
                             layout.shape(), ". Give both in logical order (N,C,spatial...).");
    });
  }

  void check_own(const char* call, const char* name, const AnyView& view, DataType type,
                 detail::Access access) const {
    detail::with_error_prefix(call, [&] {
      detail::check_operand({name, access, type, view.layout(), size_of(type)}, view, device());
    });
  }

  void write(DataType type, const void* values, const AnyView& target) const {
    const detail::ThreadGuard guard = guard_thread();
    check_own("upload", "the target", target, type, detail::Access::write);
    if (target.layout().is_dense()) {
      detail::copy_from_host(stream(), values, target);
    } else {
      detail::require_writable("upload: the target", target.layout());
      const AnyView packed = detail::ViewAccess::allocate(allocator(), type, target.shape());
      detail::copy_from_host(stream(), values, packed);
      repack(packed, target);
    }
  }

  /// The gaps of a thin slice are not worth copying to the host.
  void read(const AnyView& source, void* values) const {
    const detail::ThreadGuard guard = guard_thread();
    if (source.layout().span() / 4 <= source.layout().element_count() + (1 << 16)) {
      return detail::copy_to_host(stream(), source, values);
    }
    const AnyView packed = detail::ViewAccess::allocate(allocator(), source.type(), source.shape());
    repack(source, packed);
    detail::copy_to_host(stream(), packed, values);
  }

  void repack(const AnyView& from, const AnyView& to) const {
    const std::size_t alignment = size_of(from.type());
    const detail::KernelCall call = detail::copy_kernel({0, from.type(), from.layout(), alignment},
                                                        {1, to.type(), to.layout(), alignment});
    const std::array buffers{detail::ViewAccess::address(from), detail::ViewAccess::address(to)};
    const auto scope = stream().scope();
    const detail::Work work(stream().get());
    work.before(from, detail::Use::read);
    work.before(to, detail::Use::write);
    state()->kernels.get(call)->launch(call, {buffers}, stream().get());
    work.after(from, detail::Use::read);
    work.after(to, detail::Use::write);
  }

  std::shared_ptr<detail::ContextState> state_;
};

}  // namespace safednn
