#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <ostream>
#include <string_view>

#include "safednn/detail/core/text.hpp"
#include "safednn/specs/engine_id.hpp"

namespace safednn::detail {

SAFEDNN_INLINE std::optional<EngineId> EngineId::parse(std::string_view text) {
  const auto natural = [](std::string_view digits) {
    const std::int64_t value = parse_integer(digits).value_or(-1);
    return value <= std::numeric_limits<int>::max() ? value : -1;
  };
  if (take_prefix(text, "algo"))
    return natural(text) >= 0 ? std::optional(EngineId{natural(text), {}, true}) : std::nullopt;
  if (!take_prefix(text, "eng")) return std::nullopt;
  EngineId id{natural(take_field(text, '_')), {}};
  while (take_prefix(text, "k")) {
    const std::int64_t type = natural(take_field(text, '='));
    const auto value = parse_integer(take_field(text, '_'));
    if (type < 0 || !value) return std::nullopt;
    id.knobs[type] = *value;
  }
  if (id.index < 0 || !text.empty()) return std::nullopt;
  return id;
}

SAFEDNN_INLINE std::int64_t EngineId::knob(std::int64_t type) const {
  const auto found = knobs.find(type);
  return found != knobs.end() ? found->second : 0;
}

SAFEDNN_INLINE bool EngineId::covers(const EngineId& other) const {
  return index == other.index && is_algorithm == other.is_algorithm &&
         std::includes(other.knobs.begin(), other.knobs.end(), knobs.begin(), knobs.end());
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const EngineId& id) {
  out << (id.is_algorithm ? "algo" : "eng") << id.index;
  for (const auto& [type, value] : id.knobs) out << "_k" << type << '=' << value;
  return out;
}

}  // namespace safednn::detail
