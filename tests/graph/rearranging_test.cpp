// The passes that make views and concatenations cost nothing.

#include <safednn/detail/graph/host_graph.hpp>
#include <safednn/detail/graph/memory.hpp>
#include <safednn/detail/graph/passes/prepare.hpp>

#include "support/comparison.hpp"
#include "support/sweep.hpp"

namespace rearranging_test {

namespace detail = sd::detail;
using T = sd::half;
using Catch::Matchers::ContainsSubstring;

sd::Symbol convolved(sd::Graph& g, const sd::Symbol& x, std::int64_t filters, std::int64_t window,
                     test::Random& random) {
  const sd::Shape shape{filters, x.shape()[1], window, window};
  const auto seed = static_cast<std::uint64_t>(random.between(1, 1000));
  return g.apply(sd::convolution(x.type()).padding(window / 2), x,
                 g.constant(x.type(), sd::init::xavier(seed).values<float>(shape)));
}

TEST_CASE("a chain goes on across a reshape and a permutation") {
  test::Random random;
  sd::Graph g;
  const sd::Symbol x = g.input<T>(sd::Layout::channels_last({2, 16, 6, 6}));
  const sd::Symbol tokens = convolved(g, x, 16, 3, random).reshaped({2, 16, 36}).transposed();
  const sd::Symbol y = relu(tokens + g.constant<T>(random.tensor<float>({16}))) * tokens.shape()[1];
  g.output(g.apply(sd::softmax<T>(), y));
  const sd::Report report = g.check(sd::GpuProfile::h100());
  REQUIRE(report.plans.size() == 2);
  CHECK_THAT(report.plans[0].call, ContainsSubstring("convolution + add + relu + multiply"));
}

TEST_CASE("a concatenation copies only what its producers cannot write into it") {
  const auto steps_of_concat = [](std::int64_t filters, bool with_input) {
    test::Random random;
    sd::Graph g;
    const sd::Symbol x = g.input<T>(sd::Layout::channels_last({8, 64, 32, 32}));
    const sd::Symbol a = relu(convolved(g, x, filters, 3, random));
    const sd::Symbol b = with_input ? x : convolved(g, a, 64, 3, random);
    g.output(convolved(g, g.apply(sd::concat<T>().axis(1), {a, b}), 64, 3, random));
    const sd::Report report = g.check(sd::GpuProfile::h100());
    CHECK_THAT(report.plans.at(0).call, ContainsSubstring("convolution + relu"));
    const sd::PlanReport& concat = report.plans.at(report.plans.size() - 2);
    CHECK_THAT(concat.call, ContainsSubstring("concat"));
    if (concat.steps.empty())
      CHECK(report.plans[0].steps.size() + report.plans[1].steps.size() == 2);
    return concat.steps.size();
  };
  CHECK(steps_of_concat(64, false) == 0);
  CHECK(steps_of_concat(64, true) == 1);
  CHECK(steps_of_concat(61, false) > 0);
}

/// Images that are joined, cut, viewed and convolved at random.
struct RandomNetwork {
  sd::Graph g;
  sd::HostTensor<double> x{sd::Shape()};
  sd::Layout layout = sd::Shape();
  sd::DataType type;

  explicit RandomNetwork(test::Random& random)
      : type(random.one_in(4) ? sd::DataType::float32 : sd::DataType::float16) {
    const sd::Shape shape{random.between(1, 3), 16, random.pick({4, 12}), random.pick({4, 7})};
    layout = random.one_in(2) ? sd::Layout::channels_last(shape) : shape;
    x = random.values(shape, type);
    std::vector<sd::Symbol> all{g.input(type, layout)};
    const auto any = [&] {
      return all[static_cast<std::size_t>(random.between(0, sd::Integer(all.size() - 1)))];
    };
    for (int i = 0; i < 7; ++i)
      all.push_back(next(random.one_in(2) ? all.back() : any(), any(), random));
    g.output(g.apply(sd::concat(type).axis(1), {all.back(), all[all.size() - 2], any()}));
    g.output(any());
  }

