#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/ops/activation/reference.hpp"
#include "safednn/ops/dropout/reference.hpp"
#include "safednn/ops/recurrent/weights_spec.hpp"

namespace safednn {
namespace reference {

/// A network's states, or their gradients. What is left out is zero.
struct RecurrentStates {
  std::optional<HostTensor<double>> hidden{}, cell{};
};

struct RecurrentOperands {
  std::optional<HostTensor<std::int32_t>> lengths{};
  RecurrentStates initial{};
  std::optional<RandomState> random{};  ///< As in `forward(DropoutSpec...)`.
};

/// An output with the final states; or the input's gradient with those of the initial states.
template <class T>
struct RecurrentResult {
  HostTensor<T> sequence;
  RecurrentStates states;
};

template <class T>
struct RecurrentGradients : RecurrentResult<T> {
  HostRecurrentWeights<T> weights;
};

}  // namespace reference

namespace detail {

/// One direction of one layer, on one sequence.
class HostCells {
 public:
  using Values = std::vector<double>;
  struct State {
    Values hidden, cell;
  };

  HostCells(const RecurrentSpec& spec, const Values& weights, std::int64_t layer, bool reverse)
      : spec_(spec),
        weights_(weights),
        layer_(layer),
        reverse_(reverse),
        size_(static_cast<std::size_t>(spec.hidden_size())) {}

  /// Moves `state` on by one input.
  void forward(const Values& x, State& state) {
    Step& step =
        steps_.emplace_back(Step{x, state, linear(Part::input_weight, x),
                                 linear(Part::hidden_weight, state.hidden), Values(size_)});
    for (std::size_t j = 0; j < size_; ++j) {
      const Gates g = gates(step, j);
      if (spec_.cell() == Cell::lstm) state.cell[j] = g[1] * state.cell[j] + g[0] * g[2];
      step.raw[j] = spec_.cell() == Cell::lstm  ? g[3] * std::tanh(state.cell[j])
                    : spec_.cell() == Cell::gru ? (1 - g[1]) * g[2] + g[1] * state.hidden[j]
                                                : g[0];
    }
    state.hidden = spec_.has_projection() ? linear(Part::projection, step.raw) : step.raw;
  }

  /// Takes the gradient `d` back through the last step not yet undone, and returns its input's.
  Values backward(State& d, Values& d_weights) {
    const Step step = std::move(steps_.back());
    steps_.pop_back();
    const Values d_raw = spec_.has_projection()
                             ? linear_back(Part::projection, step.raw, d.hidden, d_weights)
                             : d.hidden;
    Values d_input(step.of_input.size()), d_hidden(d_input), carried(d.hidden.size());
    for (std::size_t j = 0; j < size_; ++j) {
      const Gates g = gates(step, j);
      const auto both = [&](std::size_t gate, double slope) {
        d_input[gate * size_ + j] = d_hidden[gate * size_ + j] = slope;
      };
      const auto through_sigmoid = [&](std::size_t gate, double slope) {
        both(gate, slope * g[gate] * (1 - g[gate]));
      };
      if (spec_.cell() == Cell::lstm) {
        const double squashed = std::tanh(g[1] * step.before.cell[j] + g[0] * g[2]);
        const double d_cell = d.cell[j] + d_raw[j] * g[3] * (1 - squashed * squashed);
        through_sigmoid(0, d_cell * g[2]);
        through_sigmoid(1, d_cell * step.before.cell[j]);
        both(2, d_cell * g[0] * (1 - g[2] * g[2]));
        through_sigmoid(3, d_raw[j] * squashed);
        d.cell[j] = d_cell * g[1];
      } else if (spec_.cell() == Cell::gru) {
        const double d_candidate = d_raw[j] * (1 - g[1]) * (1 - g[2] * g[2]);
        through_sigmoid(0, d_candidate * step.of_hidden[2 * size_ + j]);
        through_sigmoid(1, d_raw[j] * (step.before.hidden[j] - g[2]));
        both(2, d_candidate);
        d_hidden[2 * size_ + j] *= g[0];
        carried[j] = d_raw[j] * g[1];
      } else {
        both(0, d_raw[j] * slope_at_result(plain(), g[0]));
      }
    }
    d.hidden = linear_back(Part::hidden_weight, step.before.hidden, d_hidden, d_weights);
    for (std::size_t j = 0; j < carried.size(); ++j) d.hidden[j] += carried[j];
    return linear_back(Part::input_weight, step.x, d_input, d_weights);
  }

 private:
  using Part = RecurrentPart;
  using Gates = std::array<double, 4>;

  struct Step {
    Values x;
    State before;
    Values of_input, of_hidden;
    Values raw;  ///< The output before any projection.
  };

