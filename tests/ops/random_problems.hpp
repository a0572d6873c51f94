#pragma once

// The random problems that the sweeps run on the GPU and plan on a profile.

#include <algorithm>
#include <array>
#include <optional>
#include <safednn/detail/planner/call_definition.hpp>
#include <utility>
#include <vector>

#include "support/kernels.hpp"
#include "support/operands.hpp"
#include "support/random.hpp"

namespace test {

/// What every problem draws first.
struct RandomProblem {
  enum class Style { packed, channels_last, mixed, strided };

  explicit RandomProblem(Random& random)
      : type(random.float_type()),
        rank(random.pick<std::size_t>({1, 2, 2, 2, 3})),
        batch(random.one_in(30) ? 0 : random.pick({1, 2, 3, 4, 4, 11})),
        style(random.pick({Style::packed, Style::channels_last, Style::channels_last, Style::mixed,
                           Style::strided})),
        alignment(random.one_in(6) ? sd::size_of(type) : 16) {
    if (random.one_in(5)) policy = policy.workspace_limit(random.pick({0, 0, 4096, 1 << 16}));
    policy = policy.deterministic(random.one_in(3)).allow_tf32(random.one_in(3));
  }

  [[nodiscard]] sd::Layout layout(Random& source, const sd::Shape& shape, bool is_input) const {
    Random random = source.branch();
    if (style == Style::strided && !random.one_in(3)) return random.any_strides(shape, is_input);
    const bool last = style == Style::channels_last || (style != Style::packed && random.one_in(2));
    return last && shape.rank() >= 2 ? nhwc(shape) : sd::Layout(shape);
  }

  /// Draws each axis of a window that fits its input. `spill` lets padding pass the window's reach.
  void draw_window(Random& random, bool spill) { draw_window(random, random, spill); }

  /// The same, with what kernels compile in drawn by `family`.
  void draw_window(Random& family, Random& random, bool spill) {
    const bool dilated = family.one_in(4);
    const bool asymmetric = family.one_in(3);
    if (family.one_in(8)) same = family.pick({sd::Padding::same_upper, sd::Padding::same_lower});
    const std::int64_t usual = family.pick({1, 2, 3, 3, 3, rank == 3 ? 2 : 5, rank == 3 ? 1 : 7});
    const bool strided = family.one_in(2);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      size.push_back(family.one_in(4) ? family.between(1, 4) : usual);
      stride.push_back(strided ? family.pick({1, 2, 2, 2, 3}) : 1);
      dilation.push_back(dilated ? family.between(1, 3) : 1);
      const std::int64_t reach = dilation[axis] * (size[axis] - 1) + 1;
      const std::int64_t most = spill && random.one_in(6) ? reach + 2 : reach / 2;
      before.push_back(random.between(0, most));
      after.push_back(asymmetric ? random.between(0, most) : before[axis]);
      const std::int64_t least = std::max(dilation[axis], reach - before[axis] - after[axis]);
      extents.push_back(least + random.between(0, rank == 3 ? 4 : 11));
    }
  }

