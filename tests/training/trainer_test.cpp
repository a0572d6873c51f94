#include "safednn/training/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "safednn/training/gradients.hpp"
#include "training/small_network.hpp"
#include "training/values.hpp"

namespace trainer_test {

using sd::InvalidArgument;
using test::SmallNetwork;
using test::training::descent;
using test::training::distance;
using test::training::norm_of;
using test::training::pieces_of;
using test::training::read;
using test::training::Values;

TEST_CASE("a trainer refuses what would not learn, and names the fix", "[training]") {
  const auto error_of = [](const sd::TrainerBuilder& builder) {
    return builder.check(sd::GpuProfile::h100()).error;
  };
  const sd::HostTensor<float> two({2});
  sd::Graph g;
  const sd::Symbol x = g.input<float>({4, 2});
  const auto loss_of = [&](const sd::Symbol& y) { return g.apply(sd::mse_loss<float>(), y, x); };
  CHECK_THAT(error_of(sd::trainer(g, loss_of(x), descent)), ContainsSubstring("nothing to learn"));
  const sd::Symbol w = g.parameter(two, "w"), loss = loss_of(x * w);
  CHECK(error_of(sd::trainer(g, loss, descent)).empty());
  CHECK_REFUSED(g.parameter(two, "w"), InvalidArgument, "\"w\" already");
  CHECK_REFUSED(g.state(two, ""), InvalidArgument, "name is empty");
  CHECK_THAT(error_of(sd::trainer(g, x * w, descent)),
             ContainsSubstring("one floating-point number"));
  CHECK_THAT(error_of(sd::trainer(sd::Graph(), loss, descent)), ContainsSubstring("another graph"));
  CHECK_REFUSED(sd::trainer(g, loss, sd::sgd<float>().policy(sd::Policy().deterministic())),
                InvalidArgument, "policy");
  CHECK_THAT(error_of(sd::trainer(g, loss, sd::sgd<float>())), ContainsSubstring("learning_rate"));
  CHECK_THAT(error_of(sd::trainer(g, loss, sd::adamw<sd::half>().learning_rate(1))),
             ContainsSubstring("sd::adamw<float>()"));
  CHECK_THAT(error_of(sd::trainer(g, loss, descent.decayed(1))), ContainsSubstring("decay_if()"));
  CHECK_THAT(error_of(sd::trainer(g, loss_of(x * w.detached()), descent)),
             ContainsSubstring("does not depend on \"w\""));

  const sd::Graph::Named named{sd::scale(w), sd::bias(w), sd::running_mean(g.state(two, "mean")),
                               sd::running_variance(g.state(two, "variance"))};
  const auto norm = sd::batch_norm<float>();
  CHECK_THAT(error_of(sd::trainer(g, loss_of(g.apply(norm, x, named)), descent)),
             ContainsSubstring("Add .training()"));
  CHECK(error_of(sd::trainer(g, loss_of(g.apply(norm.frozen(), x, named)), descent)).empty());
  const sd::Symbol standard = g.apply(norm.scale(false).bias(false), x, {named[2], named[3]});
  CHECK_THAT(error_of(sd::trainer(g, loss_of(standard * w), descent)),
             ContainsSubstring("Add .training()"));
  const sd::Symbol scaled = g.apply(sd::mse_loss<float>().gradient_scale(8), x * w, x);
  CHECK_THAT(error_of(sd::trainer(g, scaled, descent)), ContainsSubstring("multiply the loss"));
  const sd::Symbol sequence =
      g.apply(sd::gru<float>().hidden_size(2).weights(sd::init::xavier(1)), x.reshaped({1, 4, 2}),
              {sd::lengths(g.input<std::int32_t>({1}))});
  CHECK_THAT(error_of(sd::trainer(g, loss_of(sequence.reshaped({4, 2}) * w), descent)),
             ContainsSubstring("the host reads its lengths"));
  static_cast<void>(g.state(two, "trainer.updates"));
  CHECK_THAT(error_of(sd::trainer(g, loss, descent)),
             ContainsSubstring("Rename \"trainer.updates\""));
}

TEST_CASE("a trainer's calls refuse their mistakes, and count no step for one", "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  SmallNetwork network(sd::DataType::float32, 4);
  sd::Trainer trainer =
      sd::trainer(network.g, network.loss, sd::adamw<float>().learning_rate()).build(gpu);
  const std::vector<sd::AnyView> batch = network.batch(gpu, 1);
  CHECK_REFUSED(trainer.step_on(batch), InvalidArgument, "set_learning_rate()");
  CHECK_REFUSED(trainer.set_learning_rate(-1), InvalidArgument, "out of range");
  trainer.set_learning_rate(0.01);
  CHECK_REFUSED(trainer.step(batch[0]), InvalidArgument, "2 input(s)");
  CHECK_REFUSED(trainer.step(batch[1], batch[0]), InvalidArgument, "images");
  CHECK_REFUSED(trainer.loss(), InvalidArgument, "step() first");
  CHECK(trainer.steps() == 0);
  trainer.step_on(batch);
  CHECK_REFUSED(trainer.tensor("head.wieght"), InvalidArgument, "head.weight");
  CHECK_REFUSED(trainer.gradient("first.mean"), InvalidArgument, "no parameter");
  CHECK_REFUSED(trainer.gradient_norm(), InvalidArgument, ".gradient_norm()");
  CHECK_REFUSED(trainer.output(), InvalidArgument, "0 output(s)");
  CHECK_REFUSED(trainer.assign("head.bias", sd::HostTensor<float>({3})), InvalidArgument, "[10]");
  CHECK_REFUSED(network.g.upload(gpu), InvalidArgument, "evaluation(graph)");
  sd::Graph other;
  other.output(other.parameter(sd::HostTensor<float>({3}), "head.bias"));
  CHECK_REFUSED(trainer.evaluation(other), InvalidArgument, "head.bias", "[10]");
  CHECK(trainer.steps() == 1);
}

TEST_CASE("AdamW follows the reference, with a schedule, clipping and a choice of decay",
          "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const SmallNetwork network(sd::DataType::bfloat16, 4);
  const auto adamw = sd::adamw<float>().learning_rate().weight_decay(0.5);
  sd::Trainer trainer = sd::trainer(network.g, network.loss, adamw.clip_norm(0.01))
                            .decay_if([](const std::string& /*name*/, const sd::Shape& shape) {
                              return shape.rank() > 1;
                            })
                            .build(gpu);
  std::vector<sd::reference::AdamWState<double>> states;
  for (const std::string& name : network.names) {
    const Values w = read(trainer, name);
    states.push_back({w, Values(w.shape()), Values(w.shape())});
  }
  for (int step = 1; step <= 3; ++step) {
    trainer.set_learning_rate(0.01 * step);
    trainer.step_on(network.batch(gpu, step));
    double norm = 0;
    for (const std::string& name : network.names)
      norm = std::hypot(norm, norm_of(gpu.download_as<double>(trainer.gradient(name))));
    CHECK_THAT(trainer.gradient_norm(), WithinRel(norm, 1e-5));
    REQUIRE(norm > 0.01);
    for (std::size_t i = 0; i < states.size(); ++i) {
      const sd::Shape shape = states[i].parameter.shape();
      const sd::AdamWSpec spec = adamw.parameter(shape)
                                     .weight_decay(shape.rank() > 1 ? 0.5 : 0)
                                     .gradient_scale(0.01 / (norm + 1e-6))
                                     .spec();
      states[i] = sd::reference::step(spec, states[i],
                                      gpu.download_as<double>(trainer.gradient(network.names[i])),
                                      0.01 * step);
      CHECK(distance(read(trainer, network.names[i]), states[i].parameter) <=
            1e-5 * norm_of(states[i].parameter));
    }
  }
}

TEST_CASE("in half, a step that overflows changes no weight, and the scale adapts",
          "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const SmallNetwork network(sd::DataType::float16, 4);
  sd::Trainer trainer =
      sd::trainer(network.g, network.loss, sd::adamw<float>().learning_rate(0.01).loss_scaling(2))
          .build(gpu);
  const auto scale = [&] { return read(trainer, "trainer.loss_scale").at({0}); };
  CHECK(scale() == 65536);
  const Values before = read(trainer, "head.weight");
  trainer.assign("trainer.loss_scale", sd::HostTensor<float>({2}, {0x1p40F, 1}));
  trainer.step_on(network.batch(gpu, 1));
  CHECK(std::isfinite(trainer.loss()));
  CHECK(scale() == 0x1p39);
  CHECK(distance(read(trainer, "head.weight"), before) == 0);
  CHECK(norm_of(read(trainer, "trainer.mean.head.weight")) == 0);
  CHECK(gpu.download<std::int64_t>(trainer.tensor("trainer.updates")).at({}) == 0);

  trainer.assign("trainer.loss_scale", sd::HostTensor<float>({2}, {8, 0}));
  for (int step = 0; step < 5; ++step) trainer.step_on(network.batch(gpu, 1));
  CHECK(scale() == 32);
  CHECK(distance(read(trainer, "head.weight"), before) > 0.01);
}

TEST_CASE("evaluation has no dropout, leaves the statistics alone, and sees each update",
          "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const SmallNetwork network(sd::DataType::bfloat16, 8, {16, 4, /*dropout=*/0.25});
  sd::Trainer trainer =
      sd::trainer(network.g, network.loss, sd::adamw<float>().learning_rate(0.01)).build(gpu);
  const sd::FusedGraph evaluate = trainer.evaluation();
  const std::vector<sd::AnyView> batch = network.batch(gpu, 1);
  const auto loss = [&] { return gpu.download_as<double>(evaluate(batch[0], batch[1])).at({}); };
  const double untrained = loss();
  for (int step = 0; step < 100; ++step) trainer.step_on(batch);
  const Values mean = read(trainer, "first.mean");
  CHECK(norm_of(mean) > 0);
  const double trained = loss();
  CHECK(trained < untrained / 4);
  CHECK(loss() == trained);
  CHECK(distance(read(trainer, "first.mean"), mean) == 0);

  // The same network for inference, on the host, from the trainer's values.
  const auto values = [&](const std::string& name) {
    return gpu.download<float>(trainer.tensor(name));
  };
  SmallNetwork plain(sd::DataType::bfloat16, 3, {16, 4, /*dropout=*/0}, values);
  plain.g.output(plain.logits);
  const std::vector<sd::AnyView> few = plain.batch(gpu, 2);
  const Values expected =
      sd::reference::forward(plain.g, {gpu.download_as<double>(few[0]), Values({3})})[0];
  SmallNetwork small(sd::DataType::bfloat16, 3, {16, 4, /*dropout=*/0.25});
  small.g.output(small.logits);
  CHECK(distance(gpu.download_as<double>(trainer.evaluation(small.g)(few[0], few[1])), expected) <
        0.03 * norm_of(expected));
}

TEST_CASE("backward drops what forward dropped", "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::Graph g;
  const sd::Symbol w = g.parameter(test::filled<float>({1, 1, 64, 64}, 1), "w");
  const sd::Symbol zeros = g.constant<sd::half>(sd::HostTensor<float>({1, 1, 64, 64}));
  const sd::Symbol attended =
      g.apply(sd::attention<sd::half>().dropout(0.5).seed(1), zeros, zeros, w);
  const sd::Symbol y = g.apply(sd::dropout<float>().probability(0.5).seed(1), attended.to<float>());
  const sd::Symbol loss = g.apply(sd::reduction<float>(sd::Reducer::mean).axes({0, 1, 2, 3}), y);
  sd::Trainer trainer = sd::trainer(g, loss, sd::sgd<float>().learning_rate(0)).build(gpu);
  std::set<double> losses;
  for (int step = 0; step < 4; ++step) {  // The loss is linear in w, and so is the gradient's sum.
    trainer.step();
    const std::vector<double> gradient = gpu.download_as<double>(trainer.gradient("w")).values();
    CHECK_THAT(std::accumulate(gradient.begin(), gradient.end(), 0.0) / 65536,
               WithinRel(trainer.loss(), 2e-4));
    losses.insert(trainer.loss());
  }
  CHECK(losses.size() == 4);
}

TEST_CASE("buckets cover every gradient, and the update waits for what is done to them",
          "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const SmallNetwork network(sd::DataType::float32, 4);
  const sd::Graph g = network.g.policy(sd::Policy().deterministic());
  auto copies = gpu.zeros<float>({1 << 16});
  float* const start = copies.mutable_data();
  std::size_t buckets = 0, count = 0;
  const auto steal = [&](const sd::GradientBucket& bucket) {
    sd::check(cudaMemcpyAsync(start + count, bucket.data, 4 * bucket.count,
                              cudaMemcpyDeviceToDevice, bucket.stream),
              "cudaMemcpyAsync");
    sd::check(cudaMemsetAsync(bucket.data, 0, 4 * bucket.count, bucket.stream), "cudaMemsetAsync");
    ++buckets;
    count += bucket.count;
  };
  sd::Trainer robbed =
      sd::trainer(g, network.loss, descent).reduce_gradients(steal, 1024).build(gpu);
  sd::Trainer usual = sd::trainer(g, network.loss, descent.gradient_norm()).build(gpu);
  CHECK(buckets > 2);
  CHECK_THAT(pieces_of(robbed.explain()),
             ContainsSubstring("gradients ready; convolution backward_data"));
  std::vector<Values> initial;
  for (const std::string& name : network.names) initial.push_back(read(robbed, name));
  for (sd::Trainer* const trainer : {&robbed, &usual}) trainer->step_on(network.batch(gpu, 1));
  for (std::size_t i = 0; i < initial.size(); ++i)
    CHECK(distance(read(robbed, network.names[i]), initial[i]) == 0);
  CHECK_THAT(norm_of(gpu.download_as<double>(copies)), WithinRel(usual.gradient_norm(), 1e-5));
}

}  // namespace trainer_test
