#pragma once

// The one check that stands between a caller's tensors and any launch.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/span>
#include <utility>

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

inline void check_host_lengths(const Parameter& expected, const AnyView& view) {
  require(view.device() == no_device, [&] {
    return message(expected.name,
                   " is device memory, but cuDNN reads it on the host. Pass a std::vector.");
  });
  const std::int64_t steps = *expected.longest_on_host;
  for (std::int64_t i = 0; i < view.layout().element_count(); ++i) {
    const std::int32_t length = static_cast<const std::int32_t*>(view.data())[i];
    require(length >= 0 && length <= steps, [&] {
      return message(expected.name, '[', i, "] is ", length, ", but the input has ", steps,
                     " steps. Give lengths from 0 to ", steps, '.');
    });
  }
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
  if (expected.on_host()) return check_host_lengths(expected, view);
  check_home(name, view, device);
  require(is_aligned(ViewAccess::address(view), expected.alignment), [&] {
    const std::size_t actual = alignment_of(view.data());
    return message(name, " is aligned to ", actual, " bytes, but the plan assumes ",
                   expected.alignment, ". Align it, or build with .alignment(", actual, ").");
  });
  if (expected.use() != Use::write) check_written(expected, view);
}

/// A quick look that passes nothing which `check_operand` would refuse, and most of the rest.
inline bool is_plainly_right(const Parameter& expected, const AnyView& view, int device) {
  const auto& storage = ViewAccess::storage(view);
  return !ViewAccess::moved_from(view) && view.type() == expected.type && view.device() == device &&
         !expected.on_host() && is_aligned(ViewAccess::address(view), expected.alignment) &&
         (expected.access == Access::read || view.is_writable()) &&
         (!storage || storage->contents().is_settled()) && view.layout() == expected.layout;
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

/// The addresses from the first element of an operand to past its last.
struct Reach {
  std::uintptr_t begin, end;
  std::size_t operand;
};

/// For two operands whose reaches meet.
inline void check_apart(gsl::span<const Parameter> parameters,
                        gsl::span<const AnyView* const> views, std::size_t out, std::size_t other) {
  if (parameters[out].access == Access::read) std::swap(out, other);
  const AnyView& a = *views[out];
  const AnyView& b = *views[other];
  if (parameters[out].access == Access::read || !overlap(a, b)) return;
  const bool may_be_same =
      parameters[other].may_be_output && parameters[other].type == parameters[out].type;
  const bool same = ViewAccess::address(a) == ViewAccess::address(b) && a.layout() == b.layout();
  require(may_be_same && same, [&] {
    return message(parameters[out].name, " overlaps ", parameters[other].name,
                   " in memory. Give it memory of its own",
                   may_be_same ? ", or make them exactly the same tensor." : ".");
  });
}

/// Checks each view against its parameter, and that none overlaps one that is written. `scratch`
/// has room for a reach of each. Allocates nothing unless it throws.
inline void check_operands(gsl::span<const Parameter> parameters,
                           gsl::span<const AnyView* const> views, int device,
                           gsl::span<Reach> scratch) {
  Reach* const first = scratch.first(views.size()).data();
  Reach* const last = first + views.size();
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (!is_plainly_right(parameters[i], *views[i], device))
      check_operand(parameters, views, i, device);
    const auto begin = reinterpret_cast<std::uintptr_t>(ViewAccess::address(*views[i]));
    first[i] = {begin, begin + span_bytes(*views[i]), i};
  }
  std::sort(first, last, [](const Reach& a, const Reach& b) { return a.begin < b.begin; });
  for (const Reach* a = first; a != last; ++a) {
    for (const Reach* b = a + 1; b != last && b->begin < a->end; ++b)
      check_apart(parameters, views, std::min(a->operand, b->operand),
                  std::max(a->operand, b->operand));
  }
}

/// Checks a call, which may have the caller's `workspace`, against a tensor that the operation
/// keeps. It must write to no part of that, nor read it if the operation `updates` it.
inline void check_spared(const AnyView& kept, bool updates, gsl::span<const Parameter> parameters,
                         gsl::span<const AnyView* const> views, const AnyView* workspace) {
  const auto check_one = [&](const char* name, const AnyView& view) {
    require(!overlap(kept, view), [&] {
      return message(name, " overlaps the ", updates ? "state " : "constant ", kept.shape(),
                     " in memory. Give it memory of its own.");
    });
  };
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (updates || parameters[i].access != Access::read) check_one(parameters[i].name, *views[i]);
  }
  if (workspace != nullptr) check_one("the workspace", *workspace);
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
  const bool may_be_in_place = std::any_of(parameters.begin(), parameters.end(),
                                           [](const Parameter& one) { return one.may_be_output; });
  for (std::size_t i = 0; i < views.size(); ++i) {
    Use use = parameters[i].use();
    for (std::size_t input = 0; may_be_in_place && use == Use::write && input < views.size();
         ++input) {
      if (parameters[input].may_be_output &&
          ViewAccess::address(*views[input]) == ViewAccess::address(*views[i]))
        use = Use::update;
    }
    work.after(*views[i], use);
  }
  if (workspace != nullptr) work.after(*workspace, Use::scratch);
}

}  // namespace safednn::detail
