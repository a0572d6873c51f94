#include "safednn/ops/attention.hpp"

#include <cstdint>
#include <limits>
#include <utility>

#include "support/catch.hpp"

namespace attention_spec_test {

namespace sd = safednn;
using sd::Diagonal;
using sd::InvalidArgument;
using sd::Layout;
using sd::detail::message;
using Keys = std::pair<std::int64_t, std::int64_t>;

template <class T = float>
auto attention() {
  return sd::attention<T>().query({2, 4, 5, 16}).key({2, 2, 7, 16}).value({2, 2, 7, 8});
}

Keys seen(const sd::AttentionBuilder<float>& builder, std::int64_t row, std::int64_t queries = 5,
          std::int64_t keys = 7) {
  const sd::Scores::Range range = builder.spec().scores().visible(row, queries, keys);
  return range.first < range.end ? Keys{range.first, range.end} : Keys{};
}

TEST_CASE("attention needs a query, a key and a value", "[specs]") {
  const Layout x{1, 1, 2, 8};
  const auto none = sd::attention<float>();
  CHECK_REFUSED(none.key(x).value(x).spec(), InvalidArgument, "attention", "no query");
  CHECK_REFUSED(none.query(x).value(x).spec(), InvalidArgument, "no key");
  CHECK_REFUSED(none.query(x).key(x).spec(), InvalidArgument, "no value");
}

TEST_CASE("attention's inputs have rank 4, and only their batch may be empty", "[specs]") {
  CHECK_REFUSED(attention().query({2, 5, 16}).spec(), InvalidArgument, "query [2,5,16] has rank 3",
                "(B,H,S,D)");
  CHECK_REFUSED(attention().value({2, 2, 7, 8, 1}).spec(), InvalidArgument, "value", "rank 5");
  CHECK_REFUSED(attention().key({2, 0, 7, 16}).spec(), InvalidArgument, "key",
                "extent 0 on axis 1");
  const Layout empty{0, 1, 2, 8};
  CHECK(attention().query(empty).key(empty).value(empty).spec().output() == empty);
}

TEST_CASE("attention's inputs must agree with each other", "[specs]") {
  CHECK_REFUSED(attention().key({1, 2, 7, 16}).spec(), InvalidArgument, "batch of 1", "has 2");
  CHECK_REFUSED(attention().value({3, 2, 7, 8}).spec(), InvalidArgument, "value", "batch of 3");
  CHECK_REFUSED(attention().value({2, 2, 6, 8}).spec(), InvalidArgument, "7 positions", "has 6");
  CHECK_REFUSED(attention().key({2, 2, 7, 8}).spec(), InvalidArgument, "head size of 16", "has 8");
  CHECK_REFUSED(attention().value({2, 1, 7, 8}).spec(), InvalidArgument, "2 heads", "has 1");
  CHECK_REFUSED(attention().query({2, 3, 5, 16}).spec(), InvalidArgument, "3 heads", "not divide");
}

TEST_CASE("attention's output has the query's order of axes and the value's size", "[specs]") {
  CHECK(attention().spec().output() == Layout{2, 4, 5, 8});
  const Layout interleaved = Layout::strided({2, 4, 5, 16}, {960, 16, 192, 1});
  const auto spec = attention().query(interleaved).spec();
  CHECK(spec.output() == Layout::strided({2, 4, 5, 8}, {160, 8, 32, 1}));
  CHECK(spec.output_gradient() == spec.output());
}

TEST_CASE("attention's output may have other strides, but no other shape or overlap", "[specs]") {
  const Layout gaps = Layout::strided({2, 4, 5, 8}, {400, 100, 20, 2});
  CHECK(attention().output(gaps).spec().output() == gaps);
  CHECK_REFUSED(attention().output({2, 4, 5, 16}).spec(), InvalidArgument, "makes it [2,4,5,8]");
  CHECK_REFUSED(attention().output(Layout{8}.broadcast_to(gaps.shape())).spec(), InvalidArgument,
                "output", "[0,0,0,1]");
}

TEST_CASE("attention's output gradient needs training, and may be a broadcast", "[specs]") {
  const Layout ones = Layout{1}.broadcast_to({2, 4, 5, 8});
  CHECK_REFUSED(attention().output_gradient(ones).spec(), InvalidArgument, ".training()");
  CHECK(attention().output_gradient(ones).training().spec().output_gradient() == ones);
  CHECK_REFUSED(attention().output_gradient({8}).training().spec(), InvalidArgument, "makes it");
}

TEST_CASE("the gradient of attention's input keeps its gaps, but not a broadcast", "[specs]") {
  const Layout gaps = Layout::strided({2, 4, 5, 16}, {960, 16, 192, 1});
  CHECK(sd::AttentionSpec::gradient_of(gaps) == gaps);
  CHECK(sd::AttentionSpec::gradient_of(Layout{16}.broadcast_to(gaps.shape())) ==
        Layout(gaps.shape()));
}

TEST_CASE("attention's alignment is a power of two that holds an element", "[specs]") {
  CHECK(attention<sd::half>().alignment(2).spec().alignment() == 2);
  CHECK_REFUSED(attention().alignment(2).spec(), InvalidArgument, "alignment(2)", "least 4");
}

TEST_CASE("the scale is finite, and follows the query's head size unless told", "[specs]") {
  using Limits = std::numeric_limits<double>;
  CHECK(attention().spec().scores().scale() == 0.25);
  CHECK(attention().scale(0).spec().scores().scale() == 0);
  CHECK_REFUSED(attention().scale(Limits::infinity()).spec(), InvalidArgument, "not finite");
  CHECK_REFUSED(attention().scale(Limits::quiet_NaN()).spec(), InvalidArgument, "not finite");
}

TEST_CASE("a causal query sees the keys up to its place on the chosen diagonal", "[specs]") {
  CHECK(seen(attention(), 1) == Keys{0, 7});
  CHECK(seen(attention().causal(), 1) == Keys{0, 2});
  CHECK(seen(attention().causal().causal(false), 1) == Keys{0, 7});
  const auto bottom_right = attention().causal(Diagonal::bottom_right);
  CHECK(seen(bottom_right, 1) == Keys{0, 4});
  CHECK(seen(bottom_right, 1, 2, 6) == Keys{0, 6});
  CHECK(seen(bottom_right, 1, 5, 3) == Keys{});
  CHECK(seen(attention(), 2, 2, 7) == Keys{});
}

TEST_CASE("a sliding window counts the query's own position, and cannot leave it out", "[specs]") {
  CHECK(seen(attention().sliding_window(1), 3) == Keys{3, 4});
  CHECK(seen(attention().sliding_window(3), 3) == Keys{1, 4});
  CHECK(seen(attention().sliding_window(1, 2), 3) == Keys{2, 6});
  CHECK(seen(attention().sliding_window(1, 2).causal(), 3) == Keys{2, 4});
  CHECK_REFUSED(attention().sliding_window(0).spec(), InvalidArgument, "own position");
  CHECK_REFUSED(attention().sliding_window(-1, 0).spec(), InvalidArgument, "own position");
  CHECK_REFUSED(attention().sliding_window(0, -1).causal().spec(), InvalidArgument, "own position");
}

TEST_CASE("a bound on the keys that hides none is dropped", "[specs]") {
  constexpr auto most = std::numeric_limits<std::int64_t>::max();
  const auto wide = attention().sliding_window(most, most).spec();
  CHECK_FALSE(wide.scores().keys_before().has_value());
  CHECK_FALSE(wide.scores().keys_after().has_value());
  CHECK(seen(attention().sliding_window(3, 5), 0) == Keys{0, 6});
  const auto one_query = attention().query({2, 4, 1, 16});
  CHECK_FALSE(one_query.causal(Diagonal::bottom_right).spec().scores().keys_after().has_value());
  CHECK(one_query.causal().spec().scores().keys_after().has_value());
}

TEST_CASE("a bias and a mask must broadcast to the scores", "[specs]") {
  const auto spec = attention().bias({2, 1, 1, 7}).mask({5, 7}).spec();
  CHECK(spec.scores().shape() == sd::Shape{2, 4, 5, 7});
  CHECK(spec.scores().bias().value() == Layout{2, 1, 1, 7});
  CHECK(spec.scores().mask().value() == Layout{5, 7});
  CHECK_REFUSED(attention().bias({2, 7}).spec(), InvalidArgument, "bias [2,7]", "[2,1,1,7]");
  CHECK_REFUSED(attention().mask({7, 5}).spec(), InvalidArgument, "mask [7,5]", "[2,4,5,7]");
}

TEST_CASE("a mask is boolean, or has the element type or its accumulator's", "[specs]") {
  const auto half = attention<sd::half>();
  CHECK(half.mask({7}).spec().scores().mask_type() == sd::DataType::uint8);
  CHECK(half.mask<sd::half>({7}).spec().scores().mask_type() == sd::DataType::float16);
  CHECK(half.mask<float>({7}).spec().scores().mask_type() == sd::DataType::float32);
  CHECK_REFUSED(half.mask<sd::bfloat16>({7}).spec(), InvalidArgument, "holds bfloat16", "or float");
  CHECK_REFUSED(half.mask<std::int32_t>({7}).spec(), InvalidArgument, "Use uint8_t");
}

TEST_CASE("attention's dropout needs a seed, and draws a number for each score", "[specs]") {
  CHECK_REFUSED(attention().dropout(0.5).spec(), InvalidArgument, "dropout(0.5)", ".seed(n)");
  CHECK_REFUSED(attention().dropout(1).seed(1).spec(), InvalidArgument, "dropout(1)", "range");
  CHECK(attention().dropout(0).spec().scores().draws() == 0);
  const Layout x{1, 1, 3, 8};
  CHECK(attention().query(x).key(x).value(x).dropout(0.5).seed(1).spec().scores().draws() == 12);
}

TEST_CASE("packed sequences have a batch of 1, and as many on both sides", "[specs]") {
  const auto packed = attention().query({1, 4, 50, 16}).key({1, 2, 70, 16}).value({1, 2, 70, 8});
  const auto both = packed.query_offsets(3).key_offsets(3);
  CHECK(both.causal().spec().scores().sequences() == 3);
  CHECK(attention().query({1, 4, 50, 16}).query_offsets(2).spec().output() == Layout{1, 4, 50, 8});
  CHECK_REFUSED(attention().query_offsets(2).spec(), InvalidArgument, "batch of 2",
                "(1,H,tokens,D)");
  CHECK_REFUSED(packed.query_offsets(3).spec(), InvalidArgument, "3 sequence(s)",
                ".key_offsets(n)");
  CHECK_REFUSED(packed.key_offsets(3).spec(), InvalidArgument, ".query_offsets(n)");
  CHECK_REFUSED(packed.query_offsets(0).spec(), InvalidArgument, "query_offsets(0)");
  CHECK_REFUSED(both.mask({50, 70}).spec(), InvalidArgument, "no bias and no mask",
                "pad the batch");
}

TEST_CASE("a paged cache needs a table with a row for each sequence, and lengths", "[specs]") {
  const auto cache = attention().key({9, 2, 4, 16}).value({9, 2, 4, 8});
  const auto paged = cache.pages({2, 3}).key_lengths();
  CHECK(paged.spec().scores().shape() == sd::Shape{2, 4, 5, 12});
  CHECK_REFUSED(cache.pages({2, 3}).spec(), InvalidArgument, ".key_lengths()");
  CHECK_REFUSED(paged.pages({6}).spec(), InvalidArgument, "(sequences, pages for each)");
  CHECK_REFUSED(paged.pages({3, 2}).spec(), InvalidArgument, "2 sequence(s)", "rows for 3");
  CHECK_REFUSED(paged.value({8, 2, 4, 8}).spec(), InvalidArgument, "first extent");
  CHECK_REFUSED(paged.key_offsets(2).spec(), InvalidArgument, "both packed and in pages");
  CHECK_REFUSED(paged.training().spec(), InvalidArgument, "no gradient");
  CHECK_REFUSED(paged.causal().spec(), InvalidArgument, "bottom_right");
}

TEST_CASE("a soft cap, ALiBi and the bias's gradient are refused without what they need",
          "[specs]") {
  CHECK_REFUSED(attention().soft_cap(0).spec(), InvalidArgument, "soft_cap(0)", "leave it out");
  CHECK_REFUSED(attention().alibi().spec(), InvalidArgument, "5 queries", "7 keys", "bottom_right");
  CHECK_REFUSED(attention().training().bias_gradient().spec(), InvalidArgument, ".bias(layout)");
  CHECK_REFUSED(attention().bias({7}).bias_gradient().spec(), InvalidArgument, ".training()");
}

TEST_CASE("an attention prints every setting that it has", "[specs]") {
  CHECK(message(attention().spec()) ==
        "attention<float>: query [2,4,5,16], key [2,2,7,16], value [2,2,7,8], output [2,4,5,8], "
        "scale 0.25");
  CHECK_THAT(message(attention().sliding_window(1, 2).key_lengths().spec()),
             EndsWith("0.25, 1 keys before, 2 keys after, key lengths"));
  const auto all = attention()
                       .causal(Diagonal::bottom_right)
                       .bias({7})
                       .mask<float>({5, 7})
                       .query_lengths()
                       .dropout(0.5)
                       .seed(1)
                       .training();
  CHECK_THAT(message(all.spec()), EndsWith("0.25, causal, from the bottom right, bias [7], float "
                                           "mask [5,7], query lengths, dropout 0.5, training"));
}

}  // namespace attention_spec_test
