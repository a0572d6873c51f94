#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <ostream>
#include <string_view>

#include "safednn/core/config.hpp"

namespace safednn::detail {

/// One of cuDNN's engines and its knobs, spelt as in cuDNN's logs: "eng7_k2=0_k24=2". Or
/// one of the descriptor API's algorithms: "algo1".
struct EngineId {
  std::int64_t index = 0;
  std::map<std::int64_t, std::int64_t> knobs;
  bool is_algorithm = false;

  [[nodiscard]] static std::optional<EngineId> parse(std::string_view text);

  /// 0 for a knob that is not set.
  [[nodiscard]] std::int64_t knob(std::int64_t type) const;

  /// Whether `other` is this engine, with at least these knobs.
  [[nodiscard]] bool covers(const EngineId& other) const;

  friend std::ostream& operator<<(std::ostream& out, const EngineId& id);
};

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/specs/engine_id-inl.hpp"
#endif
