#pragma once

// What a `Trainer` holds on the device.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/graph/constants.hpp"
#include "safednn/detail/io/nearest_names.hpp"
#include "safednn/detail/training/evaluation.hpp"
#include "safednn/detail/training/training_step.hpp"
#include "safednn/planning/cuda_graph.hpp"

namespace safednn::detail {

class TrainerState {
 public:
  TrainerState(const Context& context, const TrainerArguments& arguments, TrainingStep step,
               ConstantCache& cache)
      : gpu(context.share()),
        network(GraphAccess::nodes(arguments.graph)),
        loss(GraphAccess::id_in(GraphAccess::nodes(arguments.graph), arguments.loss)),
        policy(GraphAccess::policy(arguments.graph)),
        alignment(GraphAccess::alignment(arguments.graph)),
        fused(GraphAccess::build(step.graph, policy, default_alignment, gpu, cache)),
        has_rate(step.has_rate) {
    name_tensors(step);
    for (const TrainingStep::Slot& slot : step.slots) {
      with_float_type(step.graph[slot.parameter].type, [&](auto zero) {
        using T = decltype(zero);
        std::vector<T> values;
        values.reserve(static_cast<std::size_t>(slot.initial.view.element_count()));
        slot.initial.for_each_block<T>([&](gsl::span<const T> block) {
          values.insert(values.end(), block.data(), block.data() + block.size());
        });
        assign(step.graph[slot.parameter].name,
               HostTensor<T>(slot.initial.view.shape(), std::move(values)));
      });
    }
    for (const auto& [name, id] : network.names)
      network.values[id].source = NewState{};  // Frees the values.
    add_inputs(step.graph);
    for (const ValueId id : step.graph.outputs)
      outputs.push_back(gpu.uninitialized(step.graph[id].type, step.graph[id].layout));
    step.exchange->during(gpu.stream(), view_of(step.graph, step.gradients),
                          [&] { recorded.emplace(gpu, [&] { fused.forward(inputs, outputs); }); });
  }

  [[nodiscard]] const TrainedTensor& find(const std::string& name) const {
    const auto found = tensors.find(name);
    require(found != tensors.end(), [&] {
      std::vector<std::string_view> all;
      for (const auto& one : tensors) all.push_back(one.first);
      return message("trainer: ", explain_missing("tensor", name, all));
    });
    return found->second;
  }

  /// Throws unless `assign` would take the `values`.
  template <class T>
  void check_values(const std::string& name, const HostTensor<T>& values) const {
    const TrainedTensor& tensor = find(name);
    require(tensor.values.type() == data_type_of<T> && tensor.values.shape() == values.shape(),
            [&] {
              return message("trainer: \"", name, "\" is ", tensor.values.type(), ' ',
                             tensor.values.shape(), ", but the values are ", data_type_of<T>, ' ',
                             values.shape(), ". Give that type and that shape.");
            });
    if constexpr (is_floating_point(data_type_of<T>)) {
      if (!tensor.is_rounded) return;
      const std::string prefix =
          message("trainer: \"", name, "\" is read in ", tensor.rounded->type());
      with_error_prefix(prefix.c_str(), [&] {
        with_float_type(tensor.rounded->type(), [&](auto zero) {
          static_cast<void>(values.template as<decltype(zero)>());
        });
      });
    }
  }

  template <class T>
  void assign(const std::string& name, const HostTensor<T>& values) {
    check_values(name, values);
    const TrainedTensor& tensor = find(name);
    gpu.upload_into(values, tensor.values);
    if constexpr (is_floating_point(data_type_of<T>)) {
      if (name == rate_name()) has_rate = !is_nan(element_cast<double>(values.values()[0]));
      if (!tensor.rounded) return;
      with_float_type(tensor.rounded->type(), [&](auto zero) {
        gpu.upload_into(values.template cast<decltype(zero)>(), *tensor.rounded);
      });
    }
  }

  /// That tensor is NaN until the rate is set.
  [[nodiscard]] static std::string rate_name() { return message(own_prefix, "learning_rate"); }

  [[nodiscard]] FusedGraph evaluation(GraphNodes graph, const Policy& its_policy,
                                      std::size_t its_alignment) const {
    ConstantCache cache;
    graph = prepared(for_evaluation(std::move(graph), tensors, its_policy), its_policy,
                     its_alignment, cache);
    return GraphAccess::build(graph, its_policy, its_alignment, gpu, cache);
  }

  Context gpu;
  GraphNodes network;  ///< As it was written.
  ValueId loss;
  Policy policy;
  std::size_t alignment;
  FusedGraph fused;
  TrainedTensors tensors;
  std::optional<AnyView> norm;
  std::vector<AnyView> inputs, outputs;
  std::optional<FusedGraph> copy_inputs;  ///< None if there are no inputs.
  std::optional<CudaGraph> recorded;
  bool has_rate;
  bool has_stepped = false;
  std::int64_t steps = 0;

 private:
  static const AnyView& view_of(const GraphNodes& graph, ValueId id) {
    return graph[id].as<DeviceTensor>()->view;
  }

  void name_tensors(const TrainingStep& step) {
    const GraphNodes& graph = step.graph;
    for (const TrainingStep::Slot& slot : step.slots) {
      const Value& value = graph[slot.parameter];
      const auto part = [&](ValueId buffer) {
        return view_of(graph, buffer).as(value.layout, slot.offset);
      };
      tensors.emplace(value.name, TrainedTensor{part(step.parameters), part(step.gradients),
                                                step.rounded ? std::optional(part(*step.rounded))
                                                             : std::nullopt,
                                                slot.is_rounded});
      for (const ValueId id : step.per_element)
        tensors.emplace(message(graph[id].name, '.', value.name), TrainedTensor{part(id)});
    }
    for (const ValueId id : step.scalars)
      tensors.emplace(graph[id].name, TrainedTensor{view_of(graph, id)});
    if (step.norm) norm = view_of(graph, *step.norm);
    std::size_t generators = 0, others = 0;
    for (ValueId id = 0; id < network.values.size(); ++id) {
      const auto* const tensor = graph[id].as<DeviceTensor>();
      if (tensor == nullptr || !tensor->is_state) continue;
      const std::string name = network[id].as<NewState>() != nullptr ? graph[id].name
                               : tensor->is_held ? message(own_prefix, "generator.", generators++)
                                                 : message(own_prefix, "state.", others++);
      tensors.emplace(name, TrainedTensor{tensor->view});
    }
  }

  /// A CUDA graph reads fixed addresses, so a step starts with a copy.
  void add_inputs(const GraphNodes& graph) {
    Graph copies;
    for (const ValueId id : graph.inputs) {
      const Value& input = graph[id];
      require(!overlaps_itself(input.layout), [&] {
        return message("an input lies as ", input.layout,
                       ", whose elements share memory. Declare it without the broadcast, and use "
                       "broadcast_to().");
      });
      inputs.push_back(gpu.zeros(input.type, input.layout));
      copies.output(copies.input(input.type, input.layout, input.name)
                        .laid_out(input.layout.dense())
                        .laid_out(input.layout));
    }
    if (!inputs.empty()) copy_inputs = copies.alignment(alignment).build(gpu);
  }
};

}  // namespace safednn::detail
