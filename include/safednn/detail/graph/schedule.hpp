#pragma once

// A whole graph as one plan, each of whose steps is the plan of a piece.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <gsl/util>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/graph/join_calls.hpp"
#include "safednn/detail/graph/memory.hpp"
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

  PieceExecutable(Plan plan, std::shared_ptr<const CallDefinition> call, std::vector<Place> places)
      : Executable(plan.workspace_bytes()),
        plan_(std::move(plan)),
        call_(std::move(call)),
        places_(std::move(places)),
        buffers_(1 + places_.size()) {}

  void enqueue(const Launch& on) const override {
    buffers_[workspace_buffer] = on.workspace;
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const Place& place = places_[i];
      buffers_[1 + i] = (place.buffer ? static_cast<std::byte*>(on.addresses.buffers[*place.buffer])
                                      : place.constant) +
                        place.offset;
    }
    plan_.enqueue(on.handle, on.stream, buffers_, on.addresses.faults);
  }

  [[nodiscard]] const Plan& plan() const noexcept { return plan_; }
  [[nodiscard]] const CallDefinition& call() const noexcept { return *call_; }

  /// On operands of its own. Nothing if it cannot be replayed, since the host reads one of them.
  [[nodiscard]] std::optional<double> time(ContextState& context, const Handle& recorder) const {
    if (!Testbed::can_replay(call_->parameters())) return std::nullopt;
    constexpr int repeats = 10;
    Testbed testbed(context, recorder, *call_);
    static_cast<void>(testbed.run_once(plan_));
    const std::unique_ptr<Stopwatch> stopwatch = testbed.stopwatch(plan_, repeats);
    return std::min(
        {stopwatch->microseconds(), stopwatch->microseconds(), stopwatch->microseconds()});
  }

 private:
  Plan plan_;
  std::shared_ptr<const CallDefinition> call_;
  std::vector<Place> places_;
  mutable std::vector<void*> buffers_;  // A context runs one call at a time.
};

