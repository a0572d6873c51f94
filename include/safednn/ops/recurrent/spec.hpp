#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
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

const char* cell_name(Cell cell);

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

template <>
inline constexpr std::string_view tag_of<RecurrentArguments> = "recurrent";

/// What sizes a `Saved`, and only a GPU can tell.
struct RecurrentReserve {
  DataType type;          ///< The `working_type`.
  std::size_t bytes = 0;  ///< The most that a call of cuDNN wants.
};

}  // namespace detail

/// A validated stack of recurrent layers, from (B, steps, inputs) to (B, steps, directions *
/// outputs). Past a sequence's length the output is 0, and its final state is that of its last
/// step. Made by the `spec()` of `rnn<T>()`, `lstm<T>()` or `gru<T>()`.
class RecurrentSpec : public detail::UnarySpec {
 public:
  RecurrentSpec(DataType type, const detail::RecurrentArguments& arguments);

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
  [[nodiscard]] const WeightPlace& weight_place(std::string_view name) const;
  [[nodiscard]] const WeightPlace& weight_place(RecurrentPart part, std::int64_t layer,
                                                bool reverse) const {
    return weight_place(name_of(part, layer, reverse));
  }

  /// How far the dropout after one layer moves a generator.
  [[nodiscard]] std::int64_t draws_per_layer() const noexcept {
    return detail::draws_for(output().element_count());
  }

  friend std::ostream& operator<<(std::ostream& out, const RecurrentSpec& spec);

 private:
  static std::string name_of(RecurrentPart part, std::int64_t layer, bool reverse);

  /// All the matrices and then all the biases, as cuDNN usually has them.
  void lay_out_weights();

  detail::RecurrentArguments given_;
  std::int64_t hidden_size_;
  std::int64_t output_size_;
  std::vector<WeightPlace> places_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/recurrent/spec-inl.hpp"
#endif
