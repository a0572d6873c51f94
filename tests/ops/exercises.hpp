#pragma once

// Values for each call of a convolution, a product or a pooling, and what it must make of them.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <safednn/detail/planner/call_definition.hpp>
#include <string>
#include <utility>

#include "ops/against_reference.hpp"
#include "ops/trials.hpp"

namespace test {

/// Mostly the values are sparse whole numbers, whose sums are exact in any order and in any type on
/// the route, so that one lost term shows. The rest are fractions, which show lost precision.
class ExerciseWriter {
 public:
  using Values = sd::HostTensor<double>;

  ExerciseWriter(const sd::detail::CallDefinition& call, const sd::Policy& policy, Random& random)
      : call_(call), policy_(policy), random_(random), whole_(!random.one_in(5)) {
    // In a sum of one fraction many times over, the rounding errors do not cancel.
    for (const sd::detail::Parameter& parameter : call.parameters())
      whole_ = whole_ || sd::detail::overlaps_itself(parameter.layout);
    exercise_.remark = whole_ ? "whole numbers" : "fractions";
  }

  [[nodiscard]] bool is(const char* name) const { return call_.name().rfind(name, 0) == 0; }
  [[nodiscard]] bool is_whole() const { return whole_; }
  [[nodiscard]] bool has(const std::string& name) const { return find(name) != nullptr; }

  /// One operand of a sum should be told the number of its `terms`.
  const Values& draw(const std::string& name, std::int64_t terms = 1) {
    const sd::detail::Parameter& parameter = *find(name);
    const sd::Layout& layout = parameter.layout;
    sd::Shape distinct = layout.shape();
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
      if (layout.strides()[axis] == 0 && distinct[axis] > 1) distinct = distinct.with(axis, 1);
    }
    const double density = Random::exact_density(parameter.type, terms);
    Values values =
        whole_ ? random_.sparse(distinct, density) : random_.values(distinct, parameter.type);
    if (distinct != layout.shape()) {
      values = broadcast(values, layout.shape());
      repeats_terms_ = true;
    }
    terms_ = std::max(terms_, static_cast<double>(terms));
    return exercise_.operands.insert_or_assign(name, std::move(values)).first->second;
  }

  std::optional<Values> draw_if_taken(const std::string& name) {
    return has(name) ? std::optional(draw(name)) : std::nullopt;
  }

  /// Now and then puts a NaN or an infinity into an operand, to spoil only the results that read
  /// it.
  void spoil(const std::string& name) {
    const auto values = exercise_.operands.at(name).values();
    if (!random_.one_in(6) || values.empty() || repeats_terms_ || policy_.allows_fft() ||
        policy_.allows_winograd())
      return;
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const double value =
        random_.pick({std::numeric_limits<double>::quiet_NaN(), infinity, -infinity});
    const std::int64_t at = random_.between(0, sd::Integer(values.size()) - 1);
    values[static_cast<std::size_t>(at)] = value;
    exercise_.remark += sd::detail::message(" with ", value, " in ", name, " at ",
                                            sd::detail::unravel(at, find(name)->layout.shape()));
    is_spoiled_ = true;
  }

  void maybe_in_place(const std::string& name) {
    if (!has(name) || find(name)->layout != result().layout || !random_.one_in(2)) return;
    exercise_.in_place = name;
    exercise_.remark += ", in place";
  }

  /// `rounds` tells a function that gives fractions even for whole numbers.
  Exercise expect(Values expected, bool rounds = false, double scale = 0) {
    scale = call_.accumulates() ? std::max(scale, largest(expected)) : scale;
    if (call_.accumulates()) expected = plus(std::move(expected), draw(result().name));
    // Tensor cores truncate each partial sum to float, which only a result in float shows.
    if (!whole_ && sd::size_of(result().type) > 2)
      scale = std::max(scale, largest(expected)) * std::max(1.0, terms_ / 2048);
    const bool may_round = 4 * terms_ + 8 > exact_up_to(result().type);
    // The terms that a broadcast repeats do not cancel, and are not spread evenly.
    if (!whole_ || rounds || (repeats_terms_ && may_round))
      exercise_.allowance = Allowance::rounding(expected, result().type, policy_, scale);
    exercise_.allowance.takes_nan = is_spoiled_;
    exercise_.expected = std::move(expected);
    return std::move(exercise_);
  }

 private:
  static Values broadcast(const Values& values, const sd::Shape& shape) {
    std::vector<double> all;
    for (const std::size_t offset : sd::detail::offsets_in(values.shape(), shape))
      all.push_back(values.values()[offset]);
    return {shape, std::move(all)};
  }

  [[nodiscard]] const sd::detail::Parameter* find(const std::string& name) const {
    for (const sd::detail::Parameter& parameter : call_.parameters()) {
      if (parameter.name == name) return &parameter;
    }
    return nullptr;
  }

