#include "safednn/training/checkpoint.hpp"

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "training/small_network.hpp"

namespace checkpoint_test {

using sd::FileError;
using test::SmallNetwork;

std::string bytes_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

template <class Optimizer>
sd::Trainer trainer_of(const sd::Context& gpu, const SmallNetwork& network,
                       const Optimizer& optimizer) {
  return sd::trainer(network.g.policy(sd::Policy().deterministic()), network.loss, optimizer)
      .build(gpu);
}

TEST_CASE("a resumed run repeats the uninterrupted one, bit for bit", "[gpu][training]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  for (const sd::DataType type : {sd::DataType::float16, sd::DataType::bfloat16}) {
    const sd::Context gpu;
    const SmallNetwork network(type, 8, {64, 6, /*dropout=*/0.25});
    const auto adamw = sd::adamw<float>().learning_rate(0.01).clip_norm(1);
    const auto run_to = [&](sd::Trainer& trainer, int end, const char* file) {
      while (trainer.steps() < end)
        trainer.step_on(network.batch(gpu, static_cast<int>(trainer.steps())));
      sd::save_checkpoint(folder / file, trainer);
    };
    sd::Trainer first = trainer_of(gpu, network, adamw), second = trainer_of(gpu, network, adamw);
    first.set_learning_rate(0.02);
    run_to(first, 5, "middle");
    run_to(first, 12, "whole");
    sd::load_checkpoint(folder / "middle", second);
    CHECK(second.steps() == 5);
    run_to(second, 12, "resumed");
    CHECK((bytes_of(folder / "resumed") == bytes_of(folder / "whole")));
    const auto filter = [&](const char* file) {
      return sd::Safetensors(folder / file).load<float>("first.filter").values();
    };
    CHECK(filter("middle") != filter("whole"));
    CHECK(filter("whole") == gpu.download<float>(first.tensor("first.filter")).values());
  }
}

// Python's safetensors wrote the file, by the manual's table. It must open in every later release.
TEST_CASE("a checkpoint of format 1 resumes", "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::Graph g;
  const sd::Symbol w = g.parameter(sd::HostTensor<float>({2}), "w");
  const sd::Symbol loss = g.apply(sd::mse_loss<float>(), w, g.input<float>({2}));
  const auto adamw = sd::adamw<float>().learning_rate(0.125).loss_scaling();
  sd::Trainer trainer = sd::trainer(g, loss, adamw.learning_rate()).build(gpu);
  sd::load_checkpoint(test::data_path("checkpoint/format1.safetensors"), trainer);
  trainer.step(gpu.zeros<float>({2}));

  const auto pair = [](float a, float b) { return sd::HostTensor<float>({2}, {a, b}); };
  const auto expected = sd::reference::step<float>(
      adamw.parameter({2}).spec(), {pair(1, 2), pair(0.5, -0.25), pair(4, 1), 6}, pair(1, 2));
  CHECK(sd::compare(gpu.download<float>(trainer.tensor("w")), expected.parameter, 1e-6).ok());
  CHECK(gpu.download<float>(trainer.tensor("trainer.loss_scale")).values() ==
        pair(1024, 4).values());
  CHECK(trainer.steps() == 8);
}

TEST_CASE("a checkpoint of something else is refused, and changes nothing", "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const test::TemporaryFolder folder;
  const SmallNetwork network(sd::DataType::float32, 2), wider(sd::DataType::float32, 2, {24});
  const auto sgd = sd::sgd<float>().learning_rate(0.1);
  sd::Trainer trainer = trainer_of(gpu, network, sgd),
              heavy = trainer_of(gpu, network, sgd.momentum(0.9));
  trainer.step_on(network.batch(gpu, 1));
  sd::save_checkpoint(folder / "own", trainer);
  sd::save_checkpoint(folder / "heavy", heavy);
  sd::save_checkpoint(folder / "wider", trainer_of(gpu, wider, sgd));
  const std::string saved = bytes_of(folder / "own");
  std::ofstream(folder / "short", std::ios::binary) << saved.substr(0, saved.size() - 1);
  CHECK_REFUSED(sd::load_checkpoint(folder / "heavy", trainer), FileError, "trainer.velocity.",
                "optimiser");
  CHECK_REFUSED(sd::load_checkpoint(folder / "own", heavy), FileError, "trainer.velocity.",
                "assign()");
  CHECK_REFUSED(sd::load_checkpoint(folder / "wider", trainer), FileError, "[24]", "[16]");
  CHECK_REFUSED(sd::load_checkpoint(folder / "short", trainer), FileError, "short");
  CHECK_REFUSED(sd::save_checkpoint(folder / "none" / "file", trainer), FileError,
                "does not exist");
  sd::save_checkpoint(folder / "again", trainer);
  CHECK((bytes_of(folder / "again") == saved));

  trainer.step(network.batch(gpu, 1)[0], gpu.upload(sd::HostTensor<std::int32_t>({2}, {0, 10})));
  CHECK_REFUSED(sd::save_checkpoint(folder / "own", trainer), sd::InvalidArgument, "labels");
  CHECK((bytes_of(folder / "own") == saved));
}

