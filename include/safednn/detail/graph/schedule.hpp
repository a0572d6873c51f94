#pragma once

// A whole graph as one plan, each of whose steps is the plan of a piece.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/memory.hpp"
#include "safednn/detail/planner/bound_operands.hpp"
#include "safednn/detail/planner/build.hpp"

namespace safednn::detail {

/// Runs the plan of a piece on tensors of the whole graph.
class PieceExecutable final : public Executable {
 public:
  /// In one of the graph's buffers, or else a constant.
  struct Place {
    std::optional<std::size_t> buffer;
    std::byte* constant;
    std::int64_t offset;
  };

  PieceExecutable(Plan plan, std::vector<Place> places)
      : Executable(plan.workspace_bytes()), plan_(std::move(plan)), places_(std::move(places)) {}

  void enqueue(const Launch& on) const override {
    std::array<void*, 1 + most_operands> buffers;
    buffers[workspace_buffer] = on.workspace;
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const Place& place = places_[i];
      buffers[1 + i] = (place.buffer ? static_cast<std::byte*>(on.addresses.buffers[*place.buffer])
                                     : place.constant) +
                       place.offset;
    }
    plan_.enqueue(on.handle, on.stream, buffers, on.addresses.faults);
  }

 private:
  Plan plan_;
  std::vector<Place> places_;
};

/// The pieces of a `prepared` graph, and their memory. It must outlive its `request`.
class Schedule {
 public:
  /// `alignment` is that of the inputs and the outputs.
  Schedule(const GraphNodes& graph, std::size_t alignment)
      : graph_(graph),
        pieces_(cut(graph)),
        calls_(write_calls(alignment)),
        intermediates_(graph, pieces_, calls_),
        whole_("forward", DataType::uint8, alignment),
        description_(message("graph: ", pieces_.size(), " piece(s), ", intermediates_.bytes(),
                             " bytes of intermediates")) {
    require(!graph.outputs.empty(), [] { return "it has no output. Call output(symbol) first."; });
    for (const auto& [kind, ids] :
         {std::pair{"input", &graph.inputs}, std::pair{"output", &graph.outputs}}) {
      for (std::size_t i = 0; i < ids->size(); ++i) {
        const GraphNode& node = graph[(*ids)[i]];
        names_->push_back(node.is_output || node.name.empty()
                              ? message(kind, ' ', i)
                              : message(kind, " \"", node.name, '"'));
        const Access access = node.is_output ? Access::write : Access::read;
        Parameter parameter{names_->back().c_str(), access, node.type, node.layout, alignment};
        parameter.read_in_part = !node.is_output && is_read_in_part((*ids)[i]);
        buffers_[(*ids)[i]] = whole_.operand(parameter).buffer;
      }
    }
  }

  /// One call, on the inputs and then the outputs.
  [[nodiscard]] Request request(const Policy& policy) const {
    return {"graph", description_, {whole_}, policy, nullptr, intermediates_.bytes()};
  }

  /// Keeps the names of that call's parameters alive.
  [[nodiscard]] std::shared_ptr<const void> names() const { return names_; }

  [[nodiscard]] Plans plan(ContextState& context, const Request& whole) const {
    return plan(whole, context.gpu_name, [&](const Request& one) { return plan_on(context, one); });
  }

  [[nodiscard]] Plans plan(const GpuProfile& profile, const Request& whole) const {
    return plan(whole, profile.name(), [&](const Request& one) { return plan_on(profile, one); });
  }