  /// Draws the batch, and keeps the problem small enough for the host: each pixel has `elements`
  /// and costs it `products`. In one family of three, the batch or one side is long.
  void draw_sizes(Random& family, Random& random, std::int64_t elements, std::int64_t products) {
    const std::int64_t long_axis = family.one_in(3) ? family.between(0, sd::Integer(rank)) : -1;
    const bool single = family.one_in(5);
    batch = random.one_in(50) ? 0 : single ? 1 : random.pick({2, 2, 3, 4, long_axis < 0 ? 11 : 2});
    const std::int64_t room =
        std::min((1 << 14) / elements, (1 << 19) / products) * (random.one_in(16) ? 16 : 1);
    const auto pixels = [&] { return batch * sd::Shape(extents).element_count(); };
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::int64_t reach = dilation[axis] * (size[axis] - 1) + 1;
      const std::int64_t least = std::max(dilation[axis], reach - before[axis] - after[axis]);
      if (long_axis >= 0 || pixels() > room)
        extents[axis] = std::min(extents[axis], least + random.between(0, 2));
    }
    if (long_axis < 0 || batch == 0) return;
    std::int64_t& side = long_axis == 0 ? batch : extents[static_cast<std::size_t>(long_axis - 1)];
    const std::int64_t others = pixels() / side;
    side = random.beside_a_tile(room / others,
                                std::min((1 << 20) / elements, (1 << 24) / products) / others);
  }

  /// Chooses the layouts that have a default, and whether to train.
  template <class Builder>
  [[nodiscard]] Builder with_results(Random& random, Builder builder, bool may_train) const {
    const auto spec = builder.spec();
    const sd::Shape& y = spec.output().shape();
    if (random.one_in(2)) builder = builder.output(layout(random, y, false));
    if (!may_train || random.one_in(3)) return builder;
    builder = builder.training();
    if (random.one_in(4))
      builder = builder.input_gradient(layout(random, spec.input().shape(), false));
    if (random.one_in(4)) builder = builder.output_gradient(layout(random, y, true));
    if (random.one_in(12))
      builder = builder.output_gradient(sd::Layout(sd::Shape()).broadcast_to(y));
    return builder;
  }

  template <class Builder>
  [[nodiscard]] Builder with_window(const Builder& builder) const {
    const Builder placed =
        builder.stride(stride).dilation(dilation).alignment(alignment).policy(policy);
    return same ? placed.padding(*same) : placed.padding(before, after);
  }

  sd::DataType type;
  std::size_t rank;
  std::int64_t batch;
  Style style;
  std::size_t alignment;
  sd::Policy policy;
  sd::Integers extents, size, stride, dilation, before, after;
  std::optional<sd::Padding> same;
};

inline sd::Activation random_activation(Random& random) {
  using A = sd::Activation;
  if (random.one_in(2)) return A::relu();
  return random.pick({A::leaky_relu(0.2), A::clipped_relu(1.5), A::sigmoid(), A::tanh(),
                      A::elu(0.7), A::softplus(), A::gelu(), A::gelu_tanh(), A::swish(),
                      A::mish()});
}

template <class Builder>
Builder with_random_fusion(Random& random, const RandomProblem& p, Builder builder) {
  if (random.one_in(2)) {
    builder = builder.bias(!random.one_in(4));
    builder = builder.residual(random.one_in(2));
    if (random.one_in(6))
      builder = builder.residual(p.layout(random, builder.spec().output().shape(), true));
    if (!random.one_in(3)) builder = builder.activation(random_activation(random));
  }
  builder = p.with_results(random, builder, builder.spec().activation().is_monotonic());
  return builder.float_parameter_gradients(builder.spec().trains() && random.one_in(3));
}

/// Calls `visit(builder, policy)` with a valid convolution, ordinary or transposed.
template <class Visit>
void with_random_convolution(Random& random, const Visit& visit) {
  Random family = random.family();
  RandomProblem p(family);
  p.draw_window(family, random, /*spill=*/true);
  const bool transposed = family.one_in(4);
  const std::int64_t groups = family.pick({1, 1, 1, 1, 1, 2, 3, 8});
  const std::int64_t taps = sd::Shape(p.size).element_count();
  const bool wide = groups <= 2 && taps <= 27 && family.one_in(2);  // Reaches the tensor cores.
  const auto channels = [&] {
    return wide ? family.pick({8, 16, 32, taps > 9 ? 8 : 64}) : family.pick({1, 1, 2, 3, 4, 8});
  };
  std::int64_t c = channels(), k = channels();
  if (groups == 1 && family.one_in(6))
    (family.one_in(2) ? c : k) = family.beside_a_tile(8192 / (taps * std::max(c, k)));
  p.draw_sizes(family, random, groups * std::max(c, k), groups * c * k * taps);
  sd::Integers output_padding;
  for (std::size_t i = 0; transposed && i < p.rank; ++i) {  // Takes what the window makes as input.
    const std::int64_t reach = p.dilation[i] * (p.size[i] - 1) + 1;
    p.extents[i] =
        sd::detail::divide_up(p.extents[i] + p.before[i] + p.after[i] - reach, p.stride[i]) + 1;
    output_padding.push_back(random.between(0, std::max(p.stride[i], p.dilation[i]) - 1));
  }
  const sd::Layout x =
      p.layout(family, sd::detail::image_shape(p.batch, groups * c, p.extents), true);
  const sd::Shape filter =
      sd::detail::image_shape(groups * (transposed ? c : k), transposed ? k : c, p.size);
  const sd::Layout w = p.layout(family, filter, true);

  const auto finish = [&](auto builder) {
    builder =
        p.with_window(builder.input(x).filter(w).groups(groups)).flip_filter(family.one_in(4));
    builder = with_random_fusion(family, p, builder);
    if (builder.spec().trains() && family.one_in(4))
      builder = builder.filter_gradient(p.layout(family, filter, false));
    visit(builder, p.policy);
  };
  if (!transposed) return finish(sd::convolution(p.type));
  finish(sd::transposed_convolution(p.type).output_padding(output_padding));
}

