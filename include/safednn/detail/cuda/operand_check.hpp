#pragma once

// The one check that stands between a caller's tensors and any launch.

#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <string>

#include "safednn/core/error.hpp"
#include "safednn/core/overlap.hpp"
#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/cuda/operand_advice.hpp"
#include "safednn/detail/cuda/parameter.hpp"
#include "safednn/detail/cuda/work.hpp"

namespace safednn::detail {

inline void check_home(const char* name, const AnyView& view, int device) {
  require(view.device() == device, [&] {
    if (view.device() == no_device) {
      return message(name, " is host memory, or device memory that has been freed (", view.data(),
                     "). Copy host values to the GPU first, with Context::upload(), and free ",
                     "device memory only after its last use.");
    }
    return message(name, " is on device ", view.device(), ", but the call runs on device ", device,
                   ". Copy it there, or use Context::on_device(", view.device(), ").");
  });
}

/// Inside a `CudaGraph`'s function, an earlier recorded call may be what writes it. The graph's
/// first replay checks that.
inline void check_written(const Parameter& expected, const AnyView& view) {
  const auto& storage = ViewAccess::storage(view);
  if (!storage || storage->contents().is_written(ViewAccess::place(view), expected.use())) return;
  require(storage->has_recorded_write && Capture::current() != nullptr,
          [&] { return describe_unwritten(expected.name, view); });
}

/// Checks operand number `i` of a call.
inline void check_operand(gsl::span<const Parameter> parameters,
                          gsl::span<const AnyView* const> views, std::size_t i, int device) {
  const Parameter& expected = parameters[i];
  const AnyView& view = *views[i];
  const char* const name = expected.name;
  require(!ViewAccess::moved_from(view),
          [&] { return message(name, " was moved from. Pass the tensor that it was moved to."); });
  require(view.type() == expected.type, [&] { return describe_wrong_type(parameters, views, i); });
  require(view.layout() == expected.layout,
          [&] { return describe_wrong_layout(parameters, views, i); });
  require(expected.access == Access::read || view.is_writable(), [&] {
    return message(name, " is written, but its view is read-only. Pass one that is not const.");
  });
  if (view.shape().empty()) return;
  if (expected.on_host) {
    return require(view.device() == no_device, [&] {
      return message(name,
                     " is device memory, but cuDNN reads it on the host. Pass a std::vector.");
    });
  }
  check_home(name, view, device);
  require(is_aligned(ViewAccess::address(view), expected.alignment), [&] {
    const std::size_t actual = alignment_of(view.data());
    return message(name, " is aligned to ", actual, " bytes, but the plan assumes ",
                   expected.alignment, ". Align it, or build with .alignment(", actual, ").");
  });
  if (expected.access != Access::write) check_written(expected, view);
}

inline void check_operand(const Parameter& expected, const AnyView& view, int device) {
  const AnyView* const only = &view;
  check_operand({&expected, 1}, {&only, 1}, 0, device);
}

inline bool overlap(const AnyView& a, const AnyView& b) {
  const auto first = [](const AnyView& view) {
    return reinterpret_cast<std::intptr_t>(ViewAccess::address(view));
  };
  const auto bytes = [](const AnyView& view) {
    return static_cast<std::int64_t>(span_bytes(view));
  };
  const std::int64_t distance = first(b) - first(a);
  if (distance >= bytes(a) || -distance >= bytes(b)) return false;
  return overlap(a.layout(), size_of(a.type()), b.layout(), size_of(b.type()), distance);
}

/// Checks each view against its parameter, and that none overlaps one that is written.
/// Allocates nothing unless it throws.
inline void check_operands(gsl::span<const Parameter> parameters,
                           gsl::span<const AnyView* const> views, int device) {
  for (std::size_t i = 0; i < views.size(); ++i) check_operand(parameters, views, i, device);
  for (std::size_t out = 0; out < views.size(); ++out) {
    if (parameters[out].access == Access::read) continue;
    for (std::size_t other = 0; other < views.size(); ++other) {
      const AnyView& a = *views[out];
      const AnyView& b = *views[other];
      if (other == out || !overlap(a, b)) continue;
      const bool may_be_same =
          parameters[other].may_be_output && parameters[other].type == parameters[out].type;
      const bool same = ViewAccess::address(a) == ViewAccess::address(b) && a.type() == b.type() &&
                        a.layout() == b.layout();
      require(may_be_same && same, [&] {
        return message(parameters[out].name, " overlaps ", parameters[other].name,
                       " in memory. Give it memory of its own",
                       may_be_same ? ", or make them exactly the same tensor." : ".");
      });
    }
  }
}

/// Checks that a call, which may have the caller's `workspace`, writes to no part of `constant`.
inline void check_spared(const AnyView& constant, gsl::span<const Parameter> parameters,
                         gsl::span<const AnyView* const> views, const AnyView* workspace) {
  const auto check_apart = [&](const char* name, const AnyView& written) {
    require(!overlap(constant, written), [&] {
      return message(name, " overlaps the constant ", constant.shape(),
                     " in memory. Give it memory of its own.");
    });
  };
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (parameters[i].access != Access::read) check_apart(parameters[i].name, *views[i]);
  }
  if (workspace != nullptr) check_apart("the workspace", *workspace);
}

/// Checks the caller's workspace for a call that needs `needed` bytes of it.
inline void check_workspace(const AnyView& workspace, std::size_t needed,
                            gsl::span<const Parameter> parameters,
                            gsl::span<const AnyView* const> views, int device) {
  if (needed == 0) return;
  const std::size_t bytes = span_bytes(workspace);
  require(bytes >= needed, [&] {
    return message("the workspace has ", bytes, " bytes, but the call needs ", needed,
                   ". Allocate workspace_bytes(), or build with Policy().workspace_limit(", bytes,
                   ").");
  });
  check_home("the workspace", workspace, device);
  require(workspace.is_writable() && workspace.layout().is_dense() &&
              is_aligned(ViewAccess::address(workspace), allocation_alignment),
          [&] {
            return message("the workspace at ", workspace.data(), " must be writable, without ",
                           "gaps, and aligned to ", allocation_alignment,
                           " bytes. Pass the start of an allocation.");
          });
  for (std::size_t i = 0; i < views.size(); ++i) {
    require(!overlap(workspace, *views[i]), [&] {
      return message("the workspace overlaps ", parameters[i].name,
                     " in memory. Give it memory of its own.");
    });
  }
}

/// Has `work` wait for a call's operands, and for the caller's `workspace` if there is one.
inline void before_call(const Work& work, gsl::span<const Parameter> parameters,
                        gsl::span<const AnyView* const> views, const AnyView* workspace) {
  for (std::size_t i = 0; i < views.size(); ++i) work.before(*views[i], parameters[i].use());
  if (workspace != nullptr) work.before(*workspace, Use::scratch);
}

/// Tells them what the call has done. A result that is also an input was updated in place.
inline void after_call(const Work& work, gsl::span<const Parameter> parameters,
                       gsl::span<const AnyView* const> views, const AnyView* workspace) {
  for (std::size_t i = 0; i < views.size(); ++i) {
    Use use = parameters[i].use();
    for (std::size_t input = 0; use == Use::write && input < views.size(); ++input) {
      if (parameters[input].may_be_output &&
          ViewAccess::address(*views[input]) == ViewAccess::address(*views[i]))
        use = Use::update;
    }
    work.after(*views[i], use);
  }
  if (workspace != nullptr) work.after(*workspace, Use::scratch);
}

}  // namespace safednn::detail
