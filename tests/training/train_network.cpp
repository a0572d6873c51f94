// Usage: train_network gpt2|resnet50 FOLDER STEPS, for networks_test.py.
// Trains in bfloat16 from FOLDER/weights.safetensors, on the batches in x.npy and y.npy in turn. It
// prints each loss, and saves the gradients and the running statistics of the first step in FOLDER.

#include <cstdint>
#include <exception>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <safednn/io/safetensors.hpp>
#include <safednn/training/trainer.hpp>
#include <string>
#include <vector>

#include "../../examples/resnet/network.hpp"
#include "../../examples/train_gpt/model.hpp"

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const bool is_gpt = argv[1] == std::string("gpt2");
  const std::filesystem::path folder = argv[2];
  const sd::Safetensors file(folder / "weights.safetensors");
  const auto weights = [&](const std::string& name, const sd::Shape& /*shape*/) {
    return file.load<float>(name);
  };
  const sd::Context gpu;
  const auto all_y = gpu.upload(sd::load_npy<std::int32_t>(folder / "y.npy"));
  const sd::AnyView all_x =
      is_gpt ? sd::AnyView(gpu.upload(sd::load_npy<std::int32_t>(folder / "x.npy")))
             : sd::AnyView(gpu.upload(sd::load_npy<float>(folder / "x.npy")));
  const auto batch = [](const sd::AnyView& all, std::int64_t step) {
    const sd::AnyView one = all.slice(0, step % all.shape()[0], step % all.shape()[0] + 1);
    return one.as(sd::Shape(std::vector(all.shape().begin() + 1, all.shape().end())));
  };

  sd::Graph g;
  const sd::Symbol x = g.input(all_x.type(), batch(all_x, 0).layout()),
                   y = g.input<std::int32_t>(batch(all_y, 0).layout());
  const auto resnet_loss = [&] {
    const sd::Symbol logits =
        resnet::Network::learner(g, {{3, 4, 6, 3}, true}, weights, x.to<sd::bfloat16>());
    return g.apply(sd::cross_entropy<sd::bfloat16>(), logits, y);
  };
  sd::Trainer trainer =
      (is_gpt ? sd::trainer(g, gpt::loss(g, {50304}, weights, x, y),
                            sd::adamw<float>().learning_rate(5e-5).clip_norm(1))
              : sd::trainer(g, resnet_loss(), sd::sgd<float>().learning_rate(0.002).momentum(0.9)))
          .build(gpu);
  for (int step = 0; step < std::stoi(argv[3]); ++step) {
    trainer.step(batch(all_x, step), batch(all_y, step));
    std::cout << std::setprecision(8) << trainer.loss() << '\n';
    for (const std::string& name : trainer.names()) {
      if (step > 0 || name.rfind("trainer.", 0) == 0) continue;
      const bool is_statistic = name.find("running_") != std::string::npos;
      sd::save_npy(
          folder / (name + ".npy"),
          gpu.download<float>(is_statistic ? trainer.tensor(name) : trainer.gradient(name)));
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
