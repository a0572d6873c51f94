#pragma once

// The one check that stands between a caller's tensors and any launch.

#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <string>

#include "safednn/core/error.hpp"
#include "safednn/core/overlap.hpp"
#include "safednn/cuda/any_view.hpp"

namespace safednn::detail {

enum class Access : std::uint8_t { read, write, accumulate };

/// What a call expects of one operand.
struct Parameter {
  const char* name;
  Access access;
  DataType type;
  Layout layout;
  std::size_t alignment;

  /// The builder's setter that declares this operand's layout, if it has one.
  const char* setter = nullptr;

  /// An input that may be the very same tensor as an output.
  bool may_be_output = false;

  /// Read by the host while the call is enqueued.
  bool on_host = false;
};

inline void check_home(const char* name, const AnyView& view, int device) {
  require(view.device() == device, [&] {
    if (view.device() == no_device) {
      return message(name, " is host memory (", view.data(), "). Copy it to the GPU first, with ",
                     "Context::upload().");
    }
    return message(name, " is on device ", view.device(), ", but the call runs on device ", device,
                   ". Copy it there, or use Context::on_device(", view.device(), ").");
  });
}

inline void check_operand(const Parameter& expected, const AnyView& view, int device) {
  const char* const name = expected.name;
  require(!ViewAccess::moved_from(view),
          [&] { return message(name, " was moved from. Pass the tensor that it was moved to."); });
  require(view.type() == expected.type, [&] {
    return message(name, " holds ", view.type(), ", but ", expected.type, " is expected. Convert ",
                   "it, or build the operation for ", view.type(), '.');
  });
  require(view.layout() == expected.layout, [&] {
    const bool same_shape = view.shape() == expected.layout.shape();
    return message(
        name, " is ", view.layout(), same_shape && view.layout().is_packed() ? " packed" : "",
        ", but ", expected.layout, same_shape && expected.layout.is_packed() ? " packed" : "",
        " is expected. Pass a tensor with that layout",
        expected.setter ? message(", or build with .", expected.setter, "(layout).") : ".");
  });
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
  require(is_aligned(view.data(), expected.alignment), [&] {
    const std::size_t actual = alignment_of(view.data());
    return message(name, " is aligned to ", actual, " bytes, but the plan assumes ",
                   expected.alignment, ". Align it, or build with .alignment(", actual, ").");
  });
  require(expected.access == Access::write || view.is_written(), [&] {
    return message(name, ' ', view.shape(), " is read, but nothing has written it. Fill it first ",
                   "(upload(), zeros(), another operation), or write through mutable_data().");
  });
}

inline bool overlap(const AnyView& a, const AnyView& b) {
  const auto first = [](const AnyView& view) {
    return reinterpret_cast<std::intptr_t>(view.data());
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
  for (std::size_t i = 0; i < views.size(); ++i) check_operand(parameters[i], *views[i], device);
  for (std::size_t out = 0; out < views.size(); ++out) {
    if (parameters[out].access == Access::read) continue;
    for (std::size_t other = 0; other < views.size(); ++other) {
      const AnyView& a = *views[out];
      const AnyView& b = *views[other];
      if (other == out || !overlap(a, b)) continue;
      const bool may_be_same =
          parameters[other].may_be_output && parameters[other].type == parameters[out].type;
      const bool same = a.data() == b.data() && a.type() == b.type() && a.layout() == b.layout();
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
              is_aligned(workspace.data(), allocation_alignment),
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

/// Tells the tensor behind `view` that work on it was enqueued on `stream`.
inline void note_use(const AnyView& view, Access access, cudaStream_t stream) {
  const auto& storage = ViewAccess::storage(view);
  if (!storage || view.shape().empty()) return;
  if (access != Access::read) storage->mark_written();
  storage->used_on(stream);
}

}  // namespace safednn::detail
