// Linear layers on a few rows, fused with their neighbours.

#include <functional>
#include <numeric>
#include <safednn/detail/graph/passes/prepare.hpp>
#include <safednn/detail/graph/schedule.hpp>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace projections_test {

using sd::Symbol;
using test::Random;
using Values = sd::HostTensor<double>;

/// On no device, and so only for `check()` on a profile.
Symbol imaginary_state(sd::Graph& g, sd::DataType type, const sd::Layout& layout) {
  Symbol state = g.input(type, layout);
  auto& nodes = const_cast<sd::detail::GraphNodes&>(
      sd::detail::GraphAccess::nodes(g));  // NOLINT: no Graph can.
  nodes.values.back().source = sd::detail::Held{true};
  nodes.inputs.pop_back();
  return state;
}

/// The front of a decoder's layer: gated values, and heads that are rotated and appended.
struct Layer {
  sd::DataType type = sd::DataType::bfloat16;
  std::int64_t batch = 1, tokens = 1, width = 64, hidden = 24, head_size = 16;
  bool normalizes = true, scales = true, has_bias = false, is_paged = false;
  sd::Activation activation = sd::Activation::swish();
  sd::RotaryBuilder<void> rotary = sd::rotary(type);
  std::uint64_t seed = 1;

  static Layer drawn(Random& random) {
    Random family = random.family();
    Layer layer{
        family.pick({sd::DataType::bfloat16, sd::DataType::float16, sd::DataType::float32})};
    layer.batch = family.between(1, 4);
    layer.tokens = family.between(1, 8 / layer.batch);
    layer.head_size = family.pick({2, 6, 16, 64});
    layer.normalizes = !family.one_in(4);
    layer.scales = !family.one_in(4);
    layer.has_bias = family.one_in(2);
    layer.is_paged = family.one_in(2);
    layer.activation = family.pick({sd::Activation::swish(), sd::Activation::gelu()});
    layer.rotary = layer.rotary.interleaved(family.one_in(3));
    layer.rotary = layer.rotary.rotated(
        family.one_in(2) ? layer.head_size : 2 * family.between(1, layer.head_size / 2));
    layer.width = 8 * random.between(1, random.pick({8, 100, 700}));
    layer.hidden = random.between(1, random.pick({30, 1500}));
    layer.seed = static_cast<std::uint64_t>(random.between(1, 1000));
    return layer;
  }

  /// Each sequence has room for 12 tokens, if need be in three pages.
  [[nodiscard]] sd::Shape cache() const {
    return is_paged ? sd::Shape{3 * batch, 2, 4, head_size} : sd::Shape{batch, 2, 12, head_size};
  }

  [[nodiscard]] sd::HostTensor<std::int32_t> table() const {
    sd::HostTensor<std::int32_t> pages({batch, 3});
    std::iota(pages.values().rbegin(), pages.values().rend(), 0);
    return pages;
  }

  /// Its inputs are x and the positions. Without `caches`, the keys and the values are outputs too.
  [[nodiscard]] sd::Graph graph(const std::function<Symbol(sd::Graph&)>& caches = nullptr) const {
    sd::Graph g;
    Random random(seed);
    const Symbol x = g.input(type, {batch, tokens, width}),
                 positions = g.input<std::int32_t>({batch});
    const auto weights = [&](const sd::Shape& shape) {
      Values values = random.values(shape, type);
      for (double& value : values.values()) value *= shape.rank() == 2 ? 1.0 / 16 : 1;
      return g.constant(type, values);
    };
    const auto norm = [&] {
      if (!normalizes) return x.reshaped({batch, tokens, width});
      return scales ? g.apply(sd::rms_norm(type), x, {sd::scale(weights({width}))})
                    : g.apply(sd::rms_norm(type).scale(false), x);
    };
    const auto linear = [&](const Symbol& from, std::int64_t outputs) {
      const Symbol w = weights({outputs, width});
      return has_bias ? g.apply(sd::linear(type), from, w, {sd::bias(weights({outputs}))})
                      : g.apply(sd::linear(type), from, w);
    };
    const Symbol for_gate = norm(), gate = linear(for_gate, hidden), up = linear(for_gate, hidden);
    g.output(up * activate(activation, gate));
    g.output(tanh(linear(norm(), hidden)) * 2);

    const Symbol for_heads = norm();
    const auto heads = [&](std::int64_t count) {
      return linear(for_heads, count * head_size)
          .reshaped({batch, tokens, count, head_size})
          .permuted({0, 2, 1, 3});
    };
    const Symbol q = heads(5), k = heads(2), v = heads(2);
    g.output(g.apply(rotary, q, {sd::positions(positions)}));
    const std::array appended{g.apply(rotary, k, {sd::positions(positions)}), v};
    sd::Graph::Named places{sd::positions(positions)};
    if (is_paged) places.push_back(sd::pages(g.constant(table())));
    const std::optional<Symbol> both = caches != nullptr ? std::optional(caches(g)) : std::nullopt;
    for (std::int64_t i = 0; i < 2; ++i) {
      const Symbol& one = appended.at(static_cast<std::size_t>(i));
      if (both)
        g.apply_all(sd::cache_append(type), {one, both->slice(1, 2 * i, 2 * i + 2)}, places);
      if (!both) g.output(one);
    }
    return g;
  }

