// The graph of a step: its pieces, its kernels and its results.

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <vector>

#include "ops/convolution/tile_cases.hpp"
#include "safednn/detail/graph/join_calls.hpp"
#include "safednn/detail/training/evaluation.hpp"
#include "safednn/detail/training/training_step.hpp"
#include "safednn/training/gradients.hpp"
#include "support/kernels.hpp"
#include "training/random_network.hpp"
#include "training/small_network.hpp"
#include "training/values.hpp"
#include "training/wide_network.hpp"

namespace step_test {

using sd::InvalidArgument;
using test::SmallNetwork;
using test::training::descent;
using test::training::distance;
using test::training::norm_of;
using test::training::pieces_of;
using test::training::read;
using test::training::Values;

double tolerance_of(sd::DataType type) {
  return type == sd::DataType::bfloat16 ? 0.06 : type == sd::DataType::float16 ? 0.008 : 1e-4;
}

/// One layer, with an activation whose gradient needs its input.
struct Perceptron {
  static constexpr int count = 6;

  explicit Perceptron(test::Random& random)
      : type(random.problem() % 2 == 0 ? sd::DataType::float16 : sd::DataType::bfloat16),
        rows{random.between(2000, 4500), 64},
        loss(describe(random)) {}

  sd::Symbol describe(test::Random& random) {
    const sd::Shape y{rows[0], random.pick({136, 392, 520})};
    const bool is_transposed = random.one_in(2);
    const sd::Shape w{y[1], rows[1]};
    parameters = {
        g.parameter(sd::init::xavier(1).values<float>(is_transposed ? sd::Shape{w[1], w[0]} : w),
                    "w"),
        g.parameter(random.tensor<float>({y[1]}), "b")};
    const sd::Symbol sums = g.apply(sd::linear(type), g.input(type, rows),
                                    is_transposed ? parameters[0].transposed() : parameters[0],
                                    {sd::bias(parameters[1])});
    return g.apply(sd::mse_loss(type), gelu(sums), g.constant(type, random.values(y, type)));
  }

  sd::DataType type;
  sd::Shape rows;
  sd::Graph g;
  std::vector<sd::Symbol> parameters;
  sd::Symbol loss;
};

/// One step of plain descent, whose loss and gradients must be those of the host.
void check_step(const sd::Context& gpu, sd::Graph g, const sd::Symbol& loss,
                const std::vector<sd::Symbol>& parameters, const std::vector<std::string>& names,
                const std::vector<sd::AnyView>& inputs, const std::vector<Values>& values,
                double tolerance) {
  sd::Trainer trainer =
      sd::trainer(g, loss, sd::sgd(parameters[0].type()).learning_rate(0.5)).build(gpu);
  INFO(trainer.explain());
  const std::vector<std::string> all = trainer.names();
  const bool scales = std::count(all.begin(), all.end(), "trainer.loss_scale") > 0;
  constexpr float scale = 64;
  if (scales) trainer.assign("trainer.loss_scale", sd::HostTensor<float>({2}, {scale, 0}));
  std::vector<Values> before;
  before.reserve(names.size());
  for (const std::string& name : names) before.push_back(read(trainer, name));
  trainer.step_on(inputs);

  for (const sd::Symbol& one : sd::gradients(loss, parameters)) g.output(one);
  g.output(loss);
  const std::vector<Values> expected = sd::reference::forward(g, values);
  CHECK_THAT(trainer.loss(),
             WithinAbs(expected.back().values()[0], tolerance * (1 + trainer.loss())));
  double most = 0;
  for (std::size_t i = 0; i < names.size(); ++i) most = std::max(most, norm_of(expected[i]));
  for (std::size_t i = 0; i < names.size(); ++i) {
    INFO(names[i]);
    const Values gradient = gpu.download_as<double>(trainer.gradient(names[i]));
    const double factor = scales ? 1 / scale : 1;
    CHECK(distance(gradient, expected[i], factor) <=
          tolerance * (norm_of(expected[i]) + most / 4 + 0.01));
    Values moved = read(trainer, names[i]);
    for (std::size_t k = 0; k < moved.values().size(); ++k)
      moved.values()[k] += 0.5 * factor * gradient.values()[k];
    CHECK(distance(moved, before[i]) <= 1e-6 * (norm_of(before[i]) + norm_of(expected[i])));
  }
}

TEST_CASE("a step on a random network has the host's gradients, in every type",
          "[gpu][sweep][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(64, [&](test::Random& random) {
    const sd::DataType type = random.float_type();
    const test::RandomNetwork network(random, type, /*learns=*/true, /*smooth=*/true);
    check_step(gpu, network.g, *network.loss, network.parameters, network.names,
               {test::uploaded(gpu, type, network.variables[0].layout(), network.values[0])},
               network.values, tolerance_of(type));
  });
}

