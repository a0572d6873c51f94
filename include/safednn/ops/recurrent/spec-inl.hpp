#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>

#include "safednn/ops/recurrent/spec.hpp"

namespace safednn {

namespace detail {

SAFEDNN_INLINE const char* cell_name(Cell cell) {
  constexpr std::array names{"rnn", "rnn", "lstm", "gru"};
  return names.at(static_cast<std::size_t>(cell));
}

}  // namespace detail

SAFEDNN_INLINE RecurrentSpec::RecurrentSpec(DataType type,
                                            const detail::RecurrentArguments& arguments)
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

SAFEDNN_INLINE const WeightPlace& RecurrentSpec::weight_place(std::string_view name) const {
  std::string names;
  for (const WeightPlace& place : places_) {
    if (place.name == name) return place;
    if (place.layer == 0) names += place.name + ", ";
  }
  throw InvalidArgument(detail::message("this ", given_.name(), " has no tensor \"", name,
                                        "\". It has ", names, "and the like for each of its ",
                                        layers(), " layer(s)."));
}

SAFEDNN_INLINE std::ostream& operator<<(std::ostream& out, const RecurrentSpec& spec) {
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

SAFEDNN_INLINE std::string RecurrentSpec::name_of(RecurrentPart part, std::int64_t layer,
                                                  bool reverse) {
  constexpr std::array stems{"weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh"};
  return detail::message(stems.at(static_cast<std::size_t>(part)), "_l", layer,
                         reverse ? "_reverse" : "");
}

SAFEDNN_INLINE void RecurrentSpec::lay_out_weights() {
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

}  // namespace safednn