/// The same for a pooling.
template <class Visit>
void with_random_pooling(Random& random, const Visit& visit) {
  Random family = random.family();
  RandomProblem p(family);
  p.draw_window(family, random, /*spill=*/false);
  const bool global = family.one_in(8);
  const std::int64_t channels = family.pick({1, 3, 4, 6, 8, 32, 65});
  p.draw_sizes(family, random, channels, 4 * channels * sd::Shape(p.size).element_count());
  const sd::Layout x =
      p.layout(family, sd::detail::image_shape(p.batch, channels, p.extents), true);
  const auto finish = [&](auto builder) {
    builder = global ? builder.input(x).global().alignment(p.alignment).policy(p.policy)
                     : p.with_window(builder.input(x).window(p.size)).ceil_mode(random.one_in(3));
    visit(p.with_results(family, builder, true), p.policy);
  };
  if (family.one_in(2)) return finish(sd::max_pooling(p.type));
  finish(sd::average_pooling(p.type).count_padding(random.one_in(2)));
}

/// `all` with some axes of extent 1, and perhaps without its first ones.
inline sd::Integers broadcast_from(Random& random, const sd::Shape& all) {
  if (random.one_in(2)) return all.extents();
  sd::Integers result;
  for (const std::int64_t extent : all) {
    if (!result.empty() || !random.one_in(3)) result.push_back(random.one_in(2) ? 1 : extent);
  }
  return result;
}

/// Gives an operation on two tensors its layouts, and chooses whether it trains.
template <class Builder>
Builder with_random_pair(Random& random, const RandomProblem& p, Builder builder,
                         const sd::Layout& left, const sd::Layout& right) {
  builder = builder.left(left).right(right);
  const sd::Shape y = builder.spec().output().shape();
  if (random.one_in(3)) builder = builder.output(p.layout(random, y, false));
  if (random.one_in(4)) return builder;
  if (random.one_in(4)) builder = builder.left_gradient(p.layout(random, left.shape(), false));
  if (random.one_in(4)) builder = builder.right_gradient(p.layout(random, right.shape(), false));
  builder = builder.training().float_left_gradient(random.one_in(4));
  builder = builder.float_right_gradient(random.one_in(4));
  return random.one_in(4) ? builder.output_gradient(p.layout(random, y, true)) : builder;
}

