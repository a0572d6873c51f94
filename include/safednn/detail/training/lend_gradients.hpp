#pragma once

// A step needs the most memory where forward ends, and the gradients' buffer is then still unused.
// So it holds results that backward is done with before it writes there.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <vector>

#include "safednn/detail/graph/cutting.hpp"

namespace safednn::detail {

/// When each allocation is in use, by the numbers of the pieces. Any pass after this would upset
/// it.
class GradientLender {
 public:
  static void lend(GraphNodes& graph, ValueId buffer) {
    GradientLender lender(graph, buffer);
    std::stable_sort(lender.kept_.begin(), lender.kept_.end(), [&](ValueId a, ValueId b) {
      return lender.last_use_[a] < lender.last_use_[b];
    });
    auto next = lender.slots_.begin();
    for (const ValueId id : lender.kept_) lender.place(id, next);
  }

 private:
  struct Slot {
    std::int64_t
        end;  ///< In bytes. Padding follows, which has to stay zero, unless the next starts here.
    std::size_t first_write;
  };
  using Slots = std::map<std::int64_t, Slot>;

  GradientLender(GraphNodes& graph, ValueId buffer)
      : graph_(graph), buffer_(buffer), last_use_(graph.values.size()) {
    const std::vector<Piece> pieces = cut(graph);
    bool in_forward = true;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      in_forward = in_forward && graph.nodes[pieces[i].front()].call < Call::forward_backward;
      for (const NodeId id : pieces[i]) {
        for (const Edge& edge : graph.nodes[id].operands)
          last_use_[graph.allocation(edge.value).first] = i;
        for (const Edge& edge : graph.nodes[id].results) note_write(edge.value, i);
      }
      const std::vector<Edge>& results = graph.nodes[pieces[i].back()].results;
      if (in_forward && !results.empty()) kept_.push_back(results[0].value);
      if (in_forward) forward_end_ = i;
    }
    const auto gains_nothing = [&](ValueId id) {
      return last_use_[id] <= forward_end_ + 1 || graph[id].is_output || graph[id].lies_in;
    };
    kept_.erase(std::remove_if(kept_.begin(), kept_.end(), gains_nothing), kept_.end());
  }

  void note_write(ValueId id, std::size_t piece) {
    ValueId whole = id;  // Parts are written before the gradient that they make up.
    while (graph_[whole].lies_in && graph_[whole].lies_in->of != buffer_)
      whole = graph_[whole].lies_in->of;
    if (!graph_[whole].lies_in) return;
    const std::int64_t begin = graph_.allocation(whole).second;
    slots_.emplace(begin, Slot{begin + bytes_of(whole), piece});
  }

  [[nodiscard]] std::int64_t bytes_of(ValueId id) const {
    return Integer(span_bytes(graph_[id].type, graph_[id].layout));
  }

  /// Both come in the order of time, so a slot that is too early for one result is so for the rest.
  void place(ValueId id, Slots::iterator& next) {
    for (auto first = next, last = next; last != slots_.end(); ++last) {
      if (last != first && std::prev(last)->second.end != last->first) first = last;
      // Totals may be stored a piece early, by the kernel that makes their terms.
      if (last->second.first_write <= last_use_[id] + 1) {
        next = first = std::next(last);
        continue;
      }
      const std::int64_t begin = std::max(first->first, lent_), end = begin + bytes_of(id);
      if (end > last->second.end) continue;
      graph_.values[id].lies_in = Alias{buffer_, begin / Integer(size_of(graph_[id].type))};
      lent_ = round_up<std::int64_t>(end, allocation_alignment);
      next = last;
      return;
    }
  }

  GraphNodes& graph_;
  ValueId buffer_;
  std::vector<std::size_t> last_use_;
  std::vector<ValueId> kept_;  // From forward, for backward.
  std::size_t forward_end_ = 0;
  Slots slots_;
  std::int64_t lent_ = 0;
};

}  // namespace safednn::detail
