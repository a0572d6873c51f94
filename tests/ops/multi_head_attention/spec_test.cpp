#include "safednn/ops/multi_head_attention.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "support/catch.hpp"

namespace multi_head_attention_spec_test {

namespace sd = safednn;
using sd::InvalidArgument;
using sd::Layout;
using sd::Projection;
using sd::Shape;
using sd::detail::message;
using Shapes = std::vector<Shape>;

auto layer() { return sd::multi_head_attention<float>().query({2, 5, 24}).heads(4); }

TEST_CASE("a layer needs a query of rank 3 and a number of heads", "[specs]") {
  const auto none = sd::multi_head_attention<float>();
  CHECK_REFUSED(none.heads(4).spec(), InvalidArgument, "multi_head_attention", "no query");
  CHECK_REFUSED(none.query({2, 5, 24}).spec(), InvalidArgument, "no heads");
  CHECK_REFUSED(layer().query({5, 24}).spec(), InvalidArgument, "rank 2", "(B,S,E)");
}

TEST_CASE("a layer's heads share the query's width unless given a size", "[specs]") {
  const auto spec = layer().spec();
  CHECK(spec.key_heads() == 4);
  CHECK(spec.head_size() == 6);
  CHECK(spec.value_head_size() == 6);
  CHECK_REFUSED(layer().heads(5).spec(), InvalidArgument, "width of 24", "5 heads",
                ".head_size(n)");
  const auto sized = layer().heads(5).head_size(16).spec();
  CHECK(sized.value_head_size() == 16);
  CHECK(sized.scores().scale() == 0.25);
  CHECK(sized.output() == Layout{2, 5, 24});
}

TEST_CASE("a layer's counts and sizes are positive, and cannot overflow", "[specs]") {
  constexpr std::int64_t most = (std::int64_t{1} << 31) - 1;
  CHECK_REFUSED(layer().heads(0).spec(), InvalidArgument, "heads(0) is out of range");
  CHECK_REFUSED(layer().key_heads(0).spec(), InvalidArgument, "key_heads(0)");
  CHECK_REFUSED(layer().head_size(-1).spec(), InvalidArgument, "head_size(-1)");
  CHECK_REFUSED(layer().value_head_size(0).spec(), InvalidArgument, "value_head_size(0)");
  CHECK_REFUSED(layer().output_size(most + 1).spec(), InvalidArgument, "output_size(2147483648)");
  CHECK_REFUSED(layer().heads(most).head_size(most).spec(), InvalidArgument, "64 bits");
}

TEST_CASE("a layer's key heads must divide its heads", "[specs]") {
  CHECK_REFUSED(layer().key_heads(3).spec(), InvalidArgument, "key_heads(3)", "heads(4)");
  CHECK_REFUSED(layer().key_heads(8).spec(), InvalidArgument, "does not divide");
}

TEST_CASE("a residual needs an output as wide as the query", "[specs]") {
  CHECK(layer().residual().output_size(24).spec().has_residual());
  CHECK_REFUSED(layer().residual().output_size(8).spec(), InvalidArgument, "residual()", "size 8");
}

TEST_CASE("a layer's key defaults to its query, and its value to its key", "[specs]") {
  CHECK(layer().spec().input_count() == 1);
  CHECK(layer().spec().source_of(Projection::value) == 0);
  const auto cross = layer().key({2, 7, 10});
  CHECK(cross.spec().input_count() == 2);
  CHECK(cross.spec().value() == Layout{2, 7, 10});
  CHECK(cross.spec().source_of(Projection::value) == 1);
  CHECK(cross.value({2, 7, 3}).spec().source_of(Projection::value) == 2);
  CHECK_REFUSED(cross.value({2, 6, 3}).spec(), InvalidArgument, "7 positions", "has 6");
  CHECK_REFUSED(layer().key({3, 7, 10}).spec(), InvalidArgument, "batch of 3");
}

TEST_CASE("a sequence-first query gives a sequence-first output", "[specs]") {
  CHECK(layer().query(Layout{5, 2, 24}.permuted({1, 0, 2})).output_size(8).spec().output() ==
        Layout{5, 2, 8}.permuted({1, 0, 2}));
}

TEST_CASE("each projection's weight is (outputs, inputs)", "[specs]") {
  const auto spec = layer()
                        .key({2, 7, 10})
                        .value({2, 7, 11})
                        .key_heads(2)
                        .head_size(8)
                        .value_head_size(3)
                        .output_size(9)
                        .spec();
  CHECK(spec.stored_weights() == Shapes{{32, 24}, {16, 10}, {6, 11}, {9, 12}});
  CHECK(spec.heads_of(Projection::query) == Shape{2, 4, 5, 8});
  CHECK(spec.heads_of(Projection::key) == Shape{2, 2, 7, 8});
  CHECK(spec.heads_of(Projection::value) == Shape{2, 2, 7, 3});
  CHECK(spec.heads_of(Projection::output) == Shape{2, 4, 5, 3});
  CHECK(spec.scores().shape() == Shape{2, 4, 5, 7});
}

TEST_CASE("weights are packed when all inputs have one width", "[specs]") {
  const auto spec = layer().key({2, 7, 24}).key_heads(2).spec();
  CHECK(spec.stored_weights() == Shapes{{48, 24}, {24, 24}});
  CHECK(spec.packed_row(Projection::key) == 24);
  CHECK(spec.packed_row(Projection::value) == 36);
  CHECK_FALSE(layer().value({2, 5, 8}).spec().packs_weights());
}

TEST_CASE("either of a layer's dropouts needs a seed", "[specs]") {
  CHECK_FALSE(layer().spec().has_dropout());
  CHECK(layer().dropout(0.5).seed(1).spec().has_dropout());
  CHECK(layer().output_dropout(0.5).seed(1).spec().has_dropout());
  CHECK_REFUSED(layer().dropout(0.5).spec(), InvalidArgument, ".seed(n)");
  CHECK_REFUSED(layer().output_dropout(0.5).spec(), InvalidArgument, "output_dropout(0.5) needs");
  CHECK_REFUSED(layer().output_dropout(1).seed(1).spec(), InvalidArgument, "out of range");
}

TEST_CASE("a layer prints every setting, and keeps them when given weights", "[specs]") {
  const auto all = layer()
                       .key({2, 7, 10})
                       .value({2, 7, 11})
                       .key_heads(2)
                       .value_head_size(3)
                       .projection_bias()
                       .residual()
                       .output_dropout(0.5)
                       .seed(1)
                       .scale(2);
  CHECK(message(all.weights(sd::init::xavier(1)).spec()) ==
        "multi_head_attention<float>: query [2,5,24], key [2,7,10], value [2,7,11], 4 heads of 6, "
        "2 key heads, value heads of 3, separate weights, projection biases, residual, "
        "output dropout 0.5, output [2,5,24], scale 2");
}

TEST_CASE("weights that come with biases turn the projection biases on", "[specs]") {
  const auto xavier = sd::init::xavier(1);
  CHECK(layer()
            .weights(xavier.weights<float>(layer().projection_bias().spec()))
            .spec()
            .has_projection_bias());
  CHECK_FALSE(layer().weights(xavier.weights<float>(layer().spec())).spec().has_projection_bias());
}

TEST_CASE("an initialiser's weights reach both of its bounds, and pass neither", "[specs]") {
  const auto spec = layer().head_size(32).spec();
  const auto check = [](const sd::HostLinear<double>& part, double fan) {
    const auto values = part.weight.values();
    const auto range = std::minmax_element(values.begin(), values.end());
    CHECK_THAT(*range.first / std::sqrt(6 / fan), WithinAbs(-0.995, 0.005));
    CHECK_THAT(*range.second / std::sqrt(6 / fan), WithinAbs(0.995, 0.005));
  };
  const auto xavier = sd::init::xavier(1).weights<double>(spec);
  const auto kaiming = sd::init::kaiming(1).weights<double>(spec);
  for (const Projection projection : sd::projections) {
    CAPTURE(projection);
    check(xavier[projection], 24 + 128);
    check(kaiming[projection], projection == Projection::output ? 128 : 24);
  }
}

TEST_CASE("an initialiser's weights depend on its seed, and differ by projection", "[specs]") {
  const auto values = [](std::uint64_t seed, Projection projection) {
    auto weights = sd::init::xavier(seed).weights<float>(layer().spec());
    return sd::HostTensor<float>(weights[projection].weight).values();
  };
  CHECK(values(1, Projection::key) == values(1, Projection::key));
  CHECK(values(1, Projection::key) != values(2, Projection::key));
  CHECK(values(1, Projection::key) != values(1, Projection::value));
}

TEST_CASE("an initialiser's biases are zero", "[specs]") {
  const auto weights =
      sd::init::kaiming(1).weights<float>(layer().output_size(3).projection_bias().spec());
  CHECK(sd::HostTensor<float>(weights[Projection::output].bias.value()).values() ==
        std::vector<float>(3));
}

}  // namespace multi_head_attention_spec_test