TEST_CASE("random networks can be planned for training, in every type", "[training]") {
  test::sweep(60, [](test::Random& random) {
    const test::RandomNetwork network(random, random.float_type(), /*learns=*/true,
                                      /*smooth=*/false);
    const auto adamw = sd::adamw(network.parameters[0].type()).learning_rate(1);
    CHECK(sd::trainer(network.g, *network.loss, adamw)
              .reduce_gradients([](const sd::GradientBucket&) {}, 512)
              .check(sd::GpuProfile::h100())
              .error.empty());
  });
}

TEST_CASE("products that gather totals and add up gradients match the host",
          "[gpu][sweep][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(8, [&](test::Random& random) {
    const sd::DataType type =
        random.problem() % 2 == 0 ? sd::DataType::float16 : sd::DataType::bfloat16;
    SmallNetwork network(type, random.between(2, 5),
                         {random.pick({64, 72, 136, 264}), random.between(5, 9), /*dropout=*/0});
    const Values x = random.values(network.images, type);
    const auto labels = random.integers<std::int32_t>({network.images[0]}, 0, 9);
    check_step(
        gpu, network.g, network.loss, network.parameters, network.names,
        {test::uploaded(gpu, type, test::nhwc(network.images), x), gpu.upload(labels).view()},
        {x, labels.as<double>()}, tolerance_of(type));
  });
}

TEST_CASE("statistics that a product gathers cover the whole range", "[gpu][training]") {
  test::require_large_tiles();
  const sd::Context gpu;
  constexpr auto type = sd::DataType::bfloat16;
  const sd::Shape images{5, 64, 33, 31};
  test::Random random(1);
  sd::HostTensor<float> filter = random.tensor<float>({72, 64, 1, 1});
  constexpr std::array sizes{1.0F, 1e30F, 1e-25F, 1e15F, 1e36F};  // Of the channels, in turn.
  for (std::size_t i = 0; i < filter.values().size(); ++i)
    filter.values()[i] *= sizes.at(i / 64 % sizes.size());

  sd::Graph g;
  const sd::Symbol y = g.output(g.apply(
      sd::batch_norm(type).training().scale(false).bias(false).epsilon(1e-36),
      g.apply(sd::convolution(type), g.input(type, test::nhwc(images)), g.parameter(filter, "w")),
      {sd::running_mean(g.state(sd::HostTensor<float>({72}), "mean")),
       sd::running_variance(g.state(sd::HostTensor<float>({72}), "variance"))}));
  sd::Trainer trainer =
      sd::trainer(g, g.apply(sd::reduction(type, sd::Reducer::mean), y), descent).build(gpu);
  INFO(trainer.explain());
  CHECK_THAT(trainer.explain().to_string(), ContainsSubstring("with its totals"));
  const Values x = random.values(images, type);
  trainer.step(test::uploaded(gpu, type, test::nhwc(images), x));
  const Values expected = sd::reference::forward(g, {x})[0];
  CHECK(distance(gpu.download_as<double>(trainer.output()), expected) <= 0.01 * norm_of(expected));
}

