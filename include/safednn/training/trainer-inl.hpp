#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/graph/schedule.hpp"
#include "safednn/detail/training/trainer_state.hpp"
#include "safednn/training/trainer.hpp"

namespace safednn {
namespace detail {

inline const AnyView& of_last_step(const TrainerState& state, const AnyView& view) {
  require(state.has_stepped, [] { return "trainer: it has made no step yet. Call step() first."; });
  return view;
}

}  // namespace detail

SAFEDNN_INLINE void Trainer::step_on(const InputList<void>& inputs) {
  detail::TrainerState& own = state();
  detail::with_error_prefix("trainer.step", [&] {
    detail::require(inputs.size() == own.inputs.size(), [&] {
      return detail::message("the graph has ", own.inputs.size(), " input(s), but the call has ",
                             inputs.size(), ". Pass them in the order of their declaration.");
    });
    detail::require(own.has_rate, [] {
      return "it has no learning rate. Call set_learning_rate() first, or give the optimiser one.";
    });
    own.gpu.stream().require_not_capturing("a step, which is a CUDA graph itself,");
    if (own.copy_inputs) own.copy_inputs->forward(inputs, own.inputs);
    own.recorded->replay();
  });
  own.has_stepped = true;
  ++own.steps;
}

SAFEDNN_INLINE std::int64_t Trainer::steps() const { return state().steps; }

SAFEDNN_INLINE void Trainer::set_steps(Integer count) {
  detail::require(count >= 0, [&] {
    return detail::message("trainer: set_steps(", +count, ") is negative. Give a count.");
  });
  state().steps = count;
}

SAFEDNN_INLINE void Trainer::set_learning_rate(double rate) {
  const std::string name = detail::TrainerState::rate_name();
  const HostTensor<double> value(Shape(), {detail::within("trainer: set_learning_rate", rate, 0)});
  with_float_type(tensor(name).type(),
                  [&](auto zero) { assign(name, value.as<decltype(zero)>()); });
}

SAFEDNN_INLINE double Trainer::loss() const {
  return context().download_as<double>(of_last_step(state(), state().outputs.back())).values()[0];
}

SAFEDNN_INLINE double Trainer::gradient_norm() const {
  detail::require(state().norm.has_value(), [] {
    return "trainer: it does not measure the gradients' norm. Add .gradient_norm() to the "
           "optimiser.";
  });
  return context().download_as<double>(of_last_step(state(), *state().norm)).values()[0];
}

SAFEDNN_INLINE AnyView Trainer::output(std::size_t index) const {
  const std::size_t count = state().outputs.size() - 1;
  detail::require(index < count, [&] {
    return detail::message("trainer: its graph has ", count, " output(s), and so no output ", index,
                           ". Call graph.output(symbol) before the build.");
  });
  return of_last_step(state(), state().outputs[index]).read_only();
}

SAFEDNN_INLINE std::vector<std::string> Trainer::names() const {
  std::vector<std::string> all;
  for (const auto& one : state().tensors) all.push_back(one.first);
  return all;
}

SAFEDNN_INLINE AnyView Trainer::tensor(const std::string& name) const {
  return state().find(name).values.read_only();
}

SAFEDNN_INLINE AnyView Trainer::gradient(const std::string& name) const {
  const detail::TrainedTensor& found = state().find(name);
  detail::require(found.gradient.has_value(), [&] {
    return detail::message("trainer: \"", name,
                           "\" is no parameter, and has no gradient. Read it with tensor().");
  });
  return of_last_step(state(), *found.gradient).read_only();
}

SAFEDNN_INLINE void Trainer::assign(const std::string& name, DataType type, const void* tensor,
                                    bool only_check) {
  detail::with_element_type(type, [&](auto zero) {
    const auto& values = *static_cast<const HostTensor<decltype(zero)>*>(tensor);
    only_check ? state().check_values(name, values) : state().assign(name, values);
  });
}

SAFEDNN_INLINE FusedGraph Trainer::evaluation(SourceLocation where) const {
  const detail::TrainerState& own = state();
  return detail::with_error_location("evaluation", where, [&] {
    detail::GraphNodes graph = own.network;
    add_output(graph, own.loss, where);
    return own.evaluation(std::move(graph), own.policy, own.alignment);
  });
}

SAFEDNN_INLINE FusedGraph Trainer::evaluation(const Graph& graph, SourceLocation where) const {
  using detail::GraphAccess;
  return detail::with_error_location("evaluation", where, [&] {
    return state().evaluation(GraphAccess::nodes(graph), GraphAccess::policy(graph),
                              GraphAccess::alignment(graph));
  });
}

SAFEDNN_INLINE Report Trainer::explain() const { return state().fused.explain(); }
SAFEDNN_INLINE Report Trainer::time_pieces() const { return state().fused.time_pieces(); }
SAFEDNN_INLINE Report Trainer::verify() const { return state().fused.verify(); }
SAFEDNN_INLINE const Context& Trainer::context() const { return state().gpu; }

SAFEDNN_INLINE Trainer TrainerBuilder::build(const Context& gpu, SourceLocation where) const {
  return detail::with_error_location("trainer", where, [&] {
    detail::ConstantCache cache;
    return Trainer(std::make_shared<detail::TrainerState>(
        gpu, arguments_, detail::TrainingStep(arguments_, cache, where), cache));
  });
}

SAFEDNN_INLINE Report TrainerBuilder::check(const GpuProfile& profile, SourceLocation where) const {
  return detail::report_of("trainer", where, [&] {
    detail::ConstantCache cache;
    return detail::try_planning(detail::TrainingStep(arguments_, cache, where).graph,
                                detail::default_alignment, profile,
                                detail::GraphAccess::policy(arguments_.graph));
  });
}

}  // namespace safednn
