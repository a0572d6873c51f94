#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/ops/dropout/spec.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {

/// The equations are PyTorch's, which are cuDNN's.
enum class Cell : std::uint8_t { tanh, relu, lstm, gru };

/// A tensor of one direction of one layer. PyTorch calls them weight_ih, weight_hh, weight_hr,
/// bias_ih and bias_hh.
enum class RecurrentPart : std::uint8_t {
  input_weight,
  hidden_weight,
  projection,
  input_bias,
  hidden_bias
};

/// Where a tensor is among the weights, which are one vector.
struct WeightPlace {
  std::string name;  ///< PyTorch's, such as "weight_ih_l0_reverse".
  RecurrentPart part;
  std::int64_t layer;
  bool reverse;
  Shape shape;
  std::int64_t offset;
};

class RecurrentSpec;

namespace detail {

inline const char* cell_name(Cell cell) {
  constexpr std::array names{"rnn", "rnn", "lstm", "gru"};
  return names.at(static_cast<std::size_t>(cell));
}

/// (B, steps, width), as cuDNN has it in memory.
inline Layout steps_first(const Shape& shape) {
  return Layout{shape[1], shape[0], shape[2]}.permuted({1, 0, 2});
}

struct RecurrentArguments : UnaryArguments, RandomArguments {
  Cell cell = Cell::tanh;
  std::optional<std::int64_t> hidden_size;
  std::optional<std::int64_t> projection;
  std::int64_t layers = 1;
  bool bidirectional = false;
  bool bias = true;
  bool lengths = false;
  bool initial_state = false;
  bool final_state = false;
  double dropout = 0;

  /// Throws unless the weights that were given have the type and the shapes for a spec.
  std::function<void(const RecurrentSpec&)> check_weights;

  [[nodiscard]] const char* name() const { return cell_name(cell); }
};

}  // namespace detail

/// A validated stack of recurrent layers, from (B, steps, inputs) to (B, steps, directions *
/// outputs). Past a sequence's length the output is 0, and its final state is that of its last
/// step. Made by the `spec()` of `rnn<T>()`, `lstm<T>()` or `gru<T>()`.
class RecurrentSpec : public detail::UnarySpec {
 public:
  RecurrentSpec(DataType type, const detail::RecurrentArguments& arguments)
      : UnarySpec(type, arguments),
        given_(arguments),
        hidden_size_(
            detail::positive("hidden_size", detail::given(arguments.hidden_size, "hidden_size"))),
        output_size_(detail::positive("projection", arguments.projection.value_or(hidden_size_))) {
    using detail::message;
    const Shape& x = input().shape();
    detail::require(x.rank() == 3, [&] {
      return message(
          "input ", x, " has rank ", x.rank(),
          ", but must be (B,steps,inputs). For steps first, give layout.permuted({1, 0, 2}).");
    });
    detail::require_filled("input", x, 1);
    detail::require(layers() >= 1 && layers() <= 1024, [&] {
      return message("layers(", layers(), ") is out of range. Give 1 to 1024.");
    });
    detail::require(!arguments.projection || (cell() == Cell::lstm && output_size_ < hidden_size_),
                    [&] {
                      return message("projection(", output_size_,
                                     ") needs an LSTM whose hidden_size() is larger, but that is ",
                                     hidden_size_, ". Leave it out, or make it smaller.");
                    });
    detail::require(detail::valid_probability("dropout", dropout(), arguments) == 0 || layers() > 1,
                    [] {
                      return "dropout() acts between layers, but there is only one. Leave it out, "
                             "or apply sd::dropout to the output.";
                    });
    place_output(arguments, input().dense(x.with(2, directions() * output_size_)));
    lay_out_weights();
    if (const auto check = std::exchange(given_.check_weights, nullptr)) check(*this);
  }

  [[nodiscard]] Cell cell() const noexcept { return given_.cell; }
  [[nodiscard]] std::int64_t gates() const noexcept {
    return cell() == Cell::lstm ? 4 : cell() == Cell::gru ? 3 : 1;
  }
  [[nodiscard]] std::int64_t hidden_size() const noexcept { return hidden_size_; }
  [[nodiscard]] std::int64_t layers() const noexcept { return given_.layers; }
  [[nodiscard]] std::int64_t directions() const noexcept { return given_.bidirectional ? 2 : 1; }
  [[nodiscard]] bool has_bias() const noexcept { return given_.bias; }
  [[nodiscard]] bool has_lengths() const noexcept { return given_.lengths; }
  [[nodiscard]] bool has_initial_state() const noexcept { return given_.initial_state; }
  [[nodiscard]] bool has_final_state() const noexcept { return given_.final_state; }
  [[nodiscard]] double dropout() const noexcept { return given_.dropout; }
  [[nodiscard]] const std::optional<std::uint64_t>& seed() const noexcept { return given_.seed; }