TEST_CASE("a product that stores both sides of its activation matches the host",
          "[gpu][sweep][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(Perceptron::count, [&](test::Random& random) {
    const Perceptron network(random);
    const Values x = random.values(network.rows, network.type);
    check_step(gpu, network.g, network.loss, network.parameters, {"w", "b"},
               {test::uploaded(gpu, network.type, network.rows, x)}, {x},
               tolerance_of(network.type));
  });
}

TEST_CASE("on Hopper, each of those products is one kernel", "[training]") {
  test::sweep(Perceptron::count, [&](test::Random& random) {
    const Perceptron network(random);
    CHECK_THAT(
        sd::trainer(network.g, network.loss, descent).check(sd::GpuProfile::h100()).to_string(),
        ContainsSubstring("before and after its activation"));
  });
}

TEST_CASE("many rows of layer norms and a large vocabulary match the host",
          "[gpu][sweep][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(6, [&](test::Random& random) {
    constexpr std::array types{sd::DataType::float16, sd::DataType::bfloat16,
                               sd::DataType::float32};
    const sd::DataType type = types.at(random.problem() % 3);
    test::WideNetwork network(type, random);
    const Values x = random.values(network.rows, type);
    check_step(gpu, network.g, network.loss, network.parameters, network.names,
               {test::uploaded(gpu, type, network.rows, x)}, {x}, tolerance_of(type));
  });
}

TEST_CASE("a step has the fusions that decide its time, and rounds no weight", "[training]") {
  const SmallNetwork network(sd::DataType::bfloat16, 64, {256, 28, /*dropout=*/0});
  const sd::Report report =
      sd::trainer(network.g, network.loss, descent).check(sd::GpuProfile::h100());
  const std::string pieces = pieces_of(report);
  CHECK_THAT(pieces, StartsWith("convolution + batch statistics; batch_norm + tanh; convolution + "
                                "batch statistics; batch_norm + add + tanh; "));
  CHECK_THAT(pieces, ContainsSubstring("cross_entropy forward and backward; "));
  CHECK_THAT(pieces,
             ContainsSubstring("linear backward_data + gelu backward + linear backward_bias; "));
  CHECK_THAT(pieces, ContainsSubstring(
                         "convolution backward_data (accumulating) + tanh backward_from_output; "));
  CHECK_THAT(pieces, EndsWith("gradients ready; sgd; ") && !ContainsSubstring("conversion"));
  CHECK_THAT(report.to_string(), ContainsSubstring("forward, with its totals"));
  CHECK_THAT(report.to_string(), ContainsSubstring("forward, before and after its activation"));
}

/// Adds the source of each kernel to `compiled`. Of a product's routes, it takes only the large
/// tiles.
void compile_step(const sd::Graph& g, const sd::Symbol& loss, std::set<std::string>& compiled) {
  const auto adamw = sd::adamw<float>().learning_rate(1).clip_norm(1);
  sd::detail::ConstantCache cache;
  const sd::detail::GraphNodes graph =
      sd::detail::TrainingStep({g, loss, definition_of(adamw)}, cache, {}).graph;
  std::vector<sd::detail::Piece> pieces = cut(graph);
  std::vector<sd::detail::PieceCall> calls;
  calls.reserve(pieces.size());
  for (const sd::detail::Piece& piece : pieces)
    calls.push_back(sd::detail::PieceWriter::write(graph, piece, 16));
  join_calls(graph, pieces, calls);
  for (sd::detail::PieceCall& call : calls) {
    std::vector<sd::detail::RouteOption>& routes = call.definition.routes();
    if (call.definition.is_product())
      routes.erase(
          std::remove_if(routes.begin(), routes.end(),
                         [](const auto& one) { return one.name != "large tiles, no copy"; }),
          routes.end());
    test::compile_kernels({call.definition}, compiled);
  }
}

