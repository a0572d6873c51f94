#pragma once

// One graph for forward, backward and the update. The parameters lie side by side in one buffer. So
// do their gradients, their rounded copies and each thing that the optimiser keeps, at the same
// offsets.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/passes/prepare.hpp"
#include "safednn/detail/training/buckets.hpp"
#include "safednn/detail/training/differentiate.hpp"
#include "safednn/detail/training/lend_gradients.hpp"
#include "safednn/detail/training/parameters.hpp"
#include "safednn/detail/training/recompute.hpp"
#include "safednn/detail/training/split_batch_norms.hpp"
#include "safednn/ops/recurrent/spec.hpp"
#include "safednn/ops/sgd/spec.hpp"
#include "safednn/training/trainer_arguments.hpp"

namespace safednn::detail {

/// The names of what a trainer adds to a checkpoint start with this.
inline constexpr const char* own_prefix = "trainer.";

class TrainingStep {
 public:
  struct Slot {
    ValueId parameter;
    HostConstant initial;
    ValueId gradient = 0;
    bool decays = true;
    bool is_rounded = false;  ///< Whether a layer reads its copy in `rounded`.
    std::int64_t offset = 0;
  };

  TrainingStep(const TrainerArguments& arguments, ConstantCache& cache, SourceLocation where)
      : graph(GraphAccess::nodes(arguments.graph)),
        exchange(std::make_shared<BucketExchange>(arguments.reduce)),
        optimizer_(arguments.optimizer->clone()),
        where_(where) {
    const Policy& policy = GraphAccess::policy(arguments.graph);
    const ValueId loss = take_parameters(arguments);
    add_output(graph, loss, where);
    check_nodes();
    graph = with_constants_prepared(std::move(graph), policy, cache);
    lay_out_filters(graph, policy);
    LayoutChooser::choose(graph, policy);
    add_gradients(loss);
    recompute_activations(graph, split_batch_norms(graph));
    fill_buffers(arguments.decays);
    add_buckets(arguments.reduce ? arguments.bucket_bytes
                                 : std::numeric_limits<std::int64_t>::max());
    with_error_prefix(optimizer_->name(), [&] { add_update(); });
    ViewSinker::sink(graph);
    ConcatPlacer::place(graph, policy);
    GradientLender::lend(graph, gradients);
  }

  GraphNodes graph;  ///< Its last output is the loss.
  std::shared_ptr<BucketExchange> exchange;
  std::vector<Slot> slots;
  ValueId parameters = 0, gradients = 0;
  std::optional<ValueId> rounded, norm;
  std::vector<ValueId> per_element;  ///< What the optimiser keeps.
  std::vector<ValueId> scalars;      ///< The rest of that.
  bool has_rate = false;

 private:
  [[nodiscard]] OptimizerArguments& settings() const {
    return *optimizer_->as<OptimizerArguments>();
  }

  /// Makes them state, so that no pass folds them. Returns the loss.
  ValueId take_parameters(const TrainerArguments& arguments) {
    const ValueId loss = GraphAccess::id_in(GraphAccess::nodes(arguments.graph), arguments.loss);
    require_loss(graph[loss].type, graph[loss].shape());
    require(!settings().decayed && !settings().copy_type, [] {
      return "it sets the optimiser's decayed() and rounded_copy() itself. Leave them out, and "
             "choose what decays with decay_if().";
    });
    for (const auto& [name, id] : graph.names) {
      Value& value = graph.values[id];
      require(value.name.rfind(own_prefix, 0) != 0, [&] {
        return message("names that start with \"", own_prefix, "\" are its own. Rename \"",
                       value.name, "\".");
      });
      require(value.name != "__metadata__",
              [] { return "a checkpoint cannot hold the name \"__metadata__\". Rename it."; });
      if (!value.is_parameter) continue;
      require(value.type == optimizer_->type(), [&] {
        return message("the parameter \"", value.name, "\" is ", value.type,
                       ", but the optimiser is for ", optimizer_->type(),
                       ". Give sd::", optimizer_->name(), '<', value.type,
                       ">(), whatever type the layers have.");
      });
      slots.push_back({id, *value.as<HostConstant>()});
      value.source = NewState{};
    }
    require(!slots.empty(), [] {
      return "the graph has nothing to learn. Give its weights to parameter(), and not to "
             "constant().";
    });
    return loss;
  }