 private:
  sd::Symbol next(const sd::Symbol& a, const sd::Symbol& b, test::Random& random) {
    const sd::Shape& shape = a.shape();
    const auto constant = [&](const sd::Shape& extents) {
      return g.constant(type, random.values(extents, type));
    };
    switch (random.between(0, 6)) {
      case 0:
        return tanh(convolved(g, a, random.pick({8, 16, 32, 64, 12}), random.pick({1, 3}), random));
      case 1: return convolved(g, a, random.pick({16, 64}), 1, random) + constant({shape[3]});
      case 2: return g.apply(sd::concat(type).axis(1), {a, b});
      case 3: return (a.permuted({0, 2, 3, 1}) * constant({shape[1]})).permuted({0, 3, 1, 2});
      case 4:
        return (a.reshaped({shape[0], shape[1], shape[2] * shape[3]}) -
                constant({shape[2] * shape[3]}))
            .reshaped(shape);
      case 5: return a.slice(1, 0, shape[1], 2) + b.slice(1, 0, 1);
      default: return g.apply(sd::max_pooling(type).window({3, 3}).stride(1).padding(1), a);
    }
  }
};

void check_outputs(const std::vector<sd::HostTensor<double>>& actual, const RandomNetwork& drawn) {
  const auto expected = sd::reference::forward(drawn.g, {drawn.x});
  for (std::size_t i = 0; i < expected.size(); ++i) {
    auto allowance =
        test::Allowance::rounding(expected[i], drawn.type, {}, 4 * test::largest(expected[i]));
    test::check_judgement(test::judge(actual.at(i), expected[i], allowance));
  }
}

TEST_CASE("rearranged graphs keep their values, and each element its place", "[sweep]") {
  test::sweep(150, [](test::Random& random) {
    const RandomNetwork drawn(random);
    const detail::GraphNodes graph = detail::prepared(detail::GraphAccess::nodes(drawn.g), {});
    check_outputs(detail::HostGraph::run(graph, {drawn.x}), drawn);

    std::vector<detail::PieceCall> calls;
    for (const detail::Piece& piece : detail::cut(graph))
      calls.push_back(detail::PieceWriter::write(graph, piece, 16));
    const detail::Intermediates memory(graph, calls);
    // Each element of the workspace remembers which element of which allocation it last was.
    std::vector<std::pair<detail::ValueId, std::size_t>> holder(memory.bytes(), {SIZE_MAX, 0});
    bool is_intact = true;
    const auto visit = [&](detail::ValueId id, bool writes) {
      const std::pair<detail::ValueId, std::int64_t> place = graph.allocation(id);
      if (!memory.holds(place.first)) return;
      detail::for_each_offset(graph[id].layout, [&](std::size_t element) {
        const std::pair own{place.first, static_cast<std::size_t>(place.second) +
                                             element * sd::size_of(drawn.type)};
        auto& held = holder.at(memory.offset_of(own.first) + own.second);
        if (writes) held = own;
        is_intact = is_intact && held == own;
      });
    };
    for (const detail::PieceCall& call : calls) {
      for (const bool writes : {false, true}) {
        for (std::size_t i = 0; i < call.operands.size(); ++i) {
          if ((call.definition.parameters()[i].role == detail::Role::result) == writes)
            visit(call.operands[i], writes);
        }
      }
    }
    CHECK(is_intact);
  });
}

TEST_CASE("random rearranged graphs match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(36, [&](test::Random& random) {
    const RandomNetwork drawn(random);
    const sd::FusedGraph network = drawn.g.build(gpu);
    INFO(network.explain());
    const sd::AnyTensor x = gpu.upload_as(drawn.type, drawn.x, drawn.layout);
    std::vector<sd::HostTensor<double>> outputs;
    for (const sd::AnyTensor& y : network.outputs_for({x}))
      outputs.push_back(gpu.download_as<double>(y));
    check_outputs(outputs, drawn);
  });
}

TEST_CASE("large tiles read and write some of an image's channels where they lie",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const std::int64_t window = GENERATE(1, 3), channels = GENERATE(16, 80);
  const sd::Shape whole{2, channels + 48, 9, 11};
  const sd::HostTensor<double> before = random.sparse(whole, 0.2),
                               w = random.sparse({channels, channels, window, window}, 0.2);
  const sd::AnyTensor from =
      gpu.upload_as(sd::DataType::float16, before, sd::Layout::channels_last(whole));
  sd::AnyTensor to = gpu.upload_as(sd::DataType::float16, before, sd::Layout::channels_last(whole));
  const sd::AnyView x = from.view().slice(1, 16, 16 + channels),
                    y = to.view().slice(1, 32, 32 + channels);
  const sd::AnyTensor filter =
      gpu.upload_as(sd::DataType::float16, w, sd::Layout::channels_last(w.shape()));
  const auto builder = sd::convolution<T>()
                           .input(x.layout())
                           .filter(filter.layout())
                           .output(y.layout())
                           .padding(window / 2)
                           .residual(x.layout())
                           .policy(sd::Policy().only_route("large tiles, repacked"));
  test::require_ampere("large tiles");
  const auto conv = builder.build(gpu);
  CHECK(conv.explain().plans[0].steps.size() == 1);
  conv.forward(x, filter, y, sd::residual(x));
  const auto values = gpu.download_as<double>(x);
  test::check_equal(gpu.download_as<double>(y),
                    sd::reference::forward(conv.spec(), values, w, std::nullopt, values));
  for (const auto& [first, end] :
       {std::pair<std::int64_t, std::int64_t>{0, 32}, {32 + channels, whole[1]}})
    test::check_equal(gpu.download_as<double>(to.view().slice(1, first, end)),
                      gpu.download_as<double>(from.view().slice(1, first, end)));
}

TEST_CASE("integers beyond a double's reach are not folded on the host") {
  sd::Graph g;
  const sd::Symbol large = g.constant(sd::HostTensor<std::int64_t>({1}, {(1LL << 30) + 1}));
  g.output(g.input<std::int64_t>({1}) + remainder(large * large, 7) + large * 2);
  const std::string call = g.check(sd::GpuProfile::h100()).plans.at(0).call;
  CHECK_THAT(call, ContainsSubstring("(multiply + remainder + add + add"));
}

}  // namespace rearranging_test
