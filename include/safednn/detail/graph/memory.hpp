#pragma once

// Where the results of a graph's pieces lie in the workspace.

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/detail/graph/piece_call.hpp"

namespace safednn::detail {

/// Hands out ranges of a buffer that grows as needed, and takes them back.
class RangePool {
 public:
  /// The smallest gap that fits, or else the end.
  [[nodiscard]] std::size_t take(std::size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool ends_in_gap = !gaps_.empty() && end_of(*gaps_.rbegin()) == size_;
      const std::size_t lacking = bytes - (ends_in_gap ? gaps_.rbegin()->second : 0);
      give_back(std::exchange(size_, size_ + lacking), lacking);
      best = std::prev(gaps_.end());
    }
    const auto [offset, length] = *best;
    gaps_.erase(best);
    if (length > bytes) gaps_[offset + bytes] = length - bytes;
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (const auto next = std::next(gap); next != gaps_.end() && end_of(*gap) == next->first) {
      gap->second += next->second;
      gaps_.erase(next);
    }
    if (gap != gaps_.begin() && end_of(*std::prev(gap)) == offset) {
      std::prev(gap)->second += gap->second;
      gaps_.erase(gap);
    }
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  using Gaps = std::map<std::size_t, std::size_t>;  // From an offset to a length.

  static std::size_t end_of(const Gaps::value_type& gap) noexcept { return gap.first + gap.second; }

  Gaps gaps_;
  std::size_t size_ = 0;
};

/// Each result keeps its range from the first piece that writes into it to the last one that reads
/// it. That one may write its own result there, which also keeps the data in the GPU's cache.
class Intermediates {
 public:
  Intermediates(const GraphNodes& graph, const std::vector<PieceCall>& calls) {
    const auto allocation = [&](ValueId id) { return graph.allocation(id).first; };
    std::vector<std::size_t> uses_left(graph.values.size());
    for (const PieceCall& call : calls) {
      for (const ValueId id : call.operands) ++uses_left[allocation(id)];
    }
    for (const PieceCall& call : calls) {
      std::optional<ValueId> heir;
      for (std::size_t i = 0; i < call.operands.size(); ++i) {
        const ValueId result = allocation(call.operands[i]);
        if (call.definition.parameters()[i].role != Role::result || graph[result].is_output ||
            graph.producer(result) == nullptr || holds(result))
          continue;
        const std::optional<ValueId> reused = heir || result != call.operands[i]
                                                  ? std::nullopt
                                                  : overwritable(graph, call, result, uses_left);
        offsets_[result] = reused ? offsets_.at(*reused) : pool_.take(bytes_of(graph[result]));
        if (reused) heir = reused;
      }
      for (const ValueId id : call.operands) {
        const ValueId whole = allocation(id);
        if (--uses_left[whole] == 0 && whole != heir && holds(whole))
          pool_.give_back(offsets_.at(whole), bytes_of(graph[whole]));
      }
    }
  }

  [[nodiscard]] bool holds(ValueId id) const { return offsets_.count(id) > 0; }
  [[nodiscard]] std::size_t offset_of(ValueId id) const { return offsets_.at(id); }
  [[nodiscard]] std::size_t bytes() const noexcept { return pool_.size(); }

 private:
  static std::size_t bytes_of(const Value& value) {
    return round_up(std::max<std::size_t>(span_bytes(value.type, value.layout), 1),
                    allocation_alignment);
  }

  /// An operand that the call may overwrite, and that nothing else is left to read.
  [[nodiscard]] std::optional<ValueId> overwritable(
      const GraphNodes& graph, const PieceCall& call, ValueId result,
      const std::vector<std::size_t>& uses_left) const {
    for (std::size_t i = 0; i < call.operands.size(); ++i) {
      const ValueId id = call.operands[i];
      const auto [whole, offset] = graph.allocation(id);
      if (call.definition.parameters()[i].may_be_output && holds(whole) && offset == 0 &&
          uses_left[whole] == 1 && bytes_of(graph[whole]) == bytes_of(graph[result]) &&
          graph[id].type == graph[result].type && graph[id].layout == graph[result].layout)
        return whole;
    }
    return std::nullopt;
  }

  RangePool pool_;
  std::map<ValueId, std::size_t> offsets_;
};

}  // namespace safednn::detail
