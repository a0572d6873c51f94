#pragma once

// Attention and recurrent layers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/onnx/operators/shapes.hpp"
#include "safednn/ops/attention.hpp"
#include "safednn/ops/gather.hpp"
#include "safednn/ops/recurrent.hpp"

namespace safednn::detail::onnx {

/// (B, heads, tokens, size), from that or from (B, tokens, heads * size).
inline Symbol in_heads(const Call& c, std::size_t i, const char* heads) {
  const Shape& shape = c.shape(i);
  if (shape.rank() != 3) return c[i];
  const std::int64_t count = std::max<std::int64_t>(c.node.integer(heads), 1);
  return c[i].reshaped({shape[0], shape[1], count, shape[2] / count}).permuted({0, 2, 1, 3});
}

/// The reverse of that, if operand 0 needed it.
inline Tensor as_given(const Call& c, const Symbol& y) {
  const Shape& shape = y.shape();
  if (c.shape().rank() != 3) return {y};
  return reshaped(Tensor{y.permuted({0, 2, 1, 3})}, {shape[0], shape[2], shape[1] * shape[3]});
}

inline Results attend(const Call& c) {
  const Symbol q = in_heads(c, 0, "q_num_heads");
  Symbol k = in_heads(c, 1, "kv_num_heads"), v = in_heads(c, 2, "kv_num_heads");
  const std::int64_t past = c.has(4) ? c.shape(4)[2] : 0;
  if (c.has(4)) k = concatenated(c, {c[4], k}, 2);
  if (c.has(4)) v = concatenated(c, {c[5], v}, 2);
  const Shape scores{q.shape()[2], k.shape()[2]};

  auto builder = attention(q.type());
  if (c.node.find("scale") != nullptr) builder = builder.scale(c.node.real("scale"));
  std::optional<Symbol> hides;
  const double hidden =
      c.has(3) && !c.tensor(3).is_bool ? -std::numeric_limits<double>::infinity() : 0;
  if (c.has(3)) {
    hides = with_rank(c.tensor(3).symbol, 4);
    const std::int64_t lacking = scores[1] - hides->shape()[3];
    if (lacking > 0)
      hides = c.graph.apply(pad(hides->type()).after({lacking}).value(hidden), *hides);
  }
  if (c.node.flag("is_causal") && (past == 0 || (past + scores[0] == scores[1] && !hides))) {
    builder = builder.causal(past == 0 ? Diagonal::top_left : Diagonal::bottom_right);
  } else if (c.node.flag("is_causal")) {
    const Symbol sees =
        c.positions(scores, 1) <=
        c.positions(scores, 0) + c.scalar(static_cast<double>(past), DataType::int64);
    hides = hides ? where(sees, *hides, hidden) : sees;
  }
  Graph::Named named;
  if (hides)
    named.push_back(mask(without_repeats(hides->type() == c.lowered && q.type() == DataType::float32
                                             ? hides->to(q.type())
                                             : *hides)));
  Results results(as_given(c, c.graph.apply(builder, q, k, v, named)));
  results.all.insert(results.all.end(), {{k}, {v}});
  return results;
}

inline Results rotate(const Call& c) {
  const Symbol x = in_heads(c, 0, "num_heads");
  const std::int64_t size = x.shape()[3], asked = c.node.integer("rotary_embedding_dim", 0);
  const std::int64_t turned = asked > 0 ? asked : size;
  const auto angles = [&](std::size_t i) {
    const Symbol all = c.has(3) ? c.graph.apply(gather(x.type()).axis(0), c[i], c[3]) : c[i];
    return all.reshaped(replaced(all.shape(), 0, {all.shape()[0], 1}));
  };
  const Symbol cosines = angles(1), sines = angles(2);
  const bool alternates = c.node.flag("interleaved");
  const Symbol a = alternates ? x.slice(3, 0, turned, 2) : x.slice(3, 0, turned / 2);
  const Symbol b = alternates ? x.slice(3, 1, turned, 2) : x.slice(3, turned / 2, turned);
  std::vector<Symbol> parts{a * cosines - b * sines, a * sines + b * cosines};
  if (alternates) {
    for (Symbol& part : parts) part = part.reshaped(Shape(joined(part.shape().extents(), {1})));
    parts = {concatenated(c, parts, 4).reshaped(x.shape().with(3, turned))};
  }
  parts.push_back(x.slice(3, turned, size));
  return as_given(c, concatenated(c, parts, 3));
}

/// From the operands 1 to 3, which hold the `gates` in that order.
inline HostRecurrentWeights<double> recurrent_weights(const Call& c, const RecurrentSpec& spec,
                                                      const std::vector<Gate>& gates) {
  HostRecurrentWeights<double> weights(spec);
  const std::int64_t directions = c.shape(1)[0], size = c.shape(2)[2],
                     count = Integer(gates.size());
  const auto set = [&](std::size_t operand, const std::vector<RecurrentPart>& parts,
                       const Shape& each) {
    constexpr std::int64_t most_computed = 1 << 27;  // Exporters reorder the gates in the model.
    const std::vector<double> all = c.values(operand, most_computed).values();
    require(
        Integer(all.size()) == directions * Integer(parts.size()) * count * each.element_count(),
        [&] {
          return message("its input ", operand, " is ", c.shape(operand),
                         ", which does not suit a hidden size of ", size,
                         ". Run onnx.checker on the model.");
        });
    auto next = all.begin();
    for (std::int64_t direction = 0; direction < directions; ++direction) {
      for (const RecurrentPart part : parts) {
        for (const Gate gate : gates) {
          const auto first = std::exchange(next, next + each.element_count());
          weights.set(gate, part, HostTensor<double>(each, {first, next}), 0, direction == 1);
        }
      }
    }
  };
  set(1, {RecurrentPart::input_weight}, {size, c.shape(1)[2]});
  set(2, {RecurrentPart::hidden_weight}, {size, size});
  if (c.has(3)) set(3, {RecurrentPart::input_bias, RecurrentPart::hidden_bias}, {size});
  return weights;
}

/// The activations of a plain RNN choose its cell.
inline Cell cell_of(const Node& node, Cell usual) {
  const Attribute* const given = node.find("activations");
  return usual == Cell::tanh && given != nullptr && !given->texts.empty() &&
                 given->texts[0] == "Relu"
             ? Cell::relu
             : usual;
}

template <Cell usual>
const char* unlike_pytorch(const Node& node) {
  if (usual == Cell::gru && node.find("linear_before_reset") == nullptr)
    return "linear_before_reset = 0";
  const Attribute* const given = node.find("activations");
  const std::size_t each = usual == Cell::lstm ? 3 : usual == Cell::gru ? 2 : 1;
  for (std::size_t i = 0; given != nullptr && i < given->texts.size(); ++i) {
    const char* const expected = cell_of(node, usual) == Cell::relu ? "Relu"
                                 : each > 1 && i % each == 0        ? "Sigmoid"
                                                                    : "Tanh";
    if (given->texts[i] != expected) return "other activations than PyTorch's";
  }
  return nullptr;
}

template <Cell usual>
Results recur(const Call& c) {
  const bool batch_first = c.node.flag("layout");
  const auto swapped = [](const Symbol& x, bool swaps) {
    return swaps ? x.permuted({1, 0, 2}) : x;
  };
  const Symbol x = swapped(c[0], !batch_first);
  const std::int64_t directions = c.shape(1)[0], size = c.shape(2)[2];
  const auto builder = rnn(x.type(), cell_of(c.node, usual))
                           .hidden_size(size)
                           .bidirectional(directions == 2)
                           .bias(c.has(3))
                           .final_state();
  const std::vector<Gate> gates =
      usual == Cell::lstm  ? std::vector{Gate::input, Gate::output, Gate::forget, Gate::candidate}
      : usual == Cell::gru ? std::vector{Gate::update, Gate::reset, Gate::candidate}
                           : std::vector{Gate::candidate};

  Graph::Named states;
  const auto state = [&](std::size_t i) {
    return c.has(i) ? swapped(c[i], batch_first)
                    : c.scalar(0, x.type()).broadcast_to({directions, x.shape()[0], size});
  };
  if (c.has(5) || c.has(6)) states.push_back(initial_hidden(state(5)));
  if (usual == Cell::lstm && !states.empty()) states.push_back(initial_cell(state(6)));
  std::vector<Symbol> results =
      c.graph.apply_all(builder.load_weights_later().weights(
                            recurrent_weights(c, builder.input(x.layout()).spec(), gates)),
                        x, states);
  for (std::size_t i = 1; i < results.size(); ++i) results[i] = swapped(results[i], batch_first);
  results[0] = results[0].reshaped({x.shape()[0], x.shape()[1], directions, size});
  if (!batch_first) results[0] = results[0].permuted({1, 2, 0, 3});
  return results;
}

inline std::vector<Rule> sequence_rules() {
#define SAFEDNN_RECURRENT "activations direction=forward|bidirectional hidden_size layout"
  return {
      {"Attention", attend, "xxxmxx",
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap=0 softmax_precision "
       "left_window_size=-1 right_window_size=-1",
       Range::product, 3},
      {"RotaryEmbedding", rotate, "xxxx", "interleaved num_heads rotary_embedding_dim",
       Range::product},
      {"RNN", recur<Cell::tanh>, "xhhh-x", SAFEDNN_RECURRENT, Range::product, 2,
       unlike_pytorch<Cell::tanh>},
      {"GRU", recur<Cell::gru>, "xhhh-x", SAFEDNN_RECURRENT " linear_before_reset=1",
       Range::product, 2, unlike_pytorch<Cell::gru>},
      {"LSTM", recur<Cell::lstm>, "xhhh-xx", SAFEDNN_RECURRENT " input_forget=0", Range::product, 3,
       unlike_pytorch<Cell::lstm>},
  };
#undef SAFEDNN_RECURRENT
}

}  // namespace safednn::detail::onnx
