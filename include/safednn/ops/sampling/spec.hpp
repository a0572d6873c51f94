#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <ostream>

#include "safednn/ops/dropout/spec.hpp"
#include "safednn/specs/result_spec.hpp"

namespace safednn {
namespace detail {

struct SamplingArguments : UnaryArguments, RandomArguments {
  std::optional<double> temperature, top_p;
  std::optional<std::int64_t> top_k;

  [[nodiscard]] static const char* name() noexcept { return "sampling"; }
};

}  // namespace detail

/// A validated choice of one token from each row of logits (..., vocabulary). The output is
/// `int32_t` ids (...), packed unless given. Made by `sampling<T>()...spec()`.
class SamplingSpec : public detail::UnarySpec {
 public:
  SamplingSpec(DataType type, const detail::SamplingArguments& arguments)
      : UnarySpec(type, arguments),
        temperature_(detail::within(
            "temperature",
            arguments.temperature.value_or(arguments.top_k || arguments.top_p ? 1 : 0), 0)),
        seed_(arguments.seed) {
    const Shape& logits = input().shape();
    constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
    detail::require(logits.rank() > 0 && vocabulary() >= 1 && vocabulary() <= most, [&] {
      return detail::message("input is ", logits, ". Give (...,vocabulary), with from 1 to ", most,
                             " logits in each row.");
    });
    const std::int64_t k = detail::positive("top_k", arguments.top_k.value_or(most));
    const double p = detail::within("top_p", arguments.top_p.value_or(1), 0, 1);
    detail::require(!draws() || seed_ || arguments.has_generator, [] {
      return "a temperature, top_k() or top_p() needs random numbers. Call .seed(n), or share a "
             "Generator through .generator(g).";
    });
    if (draws() && k < vocabulary()) top_k_ = k;
    if (draws() && p < 1) top_p_ = p;

    Integers rows;
    for (std::size_t axis = 0; axis + 1 < logits.rank(); ++axis) rows.push_back(logits[axis]);
    place_output(arguments, Shape(rows));
  }

  [[nodiscard]] std::int64_t vocabulary() const { return input().shape()[input().rank() - 1]; }

  /// 0 for greedy sampling, which takes the first of the largest logits.
  [[nodiscard]] double temperature() const noexcept { return temperature_; }
  [[nodiscard]] bool draws() const noexcept { return temperature_ > 0; }

  /// Each is set only if it can remove a token.
  [[nodiscard]] const std::optional<std::int64_t>& top_k() const noexcept { return top_k_; }
  [[nodiscard]] const std::optional<double>& top_p() const noexcept { return top_p_; }

  /// If the builder was given one, rather than a generator.
  [[nodiscard]] const std::optional<std::uint64_t>& seed() const noexcept { return seed_; }

  /// How many of the generator's numbers each row takes: one for each token, in whole fours.
  [[nodiscard]] std::int64_t draws_per_row() const { return detail::draws_for(vocabulary()); }

  friend std::ostream& operator<<(std::ostream& out, const SamplingSpec& spec) {
    out << spec.describe("sampling", "");
    if (!spec.draws()) return out << ", greedy";
    out << ", temperature " << spec.temperature_;
    if (spec.top_k_) out << ", top k " << *spec.top_k_;
    return spec.top_p_ ? out << ", top p " << *spec.top_p_ : out;
  }

 private:
  double temperature_;
  std::optional<std::int64_t> top_k_;
  std::optional<double> top_p_;
  std::optional<std::uint64_t> seed_;
};

}  // namespace safednn
