#pragma once

// Gradients of a `Graph`, as more of its symbols. safednn.hpp leaves this header out.

#include "safednn/core/hide_macros.hpp"  // First.

#include <vector>

#include "safednn/graph/graph.hpp"

namespace safednn {

/// The gradient of the scalar `y` with respect to each of the `xs`, in that one's type and shape.
/// They are inputs, parameters, constants, state or results, but no views. Throws
/// `InvalidArgument`, and leaves the graph as it was, if `y` does not depend on one, or does so
/// through an operation that has no gradient.
[[nodiscard]] std::vector<Symbol> gradients(const Symbol& y, const std::vector<Symbol>& xs,
                                            SourceLocation where = SourceLocation::current());

/// The same for a `y` of any shape, whose own gradient is `dy`.
[[nodiscard]] std::vector<Symbol> gradients(const Symbol& y, const Symbol& dy,
                                            const std::vector<Symbol>& xs,
                                            SourceLocation where = SourceLocation::current());

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/training/gradients-inl.hpp"
#endif

#include "safednn/core/restore_macros.hpp"
