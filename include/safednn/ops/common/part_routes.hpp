#pragma once

// The route of `concat`, `split` and their gradients: a copy of each part.

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "safednn/detail/planner/call_definition.hpp"
#include "safednn/specs/parts.hpp"

namespace safednn::detail {

enum class CopyInto : std::uint8_t { whole, parts };

/// Adds to what it writes if the call accumulates.
inline void add_part_route(CallDefinition& call, const Parts& parts, const TensorRef& whole,
                           std::vector<TensorRef> tensors, CopyInto target) {
  if (whole.shape().empty()) return add_empty_route(call, whole);
  call.route(
      "elementwise", [=, tensors = std::move(tensors), adds = call.accumulates()](Route& route) {
        std::vector<KernelCall> copies;
        for (std::size_t i = 0; i < tensors.size(); ++i) {
          if (tensors[i].shape().empty()) continue;
          TensorRef from = tensors[i];
          TensorRef to = whole.narrowed(parts.axis(), parts.start(i), from.shape()[parts.axis()]);
          if (target == CopyInto::parts) std::swap(from, to);
          copies.push_back(adds ? map_kernel(to, "x0 + x1", {from, to}) : copy_kernel(from, to));
        }
        for (const KernelCall& launch : in_few_launches(copies))
          route.add(kernel_step("copy", launch));
      });
}

}  // namespace safednn::detail
