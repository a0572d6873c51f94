#include <safednn/detail/planner/call_definition.hpp>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace embedding_test {

TEST_CASE("an embedding's reference takes rows, and gives NaN outside the table") {
  const auto spec = sd::embedding<float>().indices({2, 2}).table({3, 2}).spec();
  const auto y = sd::reference::forward(spec, sd::HostTensor<std::int32_t>({2, 2}, {2, 0, 3, -1}),
                                        sd::HostTensor<float>({3, 2}, {1, 2, 3, 4, 5, 6}));
  REQUIRE(y.shape() == sd::Shape{2, 2, 2});
  const std::vector<float> first(y.values().begin(), y.values().begin() + 4);
  CHECK(first == std::vector<float>{5, 6, 1, 2});
  for (const float value : y.values().subspan(4)) CHECK(std::isnan(value));
}

TEST_CASE("an embedding refuses float indices, and a table that is no matrix") {
  const auto builder = sd::embedding<float>().indices({4}).table({3, 2});
  CHECK_REFUSED(builder.indices<float>({4}).spec(), sd::InvalidArgument, "hold float", "int32_t");
  CHECK_REFUSED(builder.table({6}).spec(), sd::InvalidArgument, "[6]", "(rows,width)");
}

TEST_CASE("an embedding's kernel compiles") {
  std::set<std::string> compiled;
  const auto builder = sd::embedding<sd::half>().table({9, 16});
  for (const auto& one : {builder.indices({2, 3}), builder.indices<std::int64_t>(sd::Shape())})
    test::compile_kernels(sd::detail::calls_of(one.spec()), compiled);
  CHECK(compiled.size() == 2);
}

TEST_CASE("embeddings of any strides match the reference", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  for (int i = 0; i < 16; ++i) {
    const sd::DataType type = random.float_type();
    const sd::Shape rows{random.between(1, 9), random.pick({1, 5, 16})};
    const auto ids = random.integers<std::int64_t>(
        random.pick<sd::Shape>({{}, {7}, {3, 4}, {0, 2}}), 0, rows[0] - 1);

    const auto layout = [&](const sd::Shape& shape) {
      return random.one_in(2) ? random.any_strides(shape, false) : sd::Layout(shape);
    };
    const auto indices = gpu.upload(ids, layout(ids.shape()));
    const test::Guarded table(gpu, type, layout(rows), 16, random);
    const auto builder =
        sd::embedding(type).indices<std::int64_t>(indices.layout()).table(table.view().layout());
    const auto embedding = builder.output(layout(builder.spec().output().shape())).build(gpu);
    INFO(embedding.spec());
    const test::Guarded y(gpu, type, embedding.spec().output());
    embedding.forward(indices, table.view(), y.view());
    CHECK(sd::compare(y.fetch(), sd::reference::forward(embedding.spec(), ids, table.initial()), 0)
              .ok());
  }
}

TEST_CASE("an index outside the table reads nothing, and spoils only its row", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto ids = gpu.upload(sd::HostTensor<std::int32_t>({3}, {-1, 1 << 30, 1}));
  const auto embedding = sd::embedding<float>().indices({3}).table({2, 1}).build(gpu);
  const auto rows = embedding(ids, gpu.upload(sd::HostTensor<float>({2, 1}, {4, 5})));
  CHECK_REFUSED(gpu.download(rows), sd::InvalidArgument, "indices", "from 0 to 1");
  const auto y = gpu.download(rows);
  CHECK(std::isnan(y.at({0, 0})));
  CHECK(std::isnan(y.at({1, 0})));
  CHECK(y.at({2, 0}) == 5);
}

}  // namespace embedding_test
