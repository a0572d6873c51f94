#pragma once

// The calls of a recurrent network: their operands, and the steps around cuDNN's.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/ops/common/parameters.hpp"
#include "safednn/ops/recurrent/step.hpp"

namespace safednn::detail {

/// cuDNN's own dropout could neither follow a `Generator` nor be checked, so with dropout each
/// layer is a call of its own.
inline std::vector<LayerRange> layer_ranges(const RecurrentSpec& spec) {
  if (spec.dropout() == 0) return {{0, spec.layers()}};
  std::vector<LayerRange> ranges;
  for (std::int64_t layer = 0; layer < spec.layers(); ++layer) ranges.push_back({layer, 1});
  return ranges;
}

/// What forward leaves for backward, laid out in an arena.
struct RecurrentSaved {
  RecurrentSaved(Arena& arena, const RecurrentSpec& spec, const RecurrentReserve& reserve)
      : random(arena.take(DataType::int64, {2})) {
    for (const LayerRange& layers : layer_ranges(spec)) {
      reserves.push_back(arena.take(DataType::uint8, {reserve.bytes}));
      if (layers.first == 0) continue;
      outputs.push_back(arena.take(reserve.type, steps_first(spec.output().shape())));
      dropped.push_back(arena.take(reserve.type, steps_first(spec.output().shape())));
    }
  }

  TensorRef random;
  std::vector<TensorRef> reserves;
  std::vector<TensorRef> outputs, dropped;  ///< Between the calls.
};

inline std::size_t recurrent_saved_bytes(const RecurrentSpec& spec,
                                         const RecurrentReserve& reserve) {
  Arena arena(0, 0);
  const RecurrentSaved saved(arena, spec, reserve);
  return arena.used();
}

/// One pass, on its call's operands.
struct RecurrentPass {
  RecurrentSpec spec;
  RecurrentTensors given{};
  std::optional<Arena> saved{};
  std::size_t reserve_bytes = 0;
  std::optional<TensorRef> generator{};
  bool adds_to_dx = false, adds_to_weights = false;
};

/// Writes zeros past the lengths, which are on the host, in a sequence that has its steps first.
class ClearPaddingStep final : public SingleStep {
 public:
  ClearPaddingStep(const TensorRef& sequence, const TensorRef& lengths)
      : SingleStep("clear the padding", "cudaMemset2DAsync", StepStatus::needs_device),
        ready_(Executable::make<Ready>(sequence, lengths)) {}

 private:
  class Ready final : public Executable {
   public:
    Ready(const TensorRef& sequence, const TensorRef& lengths)
        : sequence_(sequence), lengths_(lengths) {}

    /// One call for each run of neighbours that are equally long.
    void enqueue(const Launch& on) const override {
      const auto* const lengths = static_cast<const std::int32_t*>(on.addresses.of(lengths_));
      const Shape& shape = sequence_.shape();
      const auto bytes = [&](std::int64_t rows) {
        return static_cast<std::size_t>(rows * shape[2]) * size_of(sequence_.type);
      };
      for (std::int64_t first = 0, end = 0; first < shape[0]; first = end) {
        const std::int64_t length = lengths[first];
        while (end < shape[0] && lengths[end] == length) ++end;
        if (length >= shape[1]) continue;
        auto* const start = static_cast<std::byte*>(on.addresses.of(sequence_));
        safednn::check(cudaMemset2DAsync(start + bytes(length * shape[0] + first), bytes(shape[0]),
                                         0, bytes(end - first),
                                         static_cast<std::size_t>(shape[1] - length), on.stream),
                       "clearing the padding");
      }
    }

   private:
    TensorRef sequence_, lengths_;
  };

  [[nodiscard]] SharedExecutable prepare(const Target& /*target*/) const override { return ready_; }

  SharedExecutable ready_;
};

class RecurrentWriter {
 public:
  static void write(Route& route, const RecurrentPass& pass) {
    require_cudnn_recurrent(pass.spec);
    RecurrentWriter writer(route, pass);
    pass.given.dy ? writer.backward() : writer.forward();
    for (const Delivery& one : writer.deliveries_)
      route.add(kernel_step("unpack", one.adds ? map_kernel(one.to, "x0 + x1", {one.from, one.to})
                                               : copy_kernel(one.from, one.to)));
  }

 private:
  struct Delivery {
    TensorRef from, to;
    bool adds;
  };

  RecurrentWriter(Route& route, const RecurrentPass& pass)
      : route_(route),
        pass_(pass),
        given_(pass.given),
        ranges_(layer_ranges(pass.spec)),
        type_(working_type(pass.spec, pass.saved.has_value(), route.platform())),
        weights_(input(*given_.weights, {given_.weights->layout})),
        x_(source(*given_.x)) {}

