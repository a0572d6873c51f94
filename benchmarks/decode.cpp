// One decoding step of examples/generate, at the sizes of Llama 3.2 1B, with random weights.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <string>

#include "../examples/generate/decoder.hpp"
#include "operands.hpp"

namespace {

constexpr std::int64_t first_position = 512, cache_capacity = 2048;

/// Each replay of the graph goes on from the last, so few steps keep the position near the first.
constexpr int steps_per_graph = 5;

/// torch_decode.py has the same sizes.
llama::Architecture llama_1b() {
  llama::Architecture a{sd::DataType::bfloat16};
  a.words = 128256;
  a.width = 2048;
  a.hidden = 8192;
  a.layers = 16;
  a.heads = 32;
  a.key_heads = 8;
  a.head_size = 64;
  a.epsilon = 1e-5;
  a.tied_embeddings = true;
  a.rotary = a.rotary.base(500000).llama3_scaling(32, 1, 4, 8192);
  return a;
}

/// Its sequences have `first_position` tokens in their caches, and then the id 0.
llama::Decoder random_decoder(const sd::Context& gpu, const llama::Architecture& a, int batch) {
  const auto weights = [&gpu, type = a.type](const std::string& name, const sd::Shape& shape) {
    const bench::Normal normal = bench::distribution_of_weights(name, shape);
    return bench::random_tensor(gpu, type, shape, name, normal.deviation, normal.mean);
  };
  const auto caches = [&gpu, type = a.type](const std::string& name, const sd::Shape& shape) {
    return bench::random_tensor(gpu, type, shape, name);
  };
  llama::Decoder decoder(gpu, a, weights, caches, sd::sampling(a.type), batch, cache_capacity);
  decoder.seek(first_position);
  return decoder;
}

/// Every weight once, and the keys and values in use.
double bytes_of_a_step(const llama::Architecture& a) {
  const std::int64_t projections = 2 * (a.heads + a.key_heads) * a.head_size + 3 * a.hidden;
  const std::int64_t cache = 2 * a.key_heads * a.head_size * (first_position + 1);
  const std::int64_t elements =
      a.layers * ((projections + 2) * a.width + cache) + (a.words + 1) * a.width;
  return static_cast<double>(elements) * static_cast<double>(sd::size_of(a.type));
}

/// Bytes read and written per microsecond. It is not captured, since a graph's copy is slower.
double copy_rate(const sd::Context& gpu) {
  constexpr std::size_t bytes = 1 << 30;
  const auto from = bench::random_tensor<float>(gpu, {bytes / 4});
  auto to = gpu.uninitialized<float>(from.layout());
  const auto copy = [&] {
    sd::check(cudaMemcpyAsync(to.mutable_data(), from.data(), bytes, cudaMemcpyDeviceToDevice,
                              gpu.stream().get()),
              "cudaMemcpyAsync");
  };
  const auto time = [&] {
    copy();  // Keeps the GPU busy while the host enqueues the one that counts.
    const sd::Event start(gpu.stream());
    copy();
    return sd::Event(gpu.stream()).since(start).count();
  };
  return 2 * bytes / std::min({time(), time(), time(), time(), time()});
}

bench::Json measure_step(const sd::Context& gpu, int batch) {
  llama::Decoder decoder = random_decoder(gpu, llama_1b(), batch);
  bench::Operands operands(gpu);
  operands.add_result("logits", decoder.logits());
  decoder.step();
  bench::Json one = operands.describe();
  one.update(bench::timed_case(
      sd::detail::message("a token of Llama 3.2 1B, batch ", batch, ", position ", first_position),
      bench::time_graph(gpu, steps_per_graph, [&] { decoder.step(); })));
  // After sixteen layers, each side's rounding errors are up to 0.035 of the largest logit.
  one["problem"] = {{"op", "decode"},
                    {"tolerance", 0.07},
                    {"type", "bfloat16"},
                    {"position", first_position},
                    {"capacity", cache_capacity}};
  gpu.synchronize();  // Throws if a step ran past the cache.
  bench::print_row(one["name"], one["microseconds"], decoder.model().explain().problem);
  return one;
}

void decode_step(const sd::Context& gpu) {
  const bench::Json step = measure_step(gpu, 1);
  const double bytes = bytes_of_a_step(llama_1b()), rate = copy_rate(gpu), floor = bytes / rate;
  bench::print_row(
      "its bytes at the speed of a copy", floor,
      sd::detail::message(std::lround(bytes / 1e6), " MB at ", std::lround(rate / 1e3), " GB/s"));
  bench::report_ratio("decode_vs_floor",
                      {bench::peer_case(step["name"], step["microseconds"], "a copy", floor)});
  bench::report_ratio("decode_vs_torch", {step});
  measure_step(gpu, 8);

  llama::Architecture one_layer = llama_1b();
  one_layer.layers = 1;
  const sd::Report pieces = random_decoder(gpu, one_layer, 1).model().time_pieces();
  std::cout << "  with one layer, each piece alone:\n";
  for (const sd::PlanReport& piece : pieces.plans)
    bench::print_row(piece.call, piece.microseconds.value_or(0), piece.route);
  bench::keep_report(pieces);
}

const bench::Benchmark decode_benchmark("decode_step", decode_step,
                                        {"decode_vs_floor", "decode_vs_torch"});

}  // namespace