  [[nodiscard]] sd::Graph on(const sd::AnyView& caches) const {
    return graph([&](sd::Graph& g) { return g.state(caches); });
  }
  [[nodiscard]] sd::Graph on_no_device() const {
    return graph([&](sd::Graph& g) { return imaginary_state(g, type, cache().with(1, 4)); });
  }

  [[nodiscard]] std::vector<Values> inputs(Random& random) const {
    Values positions({batch});
    for (double& position : positions.values())
      position = static_cast<double>(random.between(0, 12 - tokens));
    return {random.values({batch, tokens, width}, type), positions};
  }
};

std::vector<std::string> pieces_of(const sd::Graph& g) {
  const sd::Report report = g.check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  std::vector<std::string> names;
  for (const sd::PlanReport& plan : report.plans) names.push_back(plan.call);
  return names;
}

TEST_CASE("a norm, its projections and what follows them are one piece on a few rows") {
  Layer layer;

  const std::vector<std::string> pieces = pieces_of(layer.on_no_device());
  REQUIRE(pieces.size() == 3);
  CHECK_THAT(pieces[0], ContainsSubstring("rms_norm + linear + linear + swish + multiply"));
  CHECK_THAT(pieces[1], ContainsSubstring("rms_norm + linear + tanh"));
  CHECK_THAT(pieces[2],
             ContainsSubstring("linear + rotary + rotary + cache_append + cache_append"));

  CHECK(pieces_of(layer.on_no_device().alignment(2)).size() == 6);  // The norms are apart.
  layer.tokens = 9;
  CHECK(pieces_of(layer.on_no_device()).size() > 10);
}

TEST_CASE("projections stay apart where fusing would change what a node sees") {
  const sd::DataType type = sd::DataType::float32;
  const int between = GENERATE(0, 1, 2, 3);
  sd::Graph g;
  const Symbol x = g.input(type, {1, 1, 16}), w = g.input(type, {16, 16}),
               at = g.input<std::int32_t>({1});
  const Symbol cache = imaginary_state(g, type, {1, 1, 4, 16});
  const auto append = [&](const Symbol& y) {
    g.apply_all(sd::cache_append(type), {y.reshaped({1, 1, 1, 16}), cache}, {sd::positions(at)});
  };
  const Symbol first = g.apply(sd::linear(type), x, w);
  if (between == 1) {
    g.output(g.apply(sd::softmax(type), first));
  } else {
    append(first);
  }
  if (between == 2) g.output(cache * 2);
  const Symbol second = g.apply(sd::linear(type), x, w);
  between == 3 ? append(second) : static_cast<void>(g.output(second));
  const std::vector<std::string> pieces = pieces_of(g);
  CAPTURE(between, pieces);
  CHECK((pieces.size() == 1) == (between == 0));
}

TEST_CASE("a norm that is also its layer's weight stays apart") {
  sd::Graph g;
  const Symbol normalized = g.apply(sd::rms_norm<float>().scale(false), g.input<float>({4, 16}));
  g.output(g.apply(sd::linear<float>(), normalized, normalized));
  CHECK(pieces_of(g).size() == 2);
}

TEST_CASE("each cache of a fused piece may start unwritten", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::Graph g;
  const Symbol x = g.input<float>({1, 1, 16}), at = g.input<std::int32_t>({1});
  std::array caches{gpu.uninitialized<float>({1, 1, 4, 16}),
                    gpu.uninitialized<float>({1, 1, 4, 16})};
  float weight = 0;
  for (sd::Tensor<float>& cache : caches) {
    const Symbol y =
        g.apply(sd::linear<float>(), x, g.constant(test::filled<float>({16, 16}, ++weight)));
    g.apply_all(sd::cache_append<float>(), {y.reshaped({1, 1, 1, 16}), g.state(cache)},
                {sd::positions(at)});
  }
  const sd::FusedGraph fused = g.build(gpu);
  CHECK(fused.explain().plans.size() == 1);
  static_cast<void>(fused.outputs_for({gpu.upload(test::filled<float>({1, 1, 16}, 1)),
                                       gpu.upload(test::filled<std::int32_t>({1}, 2))}));
  CHECK(test::all_equal(gpu.download(caches[0].view().slice(2, 2, 3)), 16));
  CHECK(test::all_equal(gpu.download(caches[1].view().slice(2, 2, 3)), 32));
}