  /// The values of `tensor`, as cuDNN needs them.
  [[nodiscard]] TensorRef input(const TensorRef& tensor, const Placement& need) const {
    if (tensor.type == type_) return route_.gathered(tensor, need);
    const TensorRef wide = route_.scratch(type_, need.layout);
    route_.copy("widen", tensor, wide);
    return wide;
  }

  /// Without a `Saved`, in temporaries.
  [[nodiscard]] RecurrentSaved lay_out_saved() const {
    std::optional<Arena> saved = pass_.saved;
    return {saved ? *saved : route_.arena(), pass_.spec, {type_, pass_.reserve_bytes}};
  }

  /// In training, cuDNN's gradients multiply what lies past the lengths by 0, which leaves a NaN.
  [[nodiscard]] TensorRef source(const TensorRef& sequence) const {
    if (!given_.lengths || !pass_.saved) return input(sequence, as_sequence(sequence));
    const TensorRef copy = route_.scratch(type_, as_sequence(sequence).layout);
    route_.copy("repack", sequence, copy);
    route_.add(Step::make<ClearPaddingStep>(copy, *given_.lengths));
    return copy;
  }

  void forward() {
    const RecurrentSaved memory = lay_out_saved();
    const TensorRef y = result(*given_.y, as_sequence(*given_.y));
    for (std::size_t i = 0; i < ranges_.size(); ++i) {
      if (i > 0)
        route_.add(
            kernel_step("dropout", dropout_kernel(draw(i, *pass_.generator), memory.outputs[i - 1],
                                                  memory.dropped[i - 1])));
      RecurrentTensors own = start(i, memory, y);
      own.final_hidden = state(i, given_.final_hidden, Access::write);
      own.final_cell = state(i, given_.final_cell, Access::write);
      add(i, own);
    }
    if (!pass_.generator) return;
    route_.add(
        kernel_step("move the generator on",
                    advance_kernel(*pass_.generator, memory.random,
                                   (pass_.spec.layers() - 1) * pass_.spec.draws_per_layer())));
  }

  void backward() {
    const RecurrentSaved memory = lay_out_saved();
    const TensorRef y = source(*given_.y);
    const TensorRef d_weights = result(
        *given_.d_weights, {given_.d_weights->layout, default_alignment}, pass_.adds_to_weights);
    TensorRef dy = source(*given_.dy);
    for (std::size_t i = ranges_.size(); i-- > 0;) {
      RecurrentTensors own = start(i, memory, y);
      own.dy = dy;
      own.dx = i > 0 ? route_.scratch(dy.type, as_sequence(dy).layout)
                     : result(*given_.dx, as_sequence(*given_.dx), pass_.adds_to_dx);
      own.d_weights = d_weights;
      own.final_hidden = state(i, given_.final_hidden, Access::read);
      own.final_cell = state(i, given_.final_cell, Access::read);
      own.d_initial_hidden = state(i, given_.d_initial_hidden, Access::write);
      own.d_initial_cell = state(i, given_.d_initial_cell, Access::write);
      if (given_.lengths) route_.add(kernel_step("clear the padding", zero_kernel(*own.dx)));
      add(i, own);
      dy = *own.dx;
      if (i > 0) route_.add(kernel_step("dropout", dropout_kernel(draw(i, memory.random), dy, dy)));
    }
  }

  /// What both passes give call number `i`.
  RecurrentTensors start(std::size_t i, const RecurrentSaved& memory, const TensorRef& y) {
    RecurrentTensors own{given_.lengths, i == 0 ? x_ : memory.dropped[i - 1],
                         i + 1 == ranges_.size() ? y : memory.outputs[i]};
    own.initial_hidden = state(i, given_.initial_hidden, Access::read);
    own.initial_cell = state(i, given_.initial_cell, Access::read);
    own.weights = weights_;
    if (pass_.saved) own.reserve = memory.reserves[i];
    return own;
  }

  void add(std::size_t i, const RecurrentTensors& tensors) {
    route_.add(Step::make<RecurrentStep>(pass_.spec, route_.policy(), ranges_[i], tensors));
  }

  [[nodiscard]] Draw draw(std::size_t before, const TensorRef& random) const {
    const RecurrentSpec& spec = pass_.spec;
    return {spec.dropout(), random, steps_first(spec.output().shape()),
            Integer(before - 1) * spec.draws_per_layer()};
  }

  static Placement as_sequence(const TensorRef& tensor) {
    return {steps_first(tensor.shape()), default_alignment};
  }

  /// The part of a state that belongs to call number `i`, where cuDNN can take it.
  std::optional<TensorRef> state(std::size_t i, const std::optional<TensorRef>& all,
                                 Access access) {
    if (!all) return std::nullopt;
    const std::int64_t directions = pass_.spec.directions();
    const TensorRef part =
        all->narrowed(0, ranges_[i].first * directions, ranges_[i].count * directions);
    const Placement need{part.shape(), default_alignment};
    return access == Access::read ? input(part, need) : result(part, need);
  }