  [[nodiscard]] Activation plain() const {
    return spec_.cell() == Cell::relu ? Activation::relu() : Activation::tanh();
  }

  [[nodiscard]] Gates gates(const Step& step, std::size_t j) const {
    const auto sum = [&](std::size_t gate, double share = 1) {
      return step.of_input[gate * size_ + j] + share * step.of_hidden[gate * size_ + j];
    };
    const auto sigmoid = [&](std::size_t gate) {
      return activate(Activation::sigmoid(), sum(gate));
    };
    if (spec_.cell() == Cell::lstm) return {sigmoid(0), sigmoid(1), std::tanh(sum(2)), sigmoid(3)};
    if (spec_.cell() == Cell::gru) return {sigmoid(0), sigmoid(1), std::tanh(sum(2, sigmoid(0)))};
    return {activate(plain(), sum(0))};
  }

  /// Calls `visit(weight, output, input)` for each term of a matrix, with no input for a bias's.
  template <class Visit>
  std::size_t for_each_term(Part matrix, const Visit& visit) const {
    const WeightPlace& place = spec_.weight_place(matrix, layer_, reverse_);
    const auto rows = static_cast<std::size_t>(place.shape[0]),
               columns = static_cast<std::size_t>(place.shape[1]);
    for (std::size_t k = 0; k < rows * columns; ++k)
      visit(static_cast<std::size_t>(place.offset) + k, k / columns, std::optional(k % columns));
    if (matrix == Part::projection || !spec_.has_bias()) return rows;
    const WeightPlace& bias = spec_.weight_place(
        matrix == Part::input_weight ? Part::input_bias : Part::hidden_bias, layer_, reverse_);
    for (std::size_t row = 0; row < rows; ++row)
      visit(static_cast<std::size_t>(bias.offset) + row, row, std::optional<std::size_t>());
    return rows;
  }

  [[nodiscard]] Values linear(Part matrix, const Values& x) const {
    Values y(static_cast<std::size_t>(spec_.gates()) * size_);
    y.resize(for_each_term(matrix, [&](auto w, auto row, auto column) {
      y[row] += weights_[w] * (column ? x[*column] : 1);
    }));
    return y;
  }

  Values linear_back(Part matrix, const Values& x, const Values& dy, Values& d_weights) const {
    Values dx(x.size());
    for_each_term(matrix, [&](auto w, auto row, auto column) {
      d_weights[w] += dy[row] * (column ? x[*column] : 1);
      if (column) dx[*column] += dy[row] * weights_[w];
    });
    return dx;
  }

  const RecurrentSpec& spec_;
  const Values& weights_;
  std::int64_t layer_;
  bool reverse_;
  std::size_t size_;
  std::vector<Step> steps_;
};

/// Runs the whole network forward when it is made.
class HostRecurrent {
 public:
  using Values = std::vector<double>;

  template <class T>
  HostRecurrent(const RecurrentSpec& spec, const HostRecurrentWeights<T>& weights,
                const HostTensor<T>& input, const reference::RecurrentOperands& operands)
      : spec_(spec),
        operands_(operands),
        weights_(weights.values_for(spec).template as<double>().values()),
        sequence_(exact_values("input", input, spec.input())) {
    static_cast<void>(optional_values(
        "lengths", operands.lengths,
        spec.has_lengths() ? std::optional(Layout{input.shape()[0]}) : std::nullopt));
    load_states(operands.initial);
    for (std::int64_t layer = 0; layer < spec.layers(); ++layer) {
      if (layer > 0) drop(layer);
      Values y = zeros_for(spec.output());
      for_each_run(layer, false,
                   [&](std::int64_t run, bool reverse, const std::vector<std::int64_t>& tokens) {
                     HostCells& cells = runs_.emplace_back(spec, weights_, layer, reverse);
                     HostCells::State state = state_of(run);
                     for (const std::int64_t token : tokens) {
                       cells.forward(row(sequence_, token, spec.input_size(layer)), state);
                       add_to_row(y, token * spec.directions() + (reverse ? 1 : 0), state.hidden);
                     }
                     keep(run, state);
                   });
      sequence_ = std::move(y);
    }
  }

  /// Leaves the gradients where the results were, and returns that of the weights.
  Values backward(Values dy, const reference::RecurrentStates& d_final) {
    Values d_weights(weights_.size());
    sequence_ = std::move(dy);
    load_states(d_final);
    for (std::int64_t layer = spec_.layers(); layer-- > 0;) {
      Values dx = zeros_for(spec_.input().shape().with(2, spec_.input_size(layer)));
      for_each_run(layer, true,
                   [&](std::int64_t run, bool reverse, const std::vector<std::int64_t>& tokens) {
                     HostCells::State d = state_of(run);
                     for (const std::int64_t token : tokens) {
                       add_to_row(d.hidden, 0,
                                  row(sequence_, token * spec_.directions() + (reverse ? 1 : 0),
                                      spec_.output_size()));
                       add_to_row(dx, token,
                                  runs_[static_cast<std::size_t>(run)].backward(d, d_weights));
                     }
                     keep(run, d);
                   });
      sequence_ = std::move(dx);
      if (layer > 0) drop(layer);
    }
    return d_weights;
  }