/// The pieces of a `prepared` graph, and their memory. It must outlive its `request`.
class Schedule {
 public:
  /// `alignment` is that of the inputs and the outputs.
  Schedule(const GraphNodes& graph, std::size_t alignment)
      : graph_(graph),
        pieces_(cut(graph)),
        calls_(write_calls(alignment)),
        intermediates_(graph, calls_),
        whole_({Call::forward}, DataType::uint8, alignment),
        description_(message("graph: ", pieces_.size(), " piece(s), ", intermediates_.bytes(),
                             " bytes of intermediates")) {
    require(!pieces_.empty(), [] { return "it has no output. Call output(symbol) first."; });
    const std::vector<Reading> readings = read_inputs();
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      const ValueId id = graph.inputs[i];
      const std::string& name = graph[id].name;
      Parameter input =
          parameter_for(id, Access::read, alignment)
              .renamed(name.empty() ? message("input ", i) : message("input \"", name, '"'));
      input.read_in_part = !readings[id].whole;
      input.longest_on_host = readings[id].longest_on_host;
      require(!input.on_host() || !readings[id].on_device, [&] {
        return message(input.name,
                       " is read on the host, as a recurrent network's lengths, and on the device "
                       "too. Declare an input for each.");
      });
      buffers_[id] = whole_.operand(input).buffer;
    }
    for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
      const ValueId id = graph.outputs[i];
      buffers_[id] =
          whole_.operand(parameter_for(id, Access::write, alignment).renamed(message("output ", i)))
              .buffer;
    }
  }

  /// One call, on the inputs and then the outputs.
  [[nodiscard]] Request request(const Policy& policy, const DynamicHints* hints = nullptr) const {
    return {"graph", description_, {whole_}, policy, hints, intermediates_.bytes()};
  }

  [[nodiscard]] Plans plan(ContextState& context, const Request& whole) const {
    const ThreadGuard guard(context.user);
    const auto no_thread_is_left = gsl::finally([&] { context.kernels.stop_anticipating(); });
    const Requests pieces(*this, whole);
    for (const Request& request : pieces.distinct) Build(context, request).anticipate();
    return plan(whole, pieces, context.gpu_name,
                [&](const Request& one) { return plan_on(context, one); });
  }

  [[nodiscard]] Plans plan(const GpuProfile& profile, const Request& whole) const {
    return plan(whole, Requests(*this, whole), profile.name(),
                [&](const Request& one) { return plan_on(profile, one); });
  }

 private:
  /// One for all the pieces that are alike.
  struct Requests {
    std::vector<Request> distinct;
    std::vector<std::size_t> of_piece;
    std::deque<DynamicHints> hints;

    Requests(const Schedule& schedule, const Request& whole) {
      const Policy policy = schedule.for_pieces(whole.policy);
      // Those of the nearest shape, if that was cut into as many pieces.
      std::string_view recipes = whole.hints != nullptr ? whole.hints->recipes : std::string_view();
      if (Integer(std::count(recipes.begin(), recipes.end(), ';')) !=
          Integer(schedule.calls_.size()))
        recipes = {};
      std::map<std::string, std::size_t> known;
      for (const PieceCall& call : schedule.calls_) {
        Request request{"graph", call.description, {call.definition}, policy, nullptr,
                        0,       /*is_piece=*/true};
        const std::string recipe(take_field(recipes, ';'));
        of_piece.push_back(known.emplace(plan_key(request, ""), known.size()).first->second);
        if (of_piece.back() < distinct.size()) continue;
        if (whole.hints != nullptr) {
          request.hints = &hints.emplace_back(
              DynamicHints{whole.hints->cache, whole.hints->may_borrow, recipe});
        }
        distinct.push_back(std::move(request));
      }
    }
  };

  [[nodiscard]] Plans plan(const Request& whole, const Requests& pieces, const std::string& gpu,
                           Planning planning) const {
    Plans result(whole, gpu);
    result.report.origin = Origin::cache;
    Plan all{{}, {{1, 0, pieces_.size()}}, intermediates_.bytes()};
    std::vector<Plans> planned;
    std::vector<std::shared_ptr<const CallDefinition>> calls;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const Node& first = graph_.nodes[pieces_[i].front()];
      const std::size_t kind = pieces.of_piece[i];
      if (kind == planned.size()) {
        calls.push_back(std::make_shared<const CallDefinition>(calls_[i].definition));
        planned.push_back(with_error_location(first.definition->name(), first.where,
                                              [&] { return planning(pieces.distinct[kind]); }));
      }
      all.steps.push_back(Executable::make<PieceExecutable>(planned[kind].plans[0], calls[kind],
                                                            places_of(calls_[i])));
      add_report(result.report, planned[kind].report, i);
    }
    result.plans.push_back(std::move(all));
    return result;
  }

  [[nodiscard]] std::vector<PieceCall> write_calls(std::size_t alignment) {
    std::vector<PieceCall> calls;
    for (const Piece& piece : pieces_)
      calls.push_back(PieceWriter::write(graph_, piece, alignment));
    join_calls(graph_, pieces_, calls);
    return calls;
  }

  /// How the pieces read a value.
  struct Reading {
    bool whole = false;  ///< A key cache is not, by any piece that reads it.
    bool on_device = false;
    std::optional<std::int64_t> longest_on_host;
  };

  [[nodiscard]] std::vector<Reading> read_inputs() const {
    std::vector<Reading> readings(graph_.values.size());
    for (const PieceCall& call : calls_) {
      for (std::size_t i = 0; i < call.operands.size(); ++i) {
        const Parameter& parameter = call.definition.parameters()[i];
        Reading& reading = readings[graph_.owner(call.operands[i])];
        reading.whole = reading.whole || !parameter.read_in_part;
        reading.on_device = reading.on_device || !parameter.on_host();
        if (const auto longest = parameter.longest_on_host)
          reading.longest_on_host = std::min(*longest, reading.longest_on_host.value_or(*longest));
      }
    }
    return readings;
  }

  [[nodiscard]] Parameter parameter_for(ValueId id, Access access, std::size_t alignment) const {
    return {"", access, graph_[id].type, graph_[id].layout, alignment};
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
    for (const ValueId id : call.operands) {
      const auto [owner, offset] = graph_.allocation(id);
      PieceExecutable::Place place{std::nullopt, nullptr, offset};
      if (const auto* const constant = graph_[owner].as<DeviceTensor>()) {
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
    for (const NodeId id : pieces_[index]) labels.push_back(graph_.nodes[id].label);
    PlanReport& plan = piece.plans[0];
    std::vector<Layout> results;
    for (const Edge& result : graph_.nodes[pieces_[index].back()].results)
      results.push_back(graph_[result.value].layout);
    plan.call = message("piece ", index, " (", join(labels, " + "), results.empty() ? "" : " -> ",
                        join(results, ", "), ')');
    whole.plans.push_back(plan);
    plan.trials.clear();
    plan.rejected.clear();

    if (piece.origin != Origin::cache && whole.origin != Origin::borrowed)
      whole.origin = piece.origin;
    add_new(whole.notes, piece.notes);
    add_new(whole.hints, piece.hints);
  }

  const GraphNodes& graph_;
  std::vector<Piece> pieces_;
  std::vector<PieceCall> calls_;
  Intermediates intermediates_;
  CallDefinition whole_;
  std::string description_;
  std::map<ValueId, std::size_t> buffers_;
};

/// Plans a `prepared` graph for a context or a profile, and keeps only the report.
template <class Target>
Report try_planning(const GraphNodes& graph, std::size_t alignment, Target& target,
                    const Policy& policy) {
  const Schedule schedule(graph, alignment);
  return schedule.plan(target, schedule.request(policy)).report;
}

}  // namespace safednn::detail
