// Attention and the whole layer, beside PyTorch and cuDNN's multi-head API.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "figures.hpp"
#include "harness.hpp"

namespace {

void measure_attention(const sd::Context& gpu, const sd::Shape& shape,
                       std::vector<bench::Json>& cases) {
  using T = sd::bfloat16;
  const auto q = bench::random_tensor<T>(gpu, shape, 1);
  const auto k = bench::random_tensor<T>(gpu, shape, 2);
  const auto v = bench::random_tensor<T>(gpu, shape, 3);
  const auto d_o = bench::random_tensor<T>(gpu, shape, 4);
  auto o = gpu.uninitialized<T>(shape);
  auto dq = gpu.uninitialized<T>(shape);
  auto dk = gpu.uninitialized<T>(shape);
  auto dv = gpu.uninitialized<T>(shape);
  for (const bool causal : {false, true}) {
    const auto attention =
        sd::attention<T>().query(shape).key(shape).value(shape).causal(causal).training().build(
            gpu);
    const auto add = [&](bool backward, const bench::Timing& timing) {
      std::ostringstream name;
      name << "bfloat16 " << shape << (causal ? ", causal" : "")
           << (backward ? ", backward" : ", forward");
      bench::print_row(name.str(), timing.microseconds,
                       attention.explain().plans[backward ? 2 : 0].route);
      // Forward has two matrix products and backward five. A causal mask halves each.
      const auto flop =
          q.layout().element_count() * shape[2] * (backward ? 5 : 2) * (causal ? 1 : 2);
      const auto arguments = bench::Json()
                                 .with("batch", shape[0])
                                 .with("heads", shape[1])
                                 .with("tokens", shape[2])
                                 .with("head_size", shape[3])
                                 .with("causal", causal)
                                 .with("backward", backward);
      cases.push_back(bench::timed_case(name.str(), timing)
                          .with("flop", flop)
                          .with("torch", "attention")
                          .with("arguments", arguments));
    };
    add(false, bench::time_graph(gpu, [&] { attention.forward(q, k, v, o); }));
    sd::Saved saved(attention);
    attention.forward(q, k, v, o, saved);
    add(true,
        bench::time_graph(gpu, [&] { attention.backward(q, k, v, o, saved, d_o, dq, dk, dv); }));
  }
}

void attention(const sd::Context& gpu) {
  std::vector<bench::Json> cases;
  measure_attention(gpu, {4, 16, 4096, 128}, cases);
  measure_attention(gpu, {8, 12, 1024, 64}, cases);
  bench::report_ratio("attention_vs_torch", cases);
}

void attention_workspace(const sd::Context& gpu) {
  for (const bool deterministic : {false, true}) {
    for (const int tokens : {1638, 16384}) {
      const sd::Shape shape{1, 16, tokens, 128};
      const sd::Report report = sd::attention<sd::bfloat16>()
                                    .query(shape)
                                    .key(shape)
                                    .value(shape)
                                    .training()
                                    .policy(sd::Policy().deterministic(deterministic))
                                    .check(gpu);
      std::cout << "  bfloat16 " << shape << (deterministic ? ", deterministic" : "") << ": ";
      if (!report.ok()) {
        std::cout << report;
        continue;
      }
      const auto largest = std::max_element(
          report.plans.begin(), report.plans.end(),
          [](const auto& a, const auto& b) { return a.workspace_bytes < b.workspace_bytes; });
      std::cout << largest->workspace_bytes << " bytes, for " << largest->call << " on route \""
                << largest->route << "\"\n";
    }
  }
}

/// Adds the time of cuDNN's multi-head API to `ours`, with the weights packed beforehand.
bench::Json with_legacy_peer(const sd::Context& gpu, const bench::Json& ours, int calls,
                             const sd::AttentionDescriptor<sd::half>& descriptor,
                             const sd::HostAttentionWeights<sd::half>& weights,
                             const sd::Tensor<sd::half>& x) {
  const auto data = sd::seq_data<sd::half>().shape(x.shape()).descriptor(gpu);
  sd::PackedAttentionWeights<sd::half> packed(gpu.handle(), gpu, descriptor);
  packed.set(weights);
  sd::DeviceBuffer<std::byte> scratch(gpu, descriptor.workspace_bytes());
  auto y = gpu.uninitialized<sd::half>(x.layout());
  const auto enqueue = [&] {
    sd::multi_head_attention_forward(gpu.handle(), descriptor, packed, {data, x}, {data, x},
                                     {data, x}, {data, y}, sd::workspace(scratch));
  };
  const auto with_peer = [&](const char* name, const bench::Timing& timing) {
    return ours.with("peer", name).with("peer_microseconds", timing.microseconds);
  };
  enqueue();
  try {
    return with_peer("cudnnMultiHeadAttnForward", bench::time_graph(gpu, calls, enqueue));
  } catch (const sd::Error& error) {
    std::cout << "  cudnnMultiHeadAttnForward cannot be captured: " << error.what() << '\n';
    static_cast<void>(cudaGetLastError());
    return with_peer("cudnnMultiHeadAttnForward, plain launches",
                     bench::best_of_five(gpu, calls, [&] {
                       for (int i = 0; i < calls; ++i) enqueue();
                     }));
  }
}

void multi_head_attention(const sd::Context& gpu) {
  using T = sd::half;
  constexpr int batch = 8;
  constexpr int tokens = 512;
  constexpr int width = 768;
  constexpr int heads = 12;
  const float deviation = 1 / std::sqrt(float{width});
  const auto x = bench::random_tensor<T>(gpu, {batch, tokens, width});
  const auto in_weight = bench::random_tensor<T>(gpu, {3 * width, width}, 2, deviation);
  const auto out_weight = bench::random_tensor<T>(gpu, {width, width}, 3, deviation);
  const auto in_bias = bench::random_tensor<T>(gpu, {3 * width}, 4, deviation);
  const auto out_bias = bench::random_tensor<T>(gpu, {width}, 5, deviation);
  const auto weights =
      sd::AttentionWeights<T>::packed(in_weight, out_weight).with_biases(in_bias, out_bias);
  const auto builder =
      sd::multi_head_attention<T>().heads(heads).query(x.layout()).weights(weights);

  const std::string name = "half [8,512,768], 12 heads";
  const auto measure = [&](bool tuned) {
    const auto layer = builder.policy(sd::Policy().tuned(tuned)).build(gpu);
    sd::Tensor<T> y = layer(x);
    const bench::Timing timing = bench::time_graph(gpu, [&] { layer.forward(x, y); });
    bench::print_row(name + (tuned ? ", tuned" : ""), timing.microseconds,
                     layer.explain().plans[0].route);
    return timing;
  };
  measure(false);
  const bench::Timing tuned = measure(true);

  const auto ours = bench::timed_case(name + ", tuned", tuned)
                        .with("flop", 4.0 * batch * tokens * width * (2 * width + tokens));
  const auto arguments = bench::Json()
                             .with("batch", batch)
                             .with("tokens", tokens)
                             .with("width", width)
                             .with("heads", heads);
  bench::report_ratio("mha_vs_torch",
                      {ours.with("torch", "multi_head_attention").with("arguments", arguments)});
  bench::report_ratio("mha_vs_legacy",
                      {with_legacy_peer(gpu, ours, tuned.calls, builder.descriptor(gpu),
                                        weights.download(gpu, builder.spec()), x)});
}

const bench::Benchmark attention_benchmark("attention", attention, {"attention_vs_torch"});
const bench::Benchmark workspace_benchmark("attention_workspace", attention_workspace);
const bench::Benchmark layer_benchmark("multi_head_attention", multi_head_attention,
                                       {"mha_vs_torch", "mha_vs_legacy"});

}  // namespace