 private:
  /// Has `planning` plan each piece, once for all that are alike.
  [[nodiscard]] Plans plan(const Request& whole, const std::string& gpu, Planning planning) const {
    Plans result(whole, gpu);
    result.report.origin = Origin::cache;
    Plan all{{}, {{1, 0, pieces_.size()}}, intermediates_.bytes()};
    const Policy policy = for_pieces(whole.policy);

    std::map<std::string, Plans> planned;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const Request request{"graph", calls_[i].description, {calls_[i].problem}, policy};
      const std::string key = plan_key(request, "");
      const GraphNode& first = graph_[pieces_[i].front()];
      if (planned.count(key) == 0)
        planned.emplace(
            key, with_error_location(first.name, first.where, [&] { return planning(request); }));
      Plans& piece = planned.at(key);
      all.steps.push_back(Executable::make<PieceExecutable>(piece.plans[0], places_of(calls_[i])));
      add_report(result.report, piece.report, i);
    }
    result.plans.push_back(std::move(all));
    return result;
  }

  [[nodiscard]] std::vector<PieceCall> write_calls(std::size_t alignment) const {
    std::vector<PieceCall> calls;
    for (const Piece& piece : pieces_)
      calls.push_back(PieceWriter::write(graph_, piece, alignment));
    return calls;
  }

  /// As a key cache is, by every piece that reads it.
  [[nodiscard]] bool is_read_in_part(NodeId input) const {
    for (const PieceCall& call : calls_) {
      for (std::size_t i = 0; i < call.operands.size(); ++i) {
        if (graph_.owner(call.operands[i]) == input && !call.problem.parameters()[i].read_in_part)
          return false;
      }
    }
    return true;
  }

  /// The intermediates count against a workspace limit.
  [[nodiscard]] Policy for_pieces(const Policy& policy) const {
    if (policy.max_workspace() == Policy().max_workspace()) return policy;
    require<Unsupported>(intermediates_.bytes() <= policy.max_workspace(), [&] {
      return message("its intermediates need ", intermediates_.bytes(),
                     " bytes of workspace, over the limit of ", policy.max_workspace(),
                     ". Raise the limit, or use a smaller batch.");
    });
    return policy.workspace_limit(policy.max_workspace() - intermediates_.bytes());
  }

  [[nodiscard]] std::vector<PieceExecutable::Place> places_of(const PieceCall& call) const {
    std::vector<PieceExecutable::Place> places;
    for (const NodeId id : call.operands) {
      const NodeId owner = graph_.owner(id);
      PieceExecutable::Place place{std::nullopt, nullptr, graph_.offset_bytes(id)};
      if (const auto* const constant = graph_[owner].as<DeviceConstant>()) {
        place.constant = static_cast<std::byte*>(ViewAccess::address(constant->view));
      } else if (intermediates_.holds(owner)) {
        place.buffer = workspace_buffer;
        place.offset += Integer(intermediates_.offset_of(owner));
      } else if (buffers_.count(owner) > 0) {  // A constant stays on the host in a `check()`.
        place.buffer = buffers_.at(owner);
      }
      places.push_back(place);
    }
    return places;
  }

  /// Takes from `piece` what only the first of its kind should show.
  void add_report(Report& whole, Report& piece, std::size_t index) const {
    std::vector<std::string> labels;
    for (const NodeId id : pieces_[index]) labels.push_back(label_of(graph_[id]));
    PlanReport& plan = piece.plans[0];
    plan.call = message("piece ", index, " (", join(labels, " + "), " -> ",
                        graph_[pieces_[index].back()].layout, ')');
    whole.plans.push_back(plan);
    plan.trials.clear();
    plan.rejected.clear();

    if (piece.origin != Origin::cache) whole.origin = piece.origin;
    for (std::string& note : std::exchange(piece.notes, {})) {
      if (std::find(whole.notes.begin(), whole.notes.end(), note) == whole.notes.end())
        whole.notes.push_back(std::move(note));
    }
  }

  const GraphNodes& graph_;
  std::vector<Piece> pieces_;
  std::vector<PieceCall> calls_;
  Intermediates intermediates_;
  CallDefinition whole_;
  std::string description_;
  std::shared_ptr<std::deque<std::string>> names_ = std::make_shared<std::deque<std::string>>();
  std::map<NodeId, std::size_t> buffers_;
};

}  // namespace safednn::detail