  [[nodiscard]] const sd::detail::Parameter& result() const {
    return *std::find_if(call_.parameters().begin(), call_.parameters().end(),
                         [](const auto& one) { return one.access != sd::detail::Access::read; });
  }

  const sd::detail::CallDefinition& call_;
  const sd::Policy& policy_;
  Random& random_;
  bool whole_;
  bool repeats_terms_ = false;
  double terms_ = 1;
  bool is_spoiled_ = false;
  Exercise exercise_;
};

/// The elements of `all` that fall to each of `parts`.
inline std::int64_t share_of(const sd::Layout& all, std::int64_t parts) {
  return all.element_count() / std::max<std::int64_t>(parts, 1);
}

/// For a convolution or a linear layer. Whether padding times NaN is NaN is left open, so only what
/// the window slides over is spoiled: the input, or the output of a `transposed` convolution.
template <class Spec>
Exercise fused_exercise(const Spec& spec, bool transposed, ExerciseWriter& write) {
  using Layer = sd::detail::HostWeighting<Spec>;
  const std::int64_t inputs = spec.input().shape()[Layer::channel_axis(spec)];
  const std::int64_t outputs = spec.output().shape()[Layer::channel_axis(spec)];
  const bool rounds =
      !spec.activation().is_identity() && spec.activation().kind() != sd::Activation::Kind::relu;
  if (write.is("forward")) {
    const auto& x = write.draw("x");
    const auto& w = write.draw("w", share_of(Layer::weight(spec), outputs));
    write.spoil("x");
    const auto bias = write.draw_if_taken("bias");
    const auto residual = write.draw_if_taken("residual");
    write.maybe_in_place("residual");
    const bool hides_sums = bias || residual || !spec.activation().is_identity();
    return write.expect(sd::reference::forward(spec, x, w, bias, residual), rounds,
                        hides_sums && !write.is_whole() ? largest_sum(spec, x, w) : 0);
  }
  if (write.is("backward_activation")) {
    const auto& y = write.draw("y");
    return write.expect(sd::reference::backward_activation(spec, y, write.draw("dy")), rounds);
  }
  const std::string dy_name = write.has("dy") ? "dy" : "dz";
  const std::int64_t pixels = share_of(spec.output(), outputs);
  const auto& dy = write.draw(dy_name, write.is("backward_bias") ? pixels : 1);
  if (write.is("backward_bias")) {
    write.spoil(dy_name);
    return write.expect(sd::reference::backward_bias(spec, dy));
  }
  if (write.is("backward_data")) {
    const auto& w = write.draw("w", share_of(Layer::weight(spec), inputs));
    write.spoil(dy_name);
    return write.expect(sd::reference::backward_data(spec, dy, w));
  }
  const auto& x = write.draw("x", transposed ? share_of(spec.input(), inputs) : pixels);
  write.spoil(transposed ? dy_name : "x");
  return write.expect(sd::detail::weight_gradient(spec, x, dy));
}

inline Exercise exercise_of(const sd::ConvolutionSpec& spec, ExerciseWriter write) {
  return fused_exercise(spec, spec.is_transposed(), write);
}

inline Exercise exercise_of(const sd::LinearSpec& spec, ExerciseWriter write) {
  return fused_exercise(spec, /*transposed=*/false, write);
}

inline Exercise exercise_of(const sd::MatmulSpec& spec, ExerciseWriter write) {
  const std::int64_t depth = spec.left().shape()[spec.left().rank() - 1];
  const auto& left = write.draw("left");
  const auto& right = write.draw("right", write.is("forward") ? depth : 1);
  if (write.is("forward")) {
    write.spoil("left");
    return write.expect(sd::reference::forward(spec, left, right));
  }
  const bool of_left = write.is("backward_left");
  const std::int64_t results = (of_left ? spec.left() : spec.right()).element_count();
  const auto& dy =
      write.draw("dy", spec.output().element_count() * depth / std::max<std::int64_t>(results, 1));
  write.spoil(of_left ? "right" : "left");
  auto gradients = sd::reference::backward(spec, left, right, dy);
  return write.expect(std::move(of_left ? gradients.left : gradients.right));
}

inline Exercise exercise_of(const sd::PoolingSpec& spec, ExerciseWriter write) {
  const bool averages = spec.mode() != sd::PoolingMode::max;
  const sd::HostTensor<double> unused(write.has("x") ? sd::Shape() : spec.input().shape());
  const auto& x = write.has("x") ? write.draw("x") : unused;
  if (write.is("forward")) {
    write.spoil("x");
    return write.expect(sd::reference::forward(spec, x), averages);
  }
  const auto& dy = write.draw("dy");
  write.spoil("dy");
  return write.expect(sd::reference::backward(spec, x, dy), averages);
}

}  // namespace test