/// The rows, the depth and the columns of a batch of `matrices` products. In half of the families
/// one of them is long, and so is the sum of one of the three passes.
inline std::array<std::int64_t, 3> random_sides(Random& family, Random& random,
                                                std::int64_t matrices) {
  std::array<std::int64_t, 3> sides{};
  const auto varied = static_cast<std::size_t>(family.between(0, 2));
  for (std::int64_t& side : sides) side = family.pick({1, 2, 5, 8, 8, 16, 16, 24, 64, 64, 65});
  if (family.one_in(2)) {
    const std::int64_t step = family.pick({1, 8});
    sides[varied] = random.one_in(40) ? 0 : step * random.between(1, 16);
    return sides;
  }
  const std::int64_t a = sides[(varied + 1) % 3], b = sides[(varied + 2) % 3];
  const auto room = [&](int elements, int products) {
    return std::min(elements / std::max(a, b), products / (a * b)) /
           std::max<std::int64_t>(matrices, 1);
  };
  sides[varied] = random.beside_a_tile(
      random.one_in(12) ? room(1 << 18, 1 << 24) : room(1 << 15, 1 << 20), room(1 << 20, 1 << 24));
  return sides;
}

inline sd::MatmulBuilder<void> random_matmul(Random& family, Random& random,
                                             const RandomProblem& p) {
  sd::Integers batches;
  for (std::int64_t i = family.pick({0, 0, 0, 1, 2, 3}); i > 0; --i)
    batches.push_back(family.between(1, 3));
  if (!batches.empty() && random.one_in(40)) batches[0] = 0;
  const auto sides = random_sides(family, random, sd::Shape(batches).element_count());
  const auto factor = [&](bool left) {
    sd::Integers all =
        family.one_in(8) ? sd::Integers() : broadcast_from(family, sd::Shape(batches));
    const bool vector = all.empty() && family.one_in(8);
    if (!vector) all.push_back(sides[left ? 0 : 1]);
    all.push_back(sides[left || vector ? 1 : 2]);
    const sd::Shape of(all);
    return family.one_in(3) ? sd::Layout(sd::Layout(of).transposed().shape()).transposed()
                            : p.layout(family, of, true);
  };
  const sd::Layout left = factor(true);
  return with_random_pair(family, p, sd::matmul(p.type), left, factor(false));
}

inline sd::LinearBuilder<void> random_linear(Random& family, Random& random,
                                             const RandomProblem& p) {
  const std::int64_t rank = family.pick({1, 2, 2, 2, 2, 3, 4});
  sd::Integers x;
  for (std::int64_t i = 2; i < rank; ++i) x.push_back(family.between(1, 3));
  const auto sides = random_sides(family, random, sd::Shape(x).element_count());
  const sd::Shape w{std::max<std::int64_t>(sides[2], 1), std::max<std::int64_t>(sides[1], 1)};
  if (rank > 1) x.push_back(sides[0]);
  x.push_back(w[1]);
  auto builder = sd::linear(p.type).input(p.layout(family, sd::Shape(x), true));
  builder = with_random_fusion(family, p, builder.weight(p.layout(family, w, true)).bias(false));
  return builder.spec().trains() && family.one_in(4)
             ? builder.weight_gradient(p.layout(family, w, false))
             : builder;
}

/// The same for a product of matrices or a linear layer.
template <class Visit>
void with_random_product(Random& random, const Visit& visit) {
  Random family = random.family();
  const RandomProblem p(family);
  const auto finish = [&](const auto& builder) {
    visit(builder.alignment(p.alignment).policy(p.policy), p.policy);
  };
  if (family.one_in(2)) return finish(random_matmul(family, random, p));
  finish(random_linear(family, random, p));
}

/// The operation as the planner would build it if each call's routes began at `first(routes)`.
/// Later routes are rarely chosen, but must be as right as the first.
template <class Built, class First, class... More>
Built on_route(const sd::Context& gpu, const typename Built::Spec& spec, const sd::Policy& policy,
               const First& first, const More&... more) {
  std::vector<sd::detail::CallDefinition> calls = sd::detail::calls_of(spec);
  for (sd::detail::CallDefinition& call : calls) {
    auto& routes = call.routes();
    const auto skipped = first(std::as_const(routes)) - routes.cbegin();
    std::rotate(routes.begin(), routes.begin() + skipped, routes.end());
    for (auto& route : routes) route.last_resort = true;  // Whatever their estimates.
  }
  return Built(gpu, spec, {"forced", spec, test::given_calls(calls), policy}, more...);
}

}  // namespace test
