#pragma once

// An attention layer as matrix products around an attention.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "safednn/ops/attention/operands.hpp"
#include "safednn/ops/attention/routes.hpp"
#include "safednn/ops/common/product_routes.hpp"
#include "safednn/ops/multi_head_attention/spec.hpp"

namespace safednn::detail {

/// A layer's weight tensors, or their gradients, in the order of `stored_weights()`.
struct WeightRefs {
  std::vector<TensorRef> weights;
  std::vector<TensorRef> biases;
};

/// `x W' + b`, or its gradients.
struct LinearRefs {
  TensorRef weight;
  std::optional<TensorRef> bias;
};

/// The projections from `first` to `last`, which must be stored together if they are several.
inline LinearRefs linear_of(const MultiHeadAttentionSpec& spec, const WeightRefs& refs,
                            Projection first, Projection last) {
  const bool stacked = spec.packs_weights() && first != Projection::output;
  const std::size_t i = stacked                       ? 0
                        : first == Projection::output ? refs.weights.size() - 1
                                                      : index_of(first);
  const std::int64_t begin = stacked ? spec.packed_row(first) : 0;
  const std::int64_t rows = spec.packed_row(last) + spec.weight(last)[0] - spec.packed_row(first);
  LinearRefs linear{refs.weights[i].narrowed(0, begin, rows), std::nullopt};
  if (!refs.biases.empty()) linear.bias = refs.biases[i].narrowed(0, begin, rows);
  return linear;
}

inline Rows rows_of_input(const MultiHeadAttentionSpec& spec, std::size_t input) {
  return input > 0 ? Rows::keys : spec.input_count() > 1 ? Rows::queries : Rows::both;
}

/// What a layer computes between its inputs and its output, laid out in an arena.
struct MultiHeadMemory {
  /// Neighbouring projections that one matrix product computes.
  struct Group {
    Projection first, last;
    TensorRef result;  ///< (B, S, outputs).
  };

  MultiHeadMemory(Arena& arena, const MultiHeadAttentionSpec& spec)
      : attended(take(arena, spec, Projection::output, spec.weight(Projection::output)[1])) {
    for (std::size_t i = 0; i < 3;) {
      std::size_t last = i;
      while (last < 2 && spec.packs_weights() &&
             spec.source_of(projections[last + 1]) == spec.source_of(projections[i]))
        ++last;
      const std::int64_t start = spec.packed_row(projections[i]);
      const TensorRef result =
          take(arena, spec, projections[i], spec.packed_row(projections[last + 1]) - start);
      groups.push_back({projections[i], projections[last], result});
      for (; i <= last; ++i) {
        heads.push_back(split(result.narrowed(2, spec.packed_row(projections[i]) - start,
                                              spec.weight(projections[i])[0]),
                              spec.heads_of(projections[i])));
      }
    }
    heads.push_back(split(attended, spec.heads_of(Projection::output)));
  }

  TensorRef attended;  ///< (B, S, H * Dv).
  std::vector<Group> groups;
  std::vector<TensorRef> heads;  ///< The same memory as (B, H, S, D), by projection.

 private:
  static TensorRef take(Arena& arena, const MultiHeadAttentionSpec& spec, Projection projection,
                        std::int64_t width) {
    const Shape shape = spec.heads_of(projection);
    return arena.take(spec.type(), {shape[0], shape[2], width});
  }

  static TensorRef split(const TensorRef& joined, const Shape& shape) {
    const Integers& strides = joined.layout.strides();
    return joined.as(Layout::strided(shape, {strides[0], shape[3], strides[1], 1}));
  }
};

/// One pass of a layer, on its call's operands.
struct MultiHeadPass {
  struct Gradients {
    TensorRef dy;
    std::vector<TensorRef> inputs;
    WeightRefs weights;
  };

  MultiHeadAttentionSpec spec;
  std::vector<TensorRef> inputs;
  WeightRefs weights;
  std::optional<TensorRef> y{};
  std::optional<Arena> saved{};
  ScoreTensors named{};
  std::optional<Gradients> gradients{};
};

class MultiHeadWriter {
 public:
  static void write(Route& route, const MultiHeadPass& pass, AttentionWriter attend) {
    Arena saved = pass.saved.value_or(Arena(0, 0));
    std::optional<AttentionMemory> kept;
    if (pass.saved) kept.emplace(saved, pass.spec);
    const MultiHeadWriter writer(
        route, pass, MultiHeadMemory(pass.saved ? saved : route.arena(), pass.spec), kept);
    pass.gradients ? writer.backward(attend) : writer.forward(attend);
  }

 private:
  MultiHeadWriter(Route& route, const MultiHeadPass& pass, const MultiHeadMemory& memory,
                  const std::optional<AttentionMemory>& kept)
      : route_(route),
        pass_(pass),
        spec_(pass.spec),
        memory_(memory),
        kept_(kept),
        attention_{pass.named,      spec_.scores(),  memory.heads[0],
                   memory.heads[1], memory.heads[2], memory.heads[3]} {
    if (kept) {
      attention_.statistics = kept->statistics;
      attention_.swamped = kept->swamped;
    }
    attention_.unused_rows_are_zero = true;
    if (pass.gradients) attention_.random = kept->random;
    for (std::size_t i = 0; i < pass.inputs.size(); ++i) {
      inputs_.push_back(pass.gradients ? used_rows(pass.inputs[i], rows_of_input(spec_, i))
                                       : route.packed(pass.inputs[i]));
    }
  }

