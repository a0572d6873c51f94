#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cuda/operand_check.hpp"
#include "safednn/detail/cudnn/installation.hpp"
#include "safednn/detail/jit/kernel_cache.hpp"
#include "safednn/detail/kernels/map.hpp"
#include "safednn/detail/planner/shared_workspace.hpp"
#include "safednn/detail/planner/thread_guard.hpp"
#include "safednn/io/plan_cache.hpp"
#include "safednn/planning/report.hpp"

namespace safednn::detail {

/// What a context shares with the operations built on it, which may outlive it.
struct ContextState {
  ContextState(Handle its_handle, std::shared_ptr<MemoryResource> resource)
      : handle(std::move(its_handle)),
        allocator(handle.stream(), std::move(resource)),
        kernels(handle.device()),
        gpu_name(device_name(handle.device())),
        machine(describe_machine(handle.device())) {}

  ContextState(const ContextState&) = delete;
  ContextState& operator=(const ContextState&) = delete;

  /// Its kernels must not be unloaded while they run.
  ~ContextState() {
    if (is_exiting()) return;
    if (kernels.size() > 0) handle.stream().timeline().drain();
    await_other_streams();
    GraphHoldings::release_abandoned();
  }

  /// The caller may have destroyed those, so this waits for the whole device.
  void await_other_streams() noexcept {
    if (!std::exchange(has_used_other_streams, false)) return;
    const auto scope = handle.stream().scope();
    wait_for_device();
  }

  void reserve_workspace(std::size_t bytes) { workspace.reserve(allocator, bytes); }
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace.bytes(); }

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
    await_other_streams();
    kernels.unload_spare();
    kernels_in_use = kernels.size();
  }

  ThreadGuard::Holder user{};

  /// With the caller, who could change its stream. Asking costs a hundredth of a launch.
  bool handle_is_shared = true;
  bool has_used_other_streams = false;
  bool has_verified = false;  ///< Its memory resource may then hold on to the operands of that.

  Handle handle;
  Allocator allocator;
  KernelCache kernels;
  std::string gpu_name;
  std::string machine;
  std::function<void(const TuningProgress&)> on_tuning;
  unsigned long long libraries_checked = 0;
  std::size_t kernels_in_use = 0;  ///< When the spare ones were last unloaded.
  SharedWorkspace workspace;
  PlanCache verdicts = PlanCache::in_memory(4 << 20);  ///< The `Proof`'s.
  std::optional<std::size_t> cublas;  ///< A version to take cuBLASLt for. Only tests set it.
  FaultRecord* faults = handle.stream().timeline().faults();
  std::map<std::uint64_t, std::uint64_t> seeds_used;
};

inline void check_own(const ContextState& context, const char* call, const char* name,
                      const AnyView& view, DataType type, Access access) {
  with_error_prefix(call, [&] {
    check_operand({name, access, type, view.layout(), size_of(type)}, view,
                  context.handle.device());
  });
}

inline void repack(ContextState& context, const AnyView& from, const AnyView& to) {
  const std::size_t alignment = size_of(from.type());
  const KernelCall call = copy_kernel({0, from.type(), from.layout(), alignment},
                                      {1, to.type(), to.layout(), alignment});
  const std::array buffers{ViewAccess::address(from), ViewAccess::address(to)};
  const auto scope = context.handle.stream().scope();
  const Work work(context.handle.stream().get());
  work.before(from, Use::read);
  work.before(to, Use::write);
  context.kernels.get(call)->launch(call, {buffers}, context.handle.stream().get());
  work.after(from, Use::read);
  work.after(to, Use::write);
}

}  // namespace safednn::detail