TEST_CASE("channels come last through batch norms that are trained", "[training]") {
  sd::Graph g;
  sd::Symbol x = g.input<sd::half>({256, 64, 19, 19});
  const sd::HostTensor<float> each({64});
  for (const std::string name : {"a", "b", "c"}) {
    x = g.apply(sd::convolution<sd::half>().padding(1), x,
                g.parameter(sd::HostTensor<float>({64, 64, 3, 3}), name));
    x = relu(g.apply(sd::batch_norm<sd::half>().training().scale(false).bias(false), x,
                     {sd::running_mean(g.state(each, name + ".mean")),
                      sd::running_variance(g.state(each, name + ".variance"))}));
  }
  const sd::Symbol loss = g.apply(sd::reduction<sd::half>(sd::Reducer::mean), x);
  const sd::Report report = sd::trainer(g, loss, descent).check(sd::GpuProfile::h100());
  REQUIRE(report.ok());
  const auto repacks = [](const sd::PlanReport& plan) {
    return std::any_of(plan.steps.begin(), plan.steps.end(),
                       [](const auto& step) { return step.name == "repack"; });
  };
  CHECK(std::count_if(report.plans.begin(), report.plans.end(), repacks) == 2);  // For the input.
}

TEST_CASE("a gradient that two parameters share is copied before a bucket may change it",
          "[training]") {
  sd::Graph g;
  const sd::HostTensor<float> row({64});
  const sd::Symbol x = g.input<float>({4, 64}), sum = g.parameter(row, "a") + g.parameter(row, "b");
  const sd::Symbol y =
      g.apply(sd::linear<float>(), x, g.constant(sd::HostTensor<float>({64, 64})), {sd::bias(sum)});
  const sd::Report report = sd::trainer(g, g.apply(sd::mse_loss<float>(), y, x), descent)
                                .reduce_gradients([](const sd::GradientBucket& /*bucket*/) {}, 4)
                                .check(sd::GpuProfile::h100());
  CHECK_THAT(pieces_of(report),
             ContainsSubstring("conversion; conversion; gradients ready; gradients ready; "));
}

TEST_CASE("evaluation takes every kind of dropout out, or says why it cannot", "[training]") {
  const auto for_evaluation = [](const sd::Graph& graph) {
    return sd::detail::for_evaluation(sd::detail::GraphAccess::nodes(graph), {}, {});
  };
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2, 3, 8});
  const auto drawn = sd::init::xavier(1);
  g.output(
      g.apply(sd::gru<float>().hidden_size(8).layers(2).dropout(0.5).seed(1).weights(drawn), x));
  g.output(g.apply(
      sd::multi_head_attention<float>().heads(2).dropout(0.5).output_dropout(0.5).seed(1).weights(
          drawn),
      x));
  const sd::detail::GraphNodes plain = for_evaluation(g);
  for (const sd::detail::Node& node : plain.nodes) {
    const sd::detail::CallDefinition call = first_call_of(*node.definition);
    for (const sd::detail::Parameter& one : call.parameters())
      CHECK(one.role != sd::detail::Role::state);
    CHECK(call.parameters().size() == node.operands.size() + node.results.size());
  }
  static_cast<void>(
      sd::gradients(g.apply(sd::dropout<float>().probability(0.5).seed(1), x), x, {x}));
  CHECK_REFUSED(for_evaluation(g), InvalidArgument, "dropout", "gradients()");
}

TEST_CASE("the kernels of a step compile", "[training]") {
  test::Random random;
  const SmallNetwork small(sd::DataType::float16, 8, {136, 12, /*dropout=*/0.5});
  const test::WideNetwork wide(sd::DataType::bfloat16, random);
  std::set<std::string> compiled;
  compile_step(small.g, small.loss, compiled);
  compile_step(wide.g, wide.loss, compiled);
  const auto have = [&](const char* text) {
    return std::any_of(compiled.begin(), compiled.end(), [&](const std::string& source) {
      return source.find(text) != std::string::npos;
    });
  };
  CHECK((have("#define TALLY 1") && have("#define TALLY 3") && have("#define BROUGHT 1")));
  CHECK((have("safednn_norm_backward") && have("safednn_long_cross_entropy")));
  CHECK(have("#define KEPT 1"));
}

}  // namespace step_test