  template <class T>
  [[nodiscard]] reference::RecurrentResult<T> result(const Layout& layout) const {
    return {
        rounded<T>(layout, sequence_),
        {HostTensor<double>(spec_.hidden_state(), hidden_),
         spec_.cell() == Cell::lstm ? std::optional(HostTensor<double>(spec_.cell_state(), cell_))
                                    : std::nullopt}};
  }

 private:
  /// Calls `visit(run, reverse, tokens)` for each direction and sequence, numbered as the states
  /// are.
  template <class Visit>
  void for_each_run(std::int64_t layer, bool backward, const Visit& visit) {
    const Shape& x = spec_.input().shape();
    for (std::int64_t i = 0; i < spec_.directions() * x[0]; ++i) {
      const std::int64_t batch = i % x[0];
      const std::int64_t length =
          operands_.lengths ? std::clamp<std::int64_t>(operands_.lengths->at({batch}), 0, x[1])
                            : x[1];
      const bool reverse = i >= x[0];
      std::vector<std::int64_t> tokens;
      for (std::int64_t t = 0; t < length; ++t)
        tokens.push_back(batch * x[1] + (reverse != backward ? length - 1 - t : t));
      visit(layer * spec_.directions() * x[0] + i, reverse, tokens);
    }
  }

  /// The dropout before `layer`, which draws in the order (steps, B, outputs).
  void drop(std::int64_t layer) {
    if (spec_.dropout() == 0) return;
    RandomState state = starting_state(operands_.random, spec_.seed());
    state.offset += static_cast<std::uint64_t>((layer - 1) * spec_.draws_per_layer());
    apply_factors(sequence_,
                  dropout_factors(spec_.dropout(), state, steps_first(spec_.output().shape())));
  }

  void load_states(const reference::RecurrentStates& given) {
    hidden_ = given.hidden ? exact_values("the hidden state", *given.hidden, spec_.hidden_state())
                           : zeros_for(spec_.hidden_state());
    cell_ = given.cell ? exact_values("the cell state", *given.cell, spec_.cell_state())
                       : zeros_for(spec_.cell_state());
  }

  [[nodiscard]] HostCells::State state_of(std::int64_t run) const {
    return {row(hidden_, run, spec_.output_size()), row(cell_, run, spec_.hidden_size())};
  }
  void keep(std::int64_t run, const HostCells::State& state) {
    std::copy(state.hidden.begin(), state.hidden.end(),
              hidden_.begin() + run * spec_.output_size());
    std::copy(state.cell.begin(), state.cell.end(), cell_.begin() + run * spec_.hidden_size());
  }

  static Values row(const Values& all, std::int64_t index, std::int64_t size) {
    return {all.begin() + index * size, all.begin() + (index + 1) * size};
  }
  static void add_to_row(Values& all, std::int64_t index, const Values& more) {
    for (std::size_t j = 0; j < more.size(); ++j)
      all[static_cast<std::size_t>(index) * more.size() + j] += more[j];
  }

  const RecurrentSpec& spec_;
  const reference::RecurrentOperands& operands_;
  Values weights_, sequence_, hidden_, cell_;
  std::vector<HostCells> runs_;
};

}  // namespace detail

namespace reference {

template <class T>
[[nodiscard]] RecurrentResult<T> forward(const RecurrentSpec& spec,
                                         const HostRecurrentWeights<T>& weights,
                                         const HostTensor<T>& input,
                                         const RecurrentOperands& operands = {}) {
  return detail::HostRecurrent(spec, weights, input, operands).result<T>(spec.output());
}

template <class T>
[[nodiscard]] RecurrentGradients<T> backward(const RecurrentSpec& spec,
                                             const HostRecurrentWeights<T>& weights,
                                             const HostTensor<T>& input,
                                             const HostTensor<T>& output_gradient,
                                             const RecurrentOperands& operands = {},
                                             const RecurrentStates& final_gradients = {}) {
  detail::HostRecurrent network(spec, weights, input, operands);
  std::vector<double> d_weights = network.backward(
      detail::exact_values("output gradient", output_gradient, spec.output()), final_gradients);
  return {network.result<T>(spec.input()),
          {spec, detail::rounded<T>(spec.weights(), std::move(d_weights))}};
}

}  // namespace reference
}  // namespace safednn
