#pragma once

#include <string_view>

namespace safednn::detail {

/// Names the arguments that a graph's passes look for. It needs no RTTI, and unlike an address it
/// is the same in every shared library.
template <class Arguments>
inline constexpr std::string_view tag_of{};

}  // namespace safednn::detail