TEST_CASE("a parameter that is too large for half changes nothing", "[gpu][training]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const test::TemporaryFolder folder;
  const auto all = [](const sd::Shape& shape, float value) {
    return sd::HostTensor<float>(shape, std::vector(std::size_t(shape.element_count()), value));
  };
  const auto in = [&](sd::DataType type) {
    sd::Graph g;
    const sd::Symbol x = g.apply(sd::layer_norm(type).bias(false), g.input(type, {2, 8}),
                                 {sd::scale(g.parameter(all({8}, 1), "scale"))});
    const sd::Symbol y = g.apply(sd::linear(type), x, g.parameter(all({8, 8}, 1), "w"));
    return sd::trainer(g, g.apply(sd::reduction(type, sd::Reducer::mean), y),
                       sd::sgd<float>().learning_rate().loss_scaling())
        .build(gpu);
  };
  sd::Trainer wide = in(sd::DataType::bfloat16), narrow = in(sd::DataType::float16);
  narrow.assign("scale", all({8}, 1e5));  // The norm reads it in float.
  wide.assign("w", all({8, 8}, 1e5));
  sd::save_checkpoint(folder / "wide", wide);
  sd::save_checkpoint(folder / "before", narrow);
  CHECK_REFUSED(narrow.assign("w", all({8, 8}, 1e5)), sd::InvalidArgument, "\"w\"", "half");
  CHECK_REFUSED(sd::load_checkpoint(folder / "wide", narrow), sd::InvalidArgument, "\"w\"");
  sd::save_checkpoint(folder / "after", narrow);
  CHECK((bytes_of(folder / "after") == bytes_of(folder / "before")));

  sd::load_checkpoint(folder / "before", narrow);
  CHECK_REFUSED(narrow.step(gpu.zeros<sd::half>({2, 8})), sd::InvalidArgument, "learning rate");
  narrow.set_learning_rate(1);
  sd::load_checkpoint(folder / "before", narrow);
  CHECK(gpu.download<float>(narrow.tensor("trainer.learning_rate")).at({}) == 1);
}

TEST_CASE("what is written as safetensors reads back, whatever its names", "[training]") {
  const test::TemporaryFolder folder;
  const auto write = [&](const std::string& name) {
    sd::detail::write_safetensors(
        folder / "file",
        {{name, sd::DataType::uint8, {3}}, {"wide", sd::DataType::int64, sd::Shape()}},
        {{"key", "value"}}, [](const sd::detail::TensorToSave& one, sd::detail::OutputFile& file) {
          file.write_text(one.name == "wide" ? std::string("\7\0\0\0\0\0\0\0", 8) : "abc");
        });
  };
  const std::string odd = "a \"b\"\n\\ \xc3\xa9";
  write(odd);
  CHECK_REFUSED(write("\xff"), FileError, "UTF-8");
  CHECK_REFUSED(write("__metadata__"), FileError, "Rename");
  const sd::Safetensors file(folder / "file");
  CHECK(file.load<std::uint8_t>(odd).values() == std::vector<std::uint8_t>{'a', 'b', 'c'});
  CHECK(file.load<std::int64_t>("wide").at({}) == 7);
  CHECK(file.metadata().at("key") == "value");
}

}  // namespace checkpoint_test
