#pragma once

// The checks of a layer's weights when it is built. They look at the values too: memory behind a
// raw pointer keeps no record of writes, but fresh memory is usually zero.

#include <cstdint>
#include <string>

#include "safednn/planning/context.hpp"

namespace safednn::detail {

/// Throws `InvalidArgument` unless `weight` is a packed `shape` of `type`. Needs no GPU.
void check_weight_layout(const std::string& name, const AnyView& weight, DataType type,
                         const Shape& shape);

/// Many weights are zero on purpose. One that all of a layer's input passes through is not.
enum class Zeros : std::uint8_t { allowed, refused };

/// Throws `InvalidArgument` for a packed `weight` that is unwritten, not finite, or all zero
/// against `zeros`. It waits for the stream, so during a capture it leaves all to the calls.
void check_weight(const Context& gpu, const std::string& name, const AnyView& weight, Zeros zeros);

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/common/weight_values-inl.hpp"
#endif
