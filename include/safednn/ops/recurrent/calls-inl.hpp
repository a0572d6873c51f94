#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "safednn/detail/planner/context_state.hpp"
#include "safednn/ops/recurrent.hpp"
#include "safednn/ops/recurrent/calls.hpp"
#include "safednn/ops/recurrent/reference.hpp"

namespace safednn {

namespace detail {

SAFEDNN_INLINE void RecurrentBuild::check_values(const Context& gpu, const RecurrentSpec& spec,
                                                 const AnyView& weights) const {
  if (loads_weights_later) return;
  for (const WeightPlace& place : spec.weight_places()) {
    check_weight(gpu, place.name, weights.as(place.shape, place.offset),
                 place.part == RecurrentPart::input_weight ? Zeros::refused : Zeros::allowed);
  }
}

SAFEDNN_INLINE RecurrentReserve ask_reserve(const Context& gpu, const RecurrentSpec& spec,
                                            const Policy& policy) {
  if (!spec.trains() || spec.input().shape().empty()) return {spec.type()};
  require_cudnn_recurrent(spec);
  const ThreadGuard guard(gpu.state()->user);
  const DeviceScope scope(gpu.device());
  RecurrentReserve reserve{
      working_type(spec, /*training=*/true, Platform::of_device(gpu.device()))};
  for (const LayerRange& layers : layer_ranges(spec)) {
    const RecurrentSetup setup(gpu.state()->handle.get(), spec, reserve.type, policy, layers,
                               /*training=*/true);
    reserve.bytes = std::max(reserve.bytes, setup.reserve_bytes());
  }
  return reserve;
}

SAFEDNN_INLINE void describe_calls(const RecurrentSpec& spec, const RecurrentReserve& reserve,
                                   CallList& calls) {
  describe_recurrent_calls(spec, reserve, calls);
}

SAFEDNN_INLINE void describe_calls(const RecurrentSpec& spec, CallList& calls) {
  describe_recurrent_calls(spec, {spec.type()}, calls);
}

SAFEDNN_INLINE void bind_operands(RecurrentBuild& arguments, const GivenOperands& given) {
  require(arguments.given_weights || arguments.host_weights, [] {
    return "a network without weights would return zeros. Call .weights(sd::init::xavier(seed)), "
           "or give your own.";
  });
  given.take({&arguments.input}, "the input");
  arguments.lengths = arguments.lengths || given.named("lengths") != nullptr;
  arguments.initial_state = arguments.initial_state || given.named("initial_hidden") != nullptr ||
                            given.named("initial_cell") != nullptr;
}

SAFEDNN_INLINE HostResults on_host(const RecurrentSpec& spec, const HostOperands& given) {
  auto result = reference::forward(spec, HostRecurrentWeights<double>(spec, given[0]), given[1],
                                   {given.named<std::int32_t>("lengths"),
                                    {given.named("initial_hidden"), given.named("initial_cell")}});
  HostResults results = only_result(std::move(result.sequence));
  if (spec.has_final_state()) results.push_back(*result.states.hidden);
  if (spec.has_final_state() && spec.cell() == Cell::lstm) results.push_back(*result.states.cell);
  return results;
}

SAFEDNN_INLINE std::vector<AnyView> weights_on(const RecurrentBuild& arguments,
                                               const RecurrentSpec& spec, const Context& gpu) {
  const AnyView weights = arguments.place_weights(gpu, spec);
  arguments.check_values(gpu, spec, weights);
  return {weights};
}

SAFEDNN_INLINE HostResults weights_on_host(const RecurrentBuild& arguments,
                                           const RecurrentSpec& spec) {
  return arguments.given_weights ? HostResults() : only_result(arguments.host_weights(spec));
}

}  // namespace detail

SAFEDNN_INLINE Extra<void> lengths(std::vector<std::int32_t> on_host) {
  const auto copy = std::make_shared<const std::vector<std::int32_t>>(std::move(on_host));
  return {"lengths", AnyView(copy->data(), DataType::int32, {copy->size()}), copy};
}

}  // namespace safednn
