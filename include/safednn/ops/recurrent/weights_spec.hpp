#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string_view>
#include <utility>

#include "safednn/ops/recurrent/spec.hpp"
#include "safednn/specs/initializer.hpp"

namespace safednn {

/// An LSTM has the first four, a GRU the last two and the candidate, and a plain RNN only that.
enum class Gate : std::uint8_t { input, forget, candidate, output, reset, update };

/// The weights of a recurrent network on the host, or their gradient. It knows which are set.
template <class T>
class HostRecurrentWeights {
 public:
  /// With none set.
  explicit HostRecurrentWeights(RecurrentSpec spec)
      : spec_(std::move(spec)), values_(spec_.weights()) {
    for (const WeightPlace& place : spec_.weight_places()) {
      for (std::int64_t gate = 0; gate < gates_of(place); ++gate)
        unset_.insert(offset_of(place, gate));
    }
  }

  /// From the whole vector, as downloaded from an operation's `weights()` or their gradient.
  HostRecurrentWeights(RecurrentSpec spec, HostTensor<T> all)
      : spec_(std::move(spec)), values_(std::move(all)) {
    require_shape("the vector of weights", values_.shape(), spec_.weights());
  }

  /// One of PyTorch's tensors, by its name in a `state_dict`: "weight_ih_l0", "bias_hh_l1_reverse".
  HostRecurrentWeights& set(std::string_view name, const HostTensor<T>& tensor) {
    const WeightPlace& place = spec_.weight_place(name);
    require_shape(place.name, tensor.shape(), place.shape);
    return store(place.offset, tensor);
  }

  /// One gate's rows: (hidden size, inputs) of a weight, or (hidden size) of a bias.
  HostRecurrentWeights& set(Gate gate, RecurrentPart part, const HostTensor<T>& rows,
                            Integer layer = 0, bool reverse = false) {
    const WeightPlace& place = spec_.weight_place(part, layer, reverse);
    const auto& order = gate_order();
    const std::int64_t index = std::find(order.begin(), order.end(), gate) - order.begin();
    detail::require(part != RecurrentPart::projection && index < spec_.gates(), [&] {
      return detail::message(
          place.name, " has no ", gate_name(gate),
          " gate. An LSTM has input, forget, candidate and output; a GRU reset, update and "
          "candidate; a plain RNN the candidate. Set a projection by its name.");
    });
    require_shape(detail::message("the ", gate_name(gate), " gate of ", place.name), rows.shape(),
                  place.shape.with(0, spec_.hidden_size()));
    return store(offset_of(place, index), rows);
  }

  [[nodiscard]] HostTensor<T> get(std::string_view name) const {
    const WeightPlace& place = spec_.weight_place(name);
    const auto first = values_.values().begin() + place.offset;
    return {place.shape, {first, first + place.shape.element_count()}};
  }

  /// The whole vector. Throws `InvalidArgument` unless these are the weights of such a network as
  /// `user`, and all are set: it names the first that is not.
  [[nodiscard]] const HostTensor<T>& values_for(const RecurrentSpec& user) const {
    const auto alike = [](const WeightPlace& a, const WeightPlace& b) {
      return a.name == b.name && a.shape == b.shape;
    };
    const auto& places = spec_.weight_places();
    detail::require(std::equal(places.begin(), places.end(), user.weight_places().begin(),
                               user.weight_places().end(), alike),
                    [&] {
                      return detail::message("the weights were made for another network, ", spec_,
                                             ". Make them from this builder's spec().");
                    });
    for (const WeightPlace& place : places) {
      for (std::int64_t gate = 0; gate < gates_of(place); ++gate) {
        detail::require(unset_.count(offset_of(place, gate)) == 0, [&] {
          return detail::message(
              gates_of(place) > 1
                  ? detail::message("the ",
                                    gate_name(gate_order().at(static_cast<std::size_t>(gate))),
                                    " gate of ")
                  : "",
              place.name,
              " was never set. Set it, or start from sd::init::xavier(seed).weights<T>(spec).");
        });
      }
    }
    return values_;
  }

 private:
  static const char* gate_name(Gate gate) {
    constexpr std::array names{"input", "forget", "candidate", "output", "reset", "update"};
    return names.at(static_cast<std::size_t>(gate));
  }

  [[nodiscard]] std::array<Gate, 4> gate_order() const {
    if (spec_.cell() == Cell::lstm)
      return {Gate::input, Gate::forget, Gate::candidate, Gate::output};
    if (spec_.cell() == Cell::gru) return {Gate::reset, Gate::update, Gate::candidate};
    return {Gate::candidate};
  }

  [[nodiscard]] std::int64_t gates_of(const WeightPlace& place) const {
    return place.part == RecurrentPart::projection ? 1 : spec_.gates();
  }
  [[nodiscard]] std::int64_t offset_of(const WeightPlace& place, std::int64_t gate) const {
    return place.offset + gate * (place.shape.element_count() / gates_of(place));
  }

  static void require_shape(const std::string& name, const Shape& given, const Shape& expected) {
    detail::require(given == expected, [&] {
      return detail::message(name, " is ", given, ", but must be ", expected,
                             ". A weight is (outputs,inputs), as PyTorch stores it.");
    });
  }

  HostRecurrentWeights& store(std::int64_t offset, const HostTensor<T>& tensor) {
    std::copy(tensor.values().begin(), tensor.values().end(), values_.values().begin() + offset);
    unset_.erase(unset_.lower_bound(offset),
                 unset_.lower_bound(offset + tensor.shape().element_count()));
    return *this;
  }

  RecurrentSpec spec_;
  HostTensor<T> values_;
  std::set<std::int64_t> unset_;  // The offsets of the gates.
};

/// What `Initializer::weights<T>(spec)` returns.
template <class T>
[[nodiscard]] HostRecurrentWeights<T> initial_weights(const Initializer& initializer,
                                                      const RecurrentSpec& spec, T /*type*/) {
  HostRecurrentWeights<T> result(spec, HostTensor<T>(spec.weights()));
  for (const WeightPlace& place : spec.weight_places()) {
    if (place.shape.rank() == 2)
      result.set(place.name,
                 initializer.values<T>(place.shape, static_cast<std::uint64_t>(place.offset)));
  }
  return result;
}

}  // namespace safednn