  /// Where to write what `tensor` is to get in the end.
  TensorRef result(const TensorRef& tensor, const Placement& need, bool adds = false) {
    if (need.holds(tensor) && tensor.type == type_ && !adds) return tensor;
    return deliveries_.emplace_back(Delivery{route_.scratch(type_, need.layout), tensor, adds})
        .from;
  }

  Route& route_;
  const RecurrentPass& pass_;
  const RecurrentTensors& given_;
  std::vector<LayerRange> ranges_;
  DataType type_;
  TensorRef weights_, x_;
  std::vector<Delivery> deliveries_;
};

/// The "initial" or the "final" hidden state and an LSTM's cell state, or their gradients.
inline std::pair<RecurrentTensors::Maybe, RecurrentTensors::Maybe> declare_states(
    CallDefinition& call, const RecurrentSpec& spec, const char* when, Role role) {
  const auto declare = [&](const char* kind, const Layout& layout) {
    const std::string state = message(when, '_', kind);
    const bool is_gradient = role == Role::operand_gradient || role == Role::result_gradient;
    const bool is_read = role == Role::operand || role == Role::result_gradient;
    Parameter parameter = call.parameter("", is_read ? Access::read : Access::write, layout)
                              .renamed(is_gradient ? state + "_gradient" : state, state);
    parameter.role = role;
    return call.operand(parameter);
  };
  const TensorRef hidden = declare("hidden", spec.hidden_state());
  if (spec.cell() != Cell::lstm) return {hidden, std::nullopt};
  return {hidden, declare("cell", spec.cell_state())};
}

inline void describe_recurrent_call(CallDefinition& call, const RecurrentSpec& spec,
                                    const std::optional<RecurrentReserve>& reserve) {
  const bool backward = call.variant().call == Call::backward;
  RecurrentPass pass{spec};
  RecurrentTensors& t = pass.given;
  t.weights = call.held(call.parameter("the weights", Access::read, spec.weights()));
  const auto sequence = [&](const char* name, const Layout& layout, const char* setter) {
    Parameter parameter{name, Access::read, spec.type(), layout, spec.alignment(), setter};
    parameter.read_in_part = spec.has_lengths();
    return parameter;
  };
  t.x = call.operand(sequence("x", spec.input(), "input"));
  t.y = backward ? call.operand(sequence("y", spec.output(), "output"))
                 : call.result("y", spec.output(), "output");
  if (reserve) {
    pass.saved = declare_saved(call, backward ? Access::accumulate : Access::write,
                               recurrent_saved_bytes(spec, *reserve));
    pass.reserve_bytes = reserve->bytes;
  }
  if (backward) {
    t.dy = call.result_gradient("y", sequence("dy", spec.output_gradient(), "output_gradient"));
    t.dx = declare_dx(call, spec);
    pass.adds_to_dx = call.accumulates();
    pass.adds_to_weights = call.variant().adds_to_others;
    t.d_weights = call.operand_gradient(
        "the weights", {"the weights' gradient", gradient_access(pass.adds_to_weights),
                        spec.parameter_gradient_type(), spec.weights(), spec.alignment()});
  } else if (spec.dropout() > 0) {
    pass.generator = declare_generator(call);
  }
  if (spec.has_lengths()) {
    Parameter lengths{"lengths", Access::read, DataType::int32, {spec.input().shape()[0]}, 1};
    lengths.longest_on_host = spec.input().shape()[1];
    t.lengths = call.operand(lengths);
  }
  if (spec.has_initial_state())
    std::tie(t.initial_hidden, t.initial_cell) =
        declare_states(call, spec, "initial", Role::operand);
  if (spec.has_final_state())
    std::tie(t.final_hidden, t.final_cell) =
        declare_states(call, spec, "final", backward ? Role::result_gradient : Role::result);
  if (backward && spec.has_initial_state())
    std::tie(t.d_initial_hidden, t.d_initial_cell) =
        declare_states(call, spec, "initial", Role::operand_gradient);

  if (!spec.input().shape().empty()) {
    call.route("cuDNN's recurrent API",
               [pass](Route& route) { RecurrentWriter::write(route, pass); });
    return;
  }
  call.route(empty_route, [pass](Route& route) {
    if (pass.given.d_weights && !pass.adds_to_weights)
      route.add(kernel_step("clear", zero_kernel(*pass.given.d_weights)));
  });
}

/// `reserve` matters to running, and not to planning.
inline void describe_recurrent_calls(const RecurrentSpec& spec, const RecurrentReserve& reserve,
                                     CallList& calls) {
  describe_recurrent_call(calls.add(Call::forward, spec), spec, std::nullopt);
  const auto with_saved = [&](CallDefinition& call) {
    describe_recurrent_call(call, spec, reserve);
  };
  if (spec.trains()) with_saved(calls.add(Call::forward_saving, spec));
  calls.add_gradient(Call::backward, spec, with_saved);
  calls.add_gradient(Call::backward, spec, with_saved, "weights");
}

}  // namespace safednn::detail
