// Whole steps of training under the default policy, against PyTorch's. torch_training.py has those.

#include <chrono>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "../examples/lenet/network.hpp"
#include "../examples/resnet/network.hpp"
#include "../examples/train_gpt/model.hpp"
#include "metered_resource.hpp"
#include "operands.hpp"

namespace {

sd::HostTensor<std::int32_t> named_classes(const std::string& name, const sd::Shape& shape,
                                           std::int32_t count) {
  std::vector<std::int32_t> classes;
  for (const float value : bench::named_noise(name, shape, 1e5).values())
    classes.push_back(static_cast<std::int32_t>(std::abs(value)) % count);
  return {shape, classes};
}

/// A step is a CUDA graph already, so `calls` are timed in a row, each with the copy of its inputs.
bench::Json measured_steps(const std::string& name, const bench::Json& problem,
                           sd::Trainer& trainer, const std::vector<sd::AnyView>& inputs,
                           const std::string& checked, int calls) {
  const sd::Context& gpu = trainer.context();
  trainer.step_on(inputs);
  bench::Operands operands(gpu);
  operands.add_result("loss", gpu.upload(sd::HostTensor<double>({1}, {trainer.loss()})).view());
  operands.add_result("gradient", trainer.gradient(checked));
  bench::Json one = operands.describe();
  const double time = bench::best_of_five(gpu, [&] {
    for (int i = 0; i < calls; ++i) trainer.step_on(inputs);
  });
  one.update(bench::timed_case(name, {time / calls, calls}));
  one["problem"] = problem;
  bench::print_row(name, one["microseconds"], trainer.explain().problem);
  return one;
}

/// `describe` gives the trainer's builder, and its inputs on that context.
template <class Describe>
void train(const char* model, const std::string& name, const std::string& checked,
           const Describe& describe) {
  const auto meter = std::make_shared<bench::MeteredResource>(0);
  const sd::Context gpu = sd::Context::on_device(0, meter);
  std::vector<sd::AnyView> inputs;
  const sd::TrainerBuilder builder = describe(gpu, inputs);
  const auto start = std::chrono::steady_clock::now();
  sd::Trainer trainer = builder.build(gpu);
  gpu.synchronize();
  std::cout << "  build() took " << bench::microseconds_since(start) / 1e6 << " s\n";
  bench::Json one = measured_steps(
      name, {{"op", "model"}, {"from", "training"}, {"model", model}, {"type", "bfloat16"}},
      trainer, inputs, checked, 5);
  one["peak_bytes"] = meter->peak;
  std::cout << "  peak device memory " << meter->peak / 1'000'000 << " MB\n";
  bench::report_ratio(sd::detail::message("train_", model, "_vs_torch"), {one});
  if (!bench::environment("SAFEDNN_BENCH_REPORTS").empty())
    bench::keep_report(trainer.time_pieces());
}

void train_gpt2(const sd::Context& /*gpu*/) {
  train("gpt2", "a step of GPT-2 124M, 8 x 1,024 tokens", "ln_f.weight",
        [](const sd::Context& gpu, std::vector<sd::AnyView>& inputs) {
          const gpt::Architecture a{50304};
          const sd::Shape shape{8, 1024};
          sd::Graph g;
          std::vector<sd::Symbol> symbols;
          for (const char* const name : {"tokens", "targets"}) {
            inputs.push_back(gpu.upload(named_classes(name, shape, 50304)).view());
            symbols.push_back(g.input<std::int32_t>(shape, name));
          }
          const auto weights = [](const std::string& name, const sd::Shape& its) {
            return its.rank() == 2 ? bench::named_noise(name, its, 0.02)
                                   : bench::named_weights(name, its);
          };
          return sd::trainer(g, gpt::loss(g, a, weights, symbols[0], symbols[1]),
                             sd::adamw<float>().learning_rate(1e-4));
        });
}

void train_resnet50(const sd::Context& /*gpu*/) {
  train("resnet50", "a step of ResNet-50, batch 128", "fc.bias",
        [](const sd::Context& gpu, std::vector<sd::AnyView>& inputs) {
          const sd::Layout images = sd::Layout::channels_last({128, 3, 224, 224});
          inputs = {bench::random_tensor<sd::bfloat16>(gpu, images, "images").view(),
                    gpu.upload(named_classes("labels", {128}, 1000)).view()};
          sd::Graph g;
          const sd::Symbol logits = resnet::Network::learner(
              g, {{3, 4, 6, 3}, true}, bench::named_weights, g.input<sd::bfloat16>(images));
          const sd::Symbol loss =
              g.apply(sd::cross_entropy<sd::bfloat16>(), logits, g.input<std::int32_t>({128}));
          return sd::trainer(
              g, loss, sd::sgd<float>().learning_rate(0.001).momentum(0.9).weight_decay(1e-4));
        });
}

void lenet_step(const sd::Context& gpu) {
  sd::Trainer trainer = lenet::trainer(10, sd::Policy()).build(gpu);
  for (const char* const name : lenet::parameter_names)
    trainer.assign(name, bench::named_noise(name, trainer.tensor(name).shape(), 0.03));
  const std::vector<sd::AnyView> inputs{
      bench::random_tensor<float>(gpu, {10, 1, 28, 28}, "images").view(),
      gpu.upload(named_classes("labels", {10}, 10)).view()};
  bench::report_ratio("lenet_step_vs_torch",
                      {measured_steps("a step of LeNet, batch 10, float",
                                      {{"op", "lenet"}, {"from", "training"}, {"type", "float"}},
                                      trainer, inputs, "conv.weight", 20)});
}

const bench::Benchmark gpt2_benchmark("train_gpt2", train_gpt2, {"train_gpt2_vs_torch"});
const bench::Benchmark resnet50_benchmark("train_resnet50", train_resnet50,
                                          {"train_resnet50_vs_torch"});
const bench::Benchmark lenet_benchmark("lenet", lenet_step, {"lenet_step_vs_torch"});

}  // namespace
