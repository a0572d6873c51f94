#include <safednn/detail/graph/host_graph.hpp>
#include <safednn/detail/graph/memory.hpp>
#include <safednn/detail/graph/passes/prepare.hpp>
#include <set>
#include <typeinfo>

#include "graph/random_graph.hpp"
#include "support/kernels.hpp"

namespace graph_sweep_test {

namespace detail = sd::detail;

constexpr int graphs = 200;

detail::GraphNodes prepared(const sd::Graph& graph) {
  return detail::prepared(detail::GraphAccess::nodes(graph), {});
}

void check_within(const sd::HostTensor<double>& actual, const test::RandomGraph::Tensor& expected,
                  sd::DataType type, const sd::Policy& policy = {}) {
  auto allowance = test::Allowance::rounding(expected.values, type, policy, expected.roundings);
  allowance.relative = 0;
  test::check_judgement(test::judge(actual, expected.values, allowance));
}

void check_on_gpu(const sd::Context& gpu, const test::RandomGraph& random,
                  const sd::Policy& policy) {
  const sd::FusedGraph built = random.graph.policy(policy).build(gpu);
  INFO(built.explain());
  std::vector<test::Guarded> inputs, outputs;
  std::vector<sd::AnyView> read, written;
  for (const auto& x : random.inputs)
    read.push_back(
        inputs.emplace_back(gpu, random.type, x.symbol.layout(), random.alignment, x.values)
            .view());
  for (const auto& y : random.outputs)
    written.push_back(
        outputs.emplace_back(gpu, random.type, y.symbol.layout(), random.alignment).view());

  built.forward(read, written);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    check_within(outputs[i].fetch(), random.outputs[i], random.type, policy);
  for (const test::Guarded& x : inputs) test::check_equal(x.fetch(), x.initial());
}

TEST_CASE("random graphs match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep(graphs / 2, [&](test::Random& random) {
    const bool tuned = random.problem() % 25 == 0;
    const sd::Policy policy =
        sd::Policy().tuning_budget(std::chrono::milliseconds(100)).tuned(tuned);
    check_on_gpu(gpu, test::RandomGraph(random, &gpu), policy);
  });
}

TEST_CASE("a random graph's own reference is its operations', also with its norms folded",
          "[sweep]") {
  test::sweep(graphs, [](test::Random& random) {
    const test::RandomGraph drawn(random);
    std::vector<sd::HostTensor<double>> inputs;
    for (const auto& x : drawn.inputs) inputs.push_back(x.values);

    const auto plain = sd::reference::forward(drawn.graph, inputs);
    const auto folded = detail::HostGraph::run(prepared(drawn.graph), inputs);
    for (std::size_t i = 0; i < drawn.outputs.size(); ++i) {
      check_within(plain.at(i), drawn.outputs[i], sd::DataType::float64);
      check_within(folded.at(i), drawn.outputs[i], drawn.type);
    }
  });
}

TEST_CASE("random graphs hold 13 kinds of operation, and every operand of attention") {
  std::set<std::string> kinds, operands;
  const auto collect = [&](test::Random& random) {
    const detail::GraphNodes graph = prepared(test::RandomGraph(random).graph);
    for (const detail::Piece& piece : detail::cut(graph)) {
      for (const detail::NodeId id : piece) {
        const detail::Definition& definition = *graph.nodes[id].definition;
        kinds.insert(typeid(definition).name());
      }
      const detail::Node& first = graph.nodes[piece.front()];
      if (first.label != "attention") continue;
      for (const detail::Edge& edge : first.operands) operands.insert(edge.name);
    }
  };
  test::sweep(graphs, collect, /*resizable=*/false);
  CHECK(kinds.size() == 13);
  for (const char* name : {"bias", "mask", "query_lengths", "key_lengths"})
    CHECK(operands.count(name) == 1);
}

TEST_CASE("random graphs have a plan on an H100", "[sweep]") {
  const sd::GpuProfile profile = sd::GpuProfile::h100();
  test::sweep(graphs, [&](test::Random& random) {
    const sd::Report report = test::RandomGraph(random).graph.check(profile);
    INFO(report);
    CHECK(report.ok());
  });
}

std::vector<detail::PieceCall> piece_calls(const detail::GraphNodes& graph,
                                           const std::vector<detail::Piece>& pieces) {
  std::vector<detail::PieceCall> calls;
  calls.reserve(pieces.size());
  for (const detail::Piece& piece : pieces)
    calls.push_back(detail::PieceWriter::write(graph, piece, 16));
  return calls;
}

TEST_CASE("the kernels of random graphs compile", "[sweep]") {
  std::set<std::string> compiled;
  test::sweep(12, [&](test::Random& random) {
    const detail::GraphNodes graph = prepared(test::RandomGraph(random).graph);
    for (detail::PieceCall& call : piece_calls(graph, detail::cut(graph))) {
      call.definition.routes().resize(1);
      test::compile_kernels({call.definition}, compiled);
    }
  });
}

TEST_CASE("no piece of a random graph overwrites what a later one reads", "[sweep]") {
  test::sweep(graphs, [](test::Random& random) {
    const detail::GraphNodes graph = prepared(test::RandomGraph(random).graph);
    const std::vector<detail::Piece> pieces = detail::cut(graph);
    const std::vector<detail::PieceCall> calls = piece_calls(graph, pieces);
    const detail::Intermediates memory(graph, calls);

    std::vector<detail::ValueId> holder(memory.bytes(), graph.values.size());
    const auto bytes_of = [&](detail::ValueId id) {
      return gsl::span(holder).subspan(memory.offset_of(id),
                                       detail::span_bytes(graph[id].type, graph[id].layout));
    };
    const auto check_reads = [&](const detail::PieceCall& call, bool after_the_write) {
      for (std::size_t i = 0; i < call.operands.size(); ++i) {
        const detail::Parameter& parameter = call.definition.parameters()[i];
        const detail::ValueId owner = graph.owner(call.operands[i]);
        if (parameter.access != detail::Access::read || !memory.holds(owner) ||
            (after_the_write && parameter.may_be_output))
          continue;
        const auto bytes = bytes_of(owner);
        CHECK(std::all_of(bytes.begin(), bytes.end(), [&](auto one) { return one == owner; }));
      }
    };
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const detail::ValueId result = graph.nodes[pieces[i].back()].results[0].value;
      check_reads(calls[i], false);
      if (memory.holds(result)) std::fill(bytes_of(result).begin(), bytes_of(result).end(), result);
      check_reads(calls[i], true);
    }
  });
}

}  // namespace graph_sweep_test
