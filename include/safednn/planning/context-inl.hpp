#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "safednn/core/philox.hpp"
#include "safednn/detail/cuda/transfer.hpp"
#include "safednn/detail/planner/context_state.hpp"
#include "safednn/planning/context.hpp"

namespace safednn {

SAFEDNN_INLINE Context Context::on_stream(Stream stream, std::shared_ptr<MemoryResource> resource) {
  detail::require_recent_device(stream.device());  // cuDNN would only give a status.
  Context context = on_handle(Handle(std::move(stream)), std::move(resource));
  context.state_->handle_is_shared = false;
  return context;
}

SAFEDNN_INLINE Context Context::on_handle(const Handle& handle,
                                          std::shared_ptr<MemoryResource> resource) {
  detail::require_recent_device(handle.device());
  const auto state = std::make_shared<detail::ContextState>(handle.share(), std::move(resource));
  state->allocator.heap().before_release = [weak = std::weak_ptr(state)] {
    if (const auto context = weak.lock()) {
      const detail::ThreadGuard guard(context->user);
      context->workspace.shrink(context->allocator);
    }
  };
  return Context(state);
}

SAFEDNN_INLINE const Handle& Context::handle() const {
  const detail::ThreadGuard guard(state()->user);
  state()->handle_is_shared = true;
  return state()->handle;
}

SAFEDNN_INLINE const Allocator& Context::allocator() const { return state()->allocator; }

SAFEDNN_INLINE std::size_t Context::workspace_bytes() const { return state()->workspace_bytes(); }

SAFEDNN_INLINE void Context::synchronize() const {
  allocator().heap().collect();
  stream().synchronize();
}

SAFEDNN_INLINE void Context::use_cache(const PlanCache& cache) {
  const detail::ThreadGuard guard(state()->user);
  state()->handle.use_cache(cache);
}

SAFEDNN_INLINE void Context::on_tuning(std::function<void(const TuningProgress&)> observer) {
  const detail::ThreadGuard guard(state()->user);
  state()->on_tuning = std::move(observer);
}

SAFEDNN_INLINE detail::Allocation Context::allocate(DataType type, const Layout& layout,
                                                    bool zeroed) const {
  const detail::ThreadGuard guard(state()->user);
  detail::require_writable("a tensor", layout);
  AnyView view = detail::ViewAccess::allocate(allocator(), type, layout);
  if (zeroed) detail::fill_with_zeros(stream(), view);
  return {std::move(view)};
}

SAFEDNN_INLINE detail::Allocation Context::copy_of(DataType type, const Shape& shape,
                                                   const void* values, const Layout& layout) const {
  require_same_shape(shape, layout);
  const detail::ThreadGuard guard(state()->user);
  detail::Allocation copy = allocate(type, layout, /*zeroed=*/false);
  detail::copy_from_host(stream(), values, copy.view);
  return copy;
}

SAFEDNN_INLINE void Context::check_download(const AnyView& source, DataType type) const {
  check_own(*state(), "download", "the tensor", source, type, detail::Access::read);
}

SAFEDNN_INLINE void Context::require_same_shape(const Shape& host, const Layout& layout) {
  detail::require(host == layout.shape(), [&] {
    return detail::message("upload: the values are ", host, ", but the layout is ", layout.shape(),
                           ". Give both in logical order (N,C,spatial...).");
  });
}

SAFEDNN_INLINE void Context::write(DataType type, const void* values, const AnyView& target) const {
  const detail::ThreadGuard guard(state()->user);
  check_own(*state(), "upload", "the target", target, type, detail::Access::write);
  if (target.layout().is_dense()) {
    detail::copy_from_host(stream(), values, target);
  } else {
    detail::require_writable("upload: the target", target.layout());
    const AnyView packed = detail::ViewAccess::allocate(allocator(), type, target.shape());
    detail::copy_from_host(stream(), values, packed);
    repack(*state(), packed, target);
  }
}

SAFEDNN_INLINE void Context::read(const AnyView& source, void* values) const {
  const detail::ThreadGuard guard(state()->user);
  if (source.layout().span() / 4 <= source.layout().element_count() + (1 << 16)) {
    detail::copy_to_host(stream(), source, values);
  } else {  // The gaps of a thin slice are not worth copying to the host.
    const AnyView packed = detail::ViewAccess::allocate(allocator(), source.type(), source.shape());
    repack(*state(), source, packed);
    detail::copy_to_host(stream(), packed, values);
  }
  detail::after_download(source, allocator());
}

namespace detail {

SAFEDNN_INLINE std::uint64_t next_seed(const Context& gpu, std::uint64_t seed) {
  const ThreadGuard guard(gpu.state()->user);
  const std::uint64_t earlier = gpu.state()->seeds_used[seed]++;
  if (earlier == 0) return seed;
  return std::uint64_t{philox(~seed, 2 * earlier)} << 32 | philox(~seed, 2 * earlier + 1);
}

}  // namespace detail

}  // namespace safednn