  /// A (B, S, E), packed and with zeros in its unused rows, for a weight's gradient to sum over.
  [[nodiscard]] TensorRef used_rows(const TensorRef& tensor, Rows rows) const {
    if (!has_unused(spec_.scores(), rows)) return route_.packed(tensor);
    const TensorRef copy = route_.scratch(tensor.type, tensor.shape());
    route_.add(
        kernel_step("copy the used rows",
                    used_rows_kernel(attention_, rows, tensor.as(tensor.layout.unsqueezed(1)),
                                     copy.as(copy.layout.unsqueezed(1)))));
    return copy;
  }

  void clear_unused(const std::vector<TensorRef>& of_queries,
                    const std::vector<TensorRef>& of_keys) const {
    if (const auto clear = clear_unused_kernel(attention_, of_queries, of_keys))
      route_.add(kernel_step("clear unused rows", *clear));
  }

  void forward(AttentionWriter attend) const {
    for (const MultiHeadMemory::Group& group : memory_.groups) {
      project(inputs_[spec_.source_of(group.first)],
              linear_of(spec_, pass_.weights, group.first, group.last), group.result, std::nullopt);
    }
    clear_unused({attention_.q}, {attention_.k, attention_.v});
    attend(route_, attention_);
    const LinearRefs output =
        linear_of(spec_, pass_.weights, Projection::output, Projection::output);
    const std::optional<TensorRef> residual =
        spec_.has_residual() ? std::optional(inputs_[0]) : std::nullopt;
    const bool drops = spec_.output_dropout() > 0;
    route_.write_through(*pass_.y, {pass_.y->shape()}, [&](const TensorRef& y) {
      project(memory_.attended, output, y, drops ? std::nullopt : residual);
      if (drops)
        route_.add(kernel_step("output dropout", dropout_kernel(output_draw(), y, y, residual)));
    });
    if (!attention_.random) return;
    const std::int64_t draws =
        spec_.scores().draws() + (drops ? draws_for(spec_.output().element_count()) : 0);
    route_.add(
        kernel_step("move the generator on",
                    advance_kernel(*attention_.random,
                                   kept_ ? std::optional(kept_->random) : std::nullopt, draws)));
  }

  void backward(AttentionWriter attend) const {
    const MultiHeadPass::Gradients& gradients = *pass_.gradients;
    const MultiHeadMemory d(route_.arena(), spec_);
    const TensorRef dy = route_.packed(gradients.dy);
    TensorRef dropped = dy;
    if (spec_.output_dropout() > 0) {
      dropped = route_.scratch(dy.type, dy.shape());
      route_.add(kernel_step("output dropout", dropout_kernel(output_draw(), dy, dropped)));
    }
    // A blind query's output is the bias, so its gradient counts for that alone.
    sum_for_bias(Projection::output, Projection::output, dropped);
    project_back(Projection::output, Projection::output, memory_.attended,
                 used_rows(dropped, Rows::queries), d.attended, std::nullopt);

    AttentionPass attention = attention_;
    attention.gradients = {d.heads[3], d.heads[0], d.heads[1], d.heads[2]};
    attend(route_, attention);

    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      route_.write_through(
          gradients.inputs[i], {gradients.inputs[i].shape()}, [&](const TensorRef& dx) {
            std::optional<TensorRef> earlier =
                i == 0 && spec_.has_residual() ? std::optional(dy) : std::nullopt;
            for (const MultiHeadMemory::Group& group : d.groups) {
              if (spec_.source_of(group.first) != i) continue;
              sum_for_bias(group.first, group.last, group.result);
              project_back(group.first, group.last, inputs_[i], group.result, dx, earlier);
              earlier = dx;
            }
          });
    }
  }

  [[nodiscard]] Draw output_draw() const {
    return {spec_.output_dropout(), *attention_.random, spec_.output(), spec_.scores().draws()};
  }

  /// A packed (B, S, E) as (B * S, E).
  static TensorRef matrix(const TensorRef& tensor) {
    return tensor.as({tensor.shape()[0] * tensor.shape()[1], tensor.shape()[2]});
  }
  static std::optional<TensorRef> matrix(const std::optional<TensorRef>& tensor) {
    return tensor ? std::optional(matrix(*tensor)) : std::nullopt;
  }

  void project(const TensorRef& x, const LinearRefs& linear, const TensorRef& y,
               const std::optional<TensorRef>& addend) const {
    write_product(
        route_, "project",
        {matrix(x), transposed(linear.weight), matrix(y), {false, matrix(addend), linear.bias}});
  }

  void sum_for_bias(Projection first, Projection last, const TensorRef& dy) const {
    if (const auto bias = linear_of(spec_, pass_.gradients->weights, first, last).bias)
      write_row_reduction(route_, sum_into(bias->as({1, dy.shape()[2]}), matrix(dy)));
  }

  /// The gradients of some projections' weights, and `dx = dy W + addend`.
  void project_back(Projection first, Projection last, const TensorRef& x, const TensorRef& dy,
                    const TensorRef& dx, const std::optional<TensorRef>& addend) const {
    const LinearRefs gradient = linear_of(spec_, pass_.gradients->weights, first, last);
    multiply(route_, "weight gradient", {transposed(matrix(dy)), matrix(x), gradient.weight});
    multiply(route_, "input gradient",
             {matrix(dy), linear_of(spec_, pass_.weights, first, last).weight, matrix(dx),
              matrix(addend)});
  }

  Route& route_;
  const MultiHeadPass& pass_;
  const MultiHeadAttentionSpec& spec_;
  MultiHeadMemory memory_;
  std::optional<AttentionMemory> kept_;
  AttentionPass attention_;
  std::vector<TensorRef> inputs_;  // Packed.
};

}  // namespace safednn::detail