  /// Also those that no gradient passes through.
  void check_nodes() const {
    const Usage use = graph.usage();
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (!use.runs[id]) continue;
      with_error_location(node.definition->name(), node.where, [&] {
        if (const auto* const any_norm = node.as<NormArguments>())
          only_reads_statistics(graph, node, *any_norm);
        const auto* const recurrent = node.as<RecurrentArguments>();
        require(recurrent == nullptr || !recurrent->lengths, [] {
          return "the host reads its lengths, which a step's CUDA graph cannot do. Run it in a "
                 "graph of its own, and give the trainer its output.";
        });
      });
    }
  }

  ValueId add_state(const char* name, DataType type, const Shape& shape,
                    const std::optional<std::vector<double>>& values = {}) {
    NewState state;
    if (values) state.initial = HostConstant::of({shape, *values}, type, shape);
    return graph.add({type, shape, std::move(state), message(own_prefix, name), where_});
  }

  /// In half, small gradients would underflow, so the loss is scaled.
  void add_gradients(ValueId loss) {
    const Usage use = graph.usage();
    for (ValueId id = 0; id < use.readers.size() && !settings().growth_interval; ++id) {
      if (use.readers[id] > 0 && graph[id].type == DataType::float16 &&
          graph.producer(id) != nullptr)
        settings().growth_interval = usual_growth_interval;
    }
    const Shape shape = graph[loss].shape();
    if (settings().growth_interval)
      loss_scale_ = add_state("loss_scale", optimizer_->type(), {2}, {{65536, 0}});
    const ValueId seed = loss_scale_ ? graph.add_alias(*loss_scale_, shape)
                                     : add_filled(graph, graph[loss].type, shape, 1);

    std::vector<ValueId> all;
    all.reserve(slots.size());
    for (const Slot& slot : slots) all.push_back(slot.parameter);
    const std::vector<std::optional<ValueId>> found =
        Differentiator::run(graph, loss, seed, all, where_);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const Value& value = graph[all[i]];
      slots[i].gradient = with_error_location("parameter", value.where, [&] {
        require(found[i].has_value(), [&] {
          return message("the loss does not depend on \"", value.name,
                         "\", or only through integers or detached(), so it would never learn. Use "
                         "it; or to freeze it, give it to constant<T>(), with its layer's type.");
        });
        return *found[i];
      });
    }
  }

  [[nodiscard]] NodeId completion_of(const Slot& slot) const {
    return graph[graph.owner(slot.gradient)].as<Result>()->node;
  }

  /// Those that decay come first, and otherwise those whose gradients do.
  void fill_buffers(const TrainerArguments::Decays& decays) {
    std::vector<std::size_t> reads = count_reads(graph);
    // A gradient with another reader is copied, since its bucket may be reduced before that runs.
    for (const Slot& slot : slots) ++reads[graph.owner(slot.gradient)];
    for (Slot& slot : slots) {
      const Value own = graph[slot.parameter];
      const ValueId whole = graph.owner(slot.gradient);
      if (graph.producer(whole) == nullptr || reads[whole] > 1 ||
          graph[whole].layout.span() != own.layout.span())
        slot.gradient = add_conversion(graph, slot.gradient, own.type, own.layout, own.where);
      slot.decays = !decays || decays(own.name, own.shape());
    }
    std::stable_sort(slots.begin(), slots.end(), [&](const Slot& a, const Slot& b) {
      return std::pair(!a.decays, completion_of(a)) < std::pair(!b.decays, completion_of(b));
    });
    constexpr std::int64_t line = 64;  // Of elements. In 16 bits, the TMA likes no less.
    for (Slot& slot : slots) {
      slot.offset = length_;
      length_ += round_up(graph[slot.parameter].layout.span(), line);
      if (slot.decays) settings().decayed = length_;
    }
    settings().decayed = settings().decayed.value_or(0);
    parameters = add_state("parameters", optimizer_->type(), {length_});
    gradients = add_state("gradients", optimizer_->type(), {length_});

    const std::vector<std::vector<ValueId>> aliases = graph.aliases();
    std::vector<Slot*> slot_of(graph.values.size());
    for (Slot& slot : slots) {
      slot_of[slot.parameter] = &slot;
      place_gradient(graph.owner(slot.gradient), slot.offset, reads);
    }
    take_over_rounding(slot_of, aliases);
    for (const Slot& slot : slots)
      move_into(graph, slot.parameter, aliases[slot.parameter], {parameters, slot.offset});
  }

  /// And what was added up to it, which then need not be copied.
  void place_gradient(ValueId id, std::int64_t offset, const std::vector<std::size_t>& reads) {
    for (;;) {
      graph.values[id].lies_in = Alias{gradients, offset};
      const std::optional<ValueId> earlier =
          find_edge(graph.producer(id)->operands, earlier_gradient);
      if (!earlier || graph.producer(*earlier) == nullptr || reads[*earlier] > 1) return;
      id = *earlier;
    }
  }

  /// The optimiser writes the copies, if they are all of one type; or else those of the first.
  void take_over_rounding(const std::vector<Slot*>& slot_of,
                          const std::vector<std::vector<ValueId>>& aliases) {
    for (Node& node : graph.nodes) {
      if (!rounds_a_parameter(graph, node)) continue;
      const ValueId copy = node.results[0].value;
      if (!rounded) rounded = add_state("rounded", graph[copy].type, {length_});
      if (graph[copy].type != graph[*rounded].type) continue;
      Slot& slot = *slot_of[node.operands[0].value];
      slot.is_rounded = true;
      move_into(graph, copy, aliases[copy], {*rounded, slot.offset});
      node.results.clear();
    }
  }

  /// Each follows the last of its gradients, and any chain after that.
  void add_buckets(std::int64_t bytes) {
    const NodeId end = graph.nodes.size();
    const std::int64_t elements = bytes / Integer(size_of(optimizer_->type()));
    std::vector<NodeId> places;
    std::vector<ValueId> bucket;
    NodeId place = 0;
    std::int64_t begin = 0;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      bucket.push_back(slots[i].gradient);
      place = std::max(place, completion_of(slots[i]) + 1);
      const bool last = i + 1 == slots.size();
      const std::int64_t reach = last ? length_ : slots[i + 1].offset;
      if (!last && reach - begin < elements) continue;
      while (place < end && (last || graph.nodes[place].pointwise)) ++place;
      places.push_back(place);
      graph.add(bucket_node(graph, std::exchange(bucket, {}), std::exchange(begin, reach), reach,
                            last, exchange));
    }
    graph.move_nodes(end, places);
  }

  void add_update() {
    const DataType type = optimizer_->type();
    OptimizerArguments& given = settings();
    has_rate = !given.scheduled;
    const double first_rate =
        has_rate ? within("learning_rate", detail::given(given.learning_rate, "learning_rate"), 0)
                 : std::numeric_limits<double>::quiet_NaN();
    given.learning_rate.reset();

    const auto* const sgd = optimizer_->as<SgdArguments>();
    if (sgd == nullptr) {
      per_element = {add_state("mean", type, {length_}), add_state("mean_square", type, {length_})};
      scalars = {add_state("updates", DataType::int64, Shape())};
    } else if (sgd->momentum > 0) {
      per_element = {add_state("velocity", type, {length_})};
    }
    std::vector<Edge> operands{{"", parameters}, {"", gradients}};
    for (const auto* const some : {&per_element, &scalars}) {
      for (const ValueId id : *some) operands.push_back({"", id});
    }
    const ValueId rate = add_state("learning_rate", type, Shape(), {{first_rate}});
    scalars.push_back(rate);
    operands.push_back({"learning_rate", rate});
    if (rounded) operands.push_back({"rounded_copy", *rounded});
    if (loss_scale_) operands.push_back({"loss_scale", scalars.emplace_back(*loss_scale_)});
    if (given.clip_norm || given.reports_norm || loss_scale_)
      operands.push_back(
          {"gradient_norm", norm.emplace(add_state("gradient_norm", type, Shape()))});
    NodeWriter::add(graph, optimizer_->clone(), std::move(operands), where_);
  }

  std::unique_ptr<Definition> optimizer_;
  SourceLocation where_;
  std::optional<ValueId> loss_scale_;
  std::int64_t length_ = 0;
};

}  // namespace safednn::detail