TEST_CASE("fused projections compute the same on the host, and their kernels compile", "[sweep]") {
  std::set<std::string> compiled;
  test::sweep(6, [&](Random& random) {
    Layer layer = Layer::drawn(random);
    layer.hidden = std::min<std::int64_t>(layer.hidden, 30);
    const sd::Graph g = layer.graph();
    const std::vector<Values> inputs = layer.inputs(random),
                              expected = sd::reference::forward(g, inputs);
    const auto fused = sd::detail::HostGraph::run(
        sd::detail::prepared(sd::detail::GraphAccess::nodes(g), {}), inputs);
    for (std::size_t i = 0; i < expected.size(); ++i)
      test::check_matches(fused.at(i), expected[i], sd::DataType::float32);

    const auto graph =
        sd::detail::prepared(sd::detail::GraphAccess::nodes(layer.on_no_device()), {});
    for (const sd::detail::Piece& piece : cut(graph))
      test::compile_kernels({sd::detail::PieceWriter::write(graph, piece, 16).definition},
                            compiled);
  });
}

TEST_CASE("random fused projections match the reference", "[gpu][sweep][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(32, [&](Random& random) {
    const Layer layer = Layer::drawn(random);
    const std::vector<Values> inputs = layer.inputs(random),
                              expected = sd::reference::forward(layer.graph(), inputs);
    const Values before = test::filled<double>(layer.cache().with(1, 4), 0.5);
    const test::Guarded x(gpu, layer.type, inputs[0].shape(), 16, inputs[0]),
        caches(gpu, layer.type, before.shape(), 16, before);
    const sd::AnyView& state = caches.view();
    const sd::FusedGraph fused = layer.on(state).build(gpu);
    INFO(fused.explain());
    const auto positions = inputs[1].as<std::int32_t>();
    const std::vector<sd::AnyTensor> outputs = fused.outputs_for({x.view(), gpu.upload(positions)});
    const auto check = [&](const Values& actual,
                           const Values& wanted) {  // The norm is rounded too.
      test::check_matches(actual, wanted, layer.type, {}, 4 * test::largest(wanted));
    };
    for (std::size_t i = 0; i < outputs.size(); ++i)
      check(gpu.download_as<double>(outputs[i]), expected[i]);

    auto append = sd::cache_append(layer.type).input(expected[3].shape()).cache(layer.cache());
    sd::reference::CachePlaces places{positions};
    if (layer.is_paged) {
      append = append.pages({layer.batch, 3});
      places.pages = layer.table();
    }
    static_cast<void>(caches.fetch());  // Checks the guards.
    for (std::int64_t i = 0; i < 2; ++i) {
      check(gpu.download_as<double>(state.slice(1, 2 * i, 2 * i + 2)),
            sd::reference::forward(append.spec(), expected.at(static_cast<std::size_t>(3 + i)),
                                   test::filled<double>(layer.cache(), 0.5), places));
    }
  });
}

TEST_CASE("a fused append past the end of its cache is an error, and writes nothing",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Layer layer;
  layer.tokens = 3;
  const sd::Tensor<sd::bfloat16> x = gpu.upload(Random().tensor<sd::bfloat16>({1, 3, 64}));
  sd::Tensor<sd::bfloat16> caches = gpu.zeros<sd::bfloat16>(layer.cache().with(1, 4));
  const sd::AnyView state = caches.view();
  static_cast<void>(
      layer.on(state).build(gpu).outputs_for({x, gpu.upload(test::filled<std::int32_t>({1}, 10))}));
  CHECK_REFUSED(gpu.synchronize(), sd::InvalidArgument, "positions", "10");
  CHECK(test::all_equal(gpu.download(caches), 0));
}

TEST_CASE("a fused norm takes values whose squares no float holds", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const Layer layer;
  Random random;
  std::vector<Values> inputs = layer.inputs(random);
  for (double& value : inputs[0].values()) value *= 0x1p100;
  const sd::Graph g = layer.graph();
  const auto outputs = g.build(gpu).outputs_for(
      {gpu.upload(inputs[0].as<sd::bfloat16>()), gpu.upload(inputs[1].as<std::int32_t>())});
  const Values expected = sd::reference::forward(g, inputs)[2];
  test::check_matches(gpu.download_as<double>(outputs[2]), expected, layer.type, {},
                      4 * test::largest(expected));
}

}  // namespace projections_test