  /// Of one direction: the projection's size, or else the hidden size.
  [[nodiscard]] std::int64_t output_size() const noexcept { return output_size_; }
  [[nodiscard]] bool has_projection() const noexcept { return output_size_ != hidden_size_; }
  [[nodiscard]] std::int64_t input_size(std::int64_t layer) const {
    return layer == 0 ? input().shape()[2] : directions() * output_size_;
  }

  /// The packed shapes of the states, (layers * directions, B, size). Only an LSTM has a cell
  /// state.
  [[nodiscard]] Shape hidden_state() const {
    return {layers() * directions(), input().shape()[0], output_size_};
  }
  [[nodiscard]] Shape cell_state() const { return hidden_state().with(2, hidden_size_); }

  /// The weights, and their gradient, are one vector of this shape.
  [[nodiscard]] Shape weights() const {
    return {places_.back().offset + places_.back().shape.element_count()};
  }
  [[nodiscard]] const std::vector<WeightPlace>& weight_places() const noexcept { return places_; }

  /// Throws `InvalidArgument`, listing the names, if there is no such tensor.
  [[nodiscard]] const WeightPlace& weight_place(std::string_view name) const {
    std::string names;
    for (const WeightPlace& place : places_) {
      if (place.name == name) return place;
      if (place.layer == 0) names += place.name + ", ";
    }
    throw InvalidArgument(detail::message("this ", given_.name(), " has no tensor \"", name,
                                          "\". It has ", names, "and the like for each of its ",
                                          layers(), " layer(s)."));
  }
  [[nodiscard]] const WeightPlace& weight_place(RecurrentPart part, std::int64_t layer,
                                                bool reverse) const {
    return weight_place(name_of(part, layer, reverse));
  }

  /// How far the dropout after one layer moves a generator.
  [[nodiscard]] std::int64_t draws_per_layer() const noexcept {
    return detail::draws_for(output().element_count());
  }

  friend std::ostream& operator<<(std::ostream& out, const RecurrentSpec& spec) {
    out << spec.describe(spec.given_.name(),
                         detail::message(", ", spec.layers(), " layer(s) of ", spec.hidden_size_));
    if (spec.cell() == Cell::relu) out << ", relu";
    if (spec.has_projection()) out << ", projected to " << spec.output_size_;
    if (spec.directions() == 2) out << ", bidirectional";
    if (!spec.has_bias()) out << ", no bias";
    if (spec.has_lengths()) out << ", lengths";
    if (spec.has_initial_state()) out << ", initial state";
    if (spec.has_final_state()) out << ", final state";
    return spec.dropout() > 0 ? out << ", dropout " << spec.dropout() : out;
  }

 private:
  static std::string name_of(RecurrentPart part, std::int64_t layer, bool reverse) {
    constexpr std::array stems{"weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh"};
    return detail::message(stems.at(static_cast<std::size_t>(part)), "_l", layer,
                           reverse ? "_reverse" : "");
  }

  /// All the matrices and then all the biases, as cuDNN usually has them.
  void lay_out_weights() {
    const std::int64_t rows = gates() * hidden_size_;
    for (const bool biases : {false, true}) {
      for (std::int64_t i = 0; i < layers() * directions(); ++i) {
        const std::int64_t layer = i / directions();
        const bool reverse = i % directions() == 1;
        const auto add = [&](RecurrentPart part, const Shape& shape) {
          places_.push_back({name_of(part, layer, reverse), part, layer, reverse, shape,
                             places_.empty() ? 0 : weights()[0]});
        };
        if (!biases) {
          add(RecurrentPart::input_weight, {rows, input_size(layer)});
          add(RecurrentPart::hidden_weight, {rows, output_size_});
          if (has_projection()) add(RecurrentPart::projection, {output_size_, hidden_size_});
        } else if (has_bias()) {
          add(RecurrentPart::input_bias, {rows});
          add(RecurrentPart::hidden_bias, {rows});
        }
      }
    }
  }

  detail::RecurrentArguments given_;
  std::int64_t hidden_size_;
  std::int64_t output_size_;
  std::vector<WeightPlace> places_;
};

}  // namespace safednn
