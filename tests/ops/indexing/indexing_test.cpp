// The reference's values are PyTorch's, or ONNX's where PyTorch has no such setting.

#include <limits>

#include "ops/indexing/trials.hpp"
#include "support/kernels.hpp"

namespace indexing_test {

using sd::InvalidArgument;
using sd::reference::backward;
using sd::reference::forward;
using test::check_equal;
using Values = sd::HostTensor<double>;
using Indices = sd::HostTensor<std::int64_t>;

Values counting(const sd::Shape& shape) {
  Values values(shape);
  double next = 0;
  for (double& value : values.values()) value = ++next;
  return values;
}

TEST_CASE("a gather takes slices, and its gradient sums duplicates") {
  const auto builder = sd::gather<double>().input({2, 3}).axis(-1);
  const auto spec = builder.indices({2, 2}).spec();
  const Indices indices({2, 2}, {2, -3, -1, 1});
  check_equal(forward(spec, counting({2, 3}), indices),
              Values({2, 2, 2}, {3, 1, 3, 2, 6, 4, 6, 5}));
  check_equal(backward(spec, indices, counting({2, 2, 2})), Values({2, 3}, {2, 4, 4, 6, 8, 12}));
  check_equal(forward(builder.indices(sd::Shape()).spec(), counting({2, 3}), Indices({}, {1})),
              Values({2}, {2, 5}));
}

TEST_CASE("a gather of elements takes indices that are smaller than its input") {
  const auto spec = sd::gather_elements<double>().input({2, 3}).indices({3, 2}).axis(0).spec();
  const Indices indices({3, 2}, {1, 0, 1, -1, 0, 1});
  check_equal(forward(spec, counting({2, 3}), indices), Values({3, 2}, {4, 2, 4, 5, 1, 5}));
  check_equal(backward(spec, indices, counting({3, 2})), Values({2, 3}, {5, 2, 0, 4, 10, 0}));
}

TEST_CASE("a scatter keeps the last of its duplicates, or adds them") {
  const auto builder = sd::scatter_elements<double>().input({2, 3}).indices({1, 4}).axis(1);
  const Indices indices({1, 4}, {2, 0, -1, 2});
  const Values x = counting({2, 3}), updates({1, 4}, {10, 20, 30, 40});
  check_equal(forward(builder.spec(), x, indices, updates), Values({2, 3}, {20, 2, 40, 4, 5, 6}));
  check_equal(forward(builder.add().spec(), x, indices, updates),
              Values({2, 3}, {21, 2, 83, 4, 5, 6}));
}

TEST_CASE("a cumulative sum runs either way, with or without its own element") {
  const auto rows = sd::cumulative_sum<double>().input({2, 3}).axis(1);
  const Values x = counting({2, 3});
  check_equal(forward(rows.spec(), x), Values({2, 3}, {1, 3, 6, 4, 9, 15}));
  check_equal(forward(rows.axis(0).spec(), x), Values({2, 3}, {1, 2, 3, 5, 7, 9}));
  check_equal(backward(rows.spec(), x), Values({2, 3}, {6, 5, 3, 15, 11, 6}));

  const auto row = rows.input({5}).axis(0);
  check_equal(forward(row.exclusive().spec(), counting({5})), Values({5}, {0, 1, 3, 6, 10}));
  check_equal(forward(row.reverse().spec(), counting({5})), Values({5}, {15, 14, 12, 9, 5}));
  check_equal(forward(row.exclusive().reverse().spec(), counting({5})),
              Values({5}, {14, 12, 9, 5, 0}));
}

TEST_CASE("the indexing references wrap integers, and keep all 64 bits") {
  const auto bytes = sd::cumulative_sum<std::int8_t>().input({3}).axis(0).spec();
  check_equal(forward(bytes, Values({3}, {100, 100, 100})), Values({3}, {100, -56, 44}));

  using Limits = std::numeric_limits<std::int64_t>;
  const Indices x({3}, {Limits::max() - 2, 1, 3});
  CHECK(forward(sd::cumulative_sum<std::int64_t>().input({3}).axis(0).spec(), x).values() ==
        std::vector{Limits::max() - 2, Limits::max() - 1, Limits::min() + 1});
  const Indices close({2}, {Limits::max() - 1, Limits::max()});
  CHECK(forward(sd::top_k<std::int64_t>().input({2}).k(1).spec(), close).indices.at({0}) == 1);
}

TEST_CASE("a top k is sorted, with NaN as the largest and ties by their index") {
  const auto spec = sd::top_k<double>().input({3, 3}).k(2).axis(0).spec();
  const auto top = forward(spec, Values({3, 3}, {1, 9, 4, 7, 2, 8, 3, 5, 6}));
  check_equal(top.values, Values({2, 3}, {7, 9, 8, 3, 5, 6}));
  check_equal(top.indices, Indices({2, 3}, {1, 0, 1, 2, 2, 2}));
  check_equal(backward(spec, top.indices, counting({2, 3})),
              Values({3, 3}, {0, 2, 0, 1, 0, 3, 4, 5, 6}));

  const auto sort = sd::top_k<double>().input({7}).k(7);
  const Values x({7}, {1, NAN, 3, -0.0, 3, 0, -HUGE_VAL});
  check_equal(forward(sort.spec(), x).indices, Indices({7}, {1, 2, 4, 0, 3, 5, 6}));
  check_equal(forward(sort.smallest().spec(), x).indices, Indices({7}, {6, 3, 5, 0, 2, 4, 1}));
  CHECK(forward(sort.k(0).spec(), x).values.shape() == sd::Shape{0});
}

TEST_CASE("the indexing references throw for an index that is out of range") {
  const Indices index({1}, {GENERATE(as<std::int64_t>(), 3, -4)});
  const Values x = counting({3}), one = counting({1});
  const auto gather = sd::gather<double>().input({3}).indices({1}).axis(0).spec();
  const auto scatter = sd::scatter_elements<double>().input({3}).indices({1}).axis(0).spec();
  CHECK_REFUSED(forward(gather, x, index), InvalidArgument, "indices", "from -3 to 2");
  CHECK_REFUSED(backward(gather, index, one), InvalidArgument, "from -3 to 2");
  CHECK_REFUSED(forward(scatter, x, index, one), InvalidArgument, "from -3 to 2");
  CHECK_REFUSED(backward(sd::top_k<double>().input({3}).k(1).spec(), index, one), InvalidArgument,
                "from -3 to 2");
}

TEST_CASE("the indexing operations refuse what does not belong together") {
  const auto gather = sd::gather<float>().input({4, 5});
  CHECK_REFUSED(gather.axis(0).spec(), InvalidArgument, "gather: ", ".indices(");
  CHECK_REFUSED(gather.indices({3}).spec(), InvalidArgument, ".axis(");
  CHECK_REFUSED(gather.indices({3}).axis(2).spec(), InvalidArgument, "no axis 2");
  CHECK_REFUSED(gather.indices<std::uint8_t>({3}).axis(0).spec(), InvalidArgument, "hold uint8_t",
                "int32_t or int64_t");
  CHECK_REFUSED(gather.indices({1, 1, 1, 1, 1, 1, 1, 1}).axis(0).spec(), InvalidArgument,
                "output of rank 9");
  CHECK_REFUSED(gather.input({0, 5}).indices({3}).axis(0).spec(), InvalidArgument,
                "no index is in range");
  CHECK(gather.input({0, 5}).indices({0}).axis(0).spec().output() == sd::Layout{0, 5});

  const auto elements = sd::gather_elements<std::int32_t>().input({4, 5}).axis(1);
  CHECK_REFUSED(elements.indices({4}).spec(), InvalidArgument, "gather_elements: ", "in rank");
  CHECK_REFUSED(elements.indices({5, 9}).spec(), InvalidArgument, "on axis 0", "only on axis 1");
  CHECK_REFUSED(elements.indices({4, 9}).training().spec(), InvalidArgument, "no gradients");

  const auto scatter = sd::scatter_elements<float>().input({4, 5}).indices({4, 2}).axis(1);
  CHECK_REFUSED(scatter.updates({4, 3}).spec(), InvalidArgument, "one update for each index");
  CHECK_REFUSED(scatter.training().spec(), InvalidArgument, "Leave out training()");

  CHECK_REFUSED(sd::cumulative_sum<float>().input({4}).spec(), InvalidArgument, ".axis(");

  const auto top = sd::top_k<float>().input({4, 5});
  CHECK_REFUSED(top.spec(), InvalidArgument, "top_k: ", ".k(");
  CHECK_REFUSED(top.k(6).spec(), InvalidArgument, "k(6)", "from 0 to 5");
  CHECK_REFUSED(top.k(-1).axis(0).spec(), InvalidArgument, "from 0 to 4");
  CHECK_REFUSED(top.k(2).indices({4, 5}).spec(), InvalidArgument, "indices", "[4,2]");
}

TEST_CASE("the policy and the sizes pick the indexing routes") {
  const auto route_of = [](const auto& builder, const sd::Policy& policy, std::size_t call = 0) {
    return builder.policy(policy).check(sd::GpuProfile::h100()).plans.at(call).route;
  };
  const sd::Policy steady = sd::Policy().deterministic(), bare = sd::Policy().workspace_limit(0);
  const auto gather = sd::gather<sd::half>().input({50, 8}).indices({100}).axis(0).training();
  CHECK(route_of(gather, {}, 1) == "with atomics");
  CHECK(route_of(gather, steady, 1) == "sorted");
  CHECK(route_of(gather, bare, 1) == "direct");
  CHECK(route_of(gather.indices({16}), {}, 1) == "direct");

  const auto scatter = sd::scatter_elements<std::int32_t>().input({50}).indices({100}).axis(0);
  CHECK(route_of(scatter, steady) == "claimed");
  CHECK(route_of(scatter, bare) == "direct");
  CHECK(route_of(scatter.add(), steady) == "with atomics");

  const auto sum = sd::cumulative_sum<float>().input({2, 1 << 20}).axis(1);
  CHECK(route_of(sum, steady) == "in segments");
  CHECK(route_of(sum, bare) == "direct");
  CHECK(route_of(sum.input({4096, 1 << 14}), {}) == "direct");

  const auto top = sd::top_k<float>().input({150000}).k(50);
  CHECK(route_of(top, steady) == "sorted");
  CHECK(route_of(top, bare) == "direct");
  CHECK(route_of(top.input({2048}), bare) == "sorted");
}

/// Those of each call's first route.
template <class Builder>
std::vector<std::string> sources_of(const Builder& builder) {
  std::vector<std::string> sources;
  for (const sd::detail::CallDefinition& call : sd::detail::calls_of(builder.spec())) {
    sd::detail::Route route{sd::Policy()};
    call.routes().front().write(route);
    for (const auto& step : route.steps())
      sources.push_back(dynamic_cast<const sd::detail::KernelStep&>(*step).call().source());
  }
  return sources;
}

TEST_CASE("a new batch size needs no new indexing kernel") {
  const auto sources_for = [](std::int64_t n) {
    return std::vector{
        sources_of(sd::gather<sd::half>().input({900, 64}).indices({n, 32}).axis(0).training()),
        sources_of(sd::scatter_elements<float>().input({n, 64}).indices({n, 32}).axis(1)),
        sources_of(sd::cumulative_sum<float>().input({n, 100, 64}).axis(1)),
        sources_of(sd::top_k<float>().input({n, 8400}).k(300).training())};
  };
  const bool are_alike = sources_for(2) == sources_for(77);
  CHECK(are_alike);
}

TEST_CASE("the indexing kernels compile, also past 2^31 elements") {
  std::set<std::string> compiled;
  for (const indexing_trials::Trial& trial : indexing_trials::chosen_trials())
    test::compile_kernels({trial.call}, compiled);
  const auto compile = [&](const auto& builder) {
    test::compile_kernels(sd::detail::calls_of(builder.spec()), compiled);
  };
  const sd::Shape large{std::int64_t{1} << 32};
  const auto scatter = sd::scatter_elements<std::int64_t>().input(large).indices(large).axis(0);
  compile(sd::gather<std::uint8_t>().input(large).indices(large).axis(0));
  compile(scatter);
  compile(scatter.add());
  compile(sd::cumulative_sum<std::uint8_t>().input(large).axis(0));
  compile(sd::top_k<float>().input(large).k(3));
}

TEST_CASE("the indexing operations run in a graph, where a gather takes in the chain after it") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({3, 4}), ids = g.input<std::int64_t>({2});
  const sd::Symbol rows = g.apply(sd::gather<float>().axis(0), x, ids) + g.input<float>({4});
  const auto top = g.apply_all(sd::top_k<float>().k(2), rows);
  const sd::Symbol sums = g.apply(sd::cumulative_sum<float>().axis(1), top[0]);
  g.output(g.apply(sd::scatter_elements<float>().axis(1), x, top[1], sums));
  check_equal(forward(g, {counting({3, 4}), Values({2}, {-1, 0}), Values({4}, {9, 0, 0, 0})})[0],
              Values({3, 4}, {18, 2, 3, 30, 10, 6, 7, 14, 9, 10, 11, 12}));
  const sd::Report report = g.check(sd::GpuProfile::h100());
  CHECK(report.ok());
  CHECK_THAT(sd::detail::message(report), ContainsSubstring("gather, and the chain"));
  CHECK_REFUSED(g.apply(sd::gather<float>().axis(0), ids, x), InvalidArgument, "hold float");

  const auto call =
      sd::detail::calls_of(sd::gather<sd::half>().input({3, 8}).indices({2}).axis(0).spec())[0];
  sd::detail::Route route{sd::Policy()};
  call.routes().front().write(route);
  const sd::detail::TensorRef y = call.tensor_named("y");
  route.add_sequel({"x0 * x1 + x2", {y.as({2, 1}), y.as(sd::Layout::strided({8}, {2}))}}, y);
  REQUIRE(route.steps().size() == 1);
  const auto& step = dynamic_cast<const sd::detail::KernelStep&>(*route.steps()[0]);
  CHECK_THAT(sd::detail::Compiler().compile(step.call().source(), 90), StartsWith("\177ELF"));
}

}  // namespace indexing_test
