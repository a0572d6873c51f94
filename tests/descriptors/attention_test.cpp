#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/operands.hpp"

namespace attention_descriptor_test {
namespace {

static_assert(!std::is_copy_constructible_v<sd::SeqDataDescriptor<float>>);
static_assert(!std::is_copy_constructible_v<sd::DropoutDescriptor>);
static_assert(!std::is_copy_constructible_v<sd::AttentionDescriptor<float>>);
static_assert(!std::is_copy_constructible_v<sd::PackedAttentionWeights<float>>);
static_assert(std::is_move_constructible_v<sd::AttentionDescriptor<float>>);

template <class T = float>
auto eight_heads() {
  return sd::multi_head_attention<T>()
      .heads(8)
      .query({32, 10, 15})
      .head_size(15)
      .projection_bias()
      .scale(0.1);
}

auto small_layer() { return sd::multi_head_attention<float>().heads(2).query({3, 5, 8}); }

sd::Layout time_major(const sd::Shape& shape) {
  return sd::Layout{shape[1], shape[0], shape[2]}.permuted({1, 0, 2});
}

/// Small enough to keep the softmax from saturating, with biases that are not zero.
template <class T>
sd::HostAttentionWeights<T> drawn_weights(const sd::MultiHeadAttentionSpec& spec,
                                          test::Random& random) {
  sd::HostAttentionWeights<T> weights = sd::init::xavier(1).weights<T>(spec);
  for (const sd::Projection projection : sd::projections) {
    if (spec.has_projection_bias())
      weights[projection].bias = random.tensor<T>({spec.weight(projection)[0]});
  }
  return weights;
}

/// A problem with random operands, on the host and behind descriptors.
template <class T>
struct Layer {
  template <class Builder>
  Layer(const sd::Context& context, const Builder& builder)
      : gpu(context),
        attention(builder.descriptor(gpu)),
        spec(attention.spec()),
        host_weights(drawn_weights<T>(spec, random)),
        weights(gpu.handle(), gpu, attention),
        scratch(gpu, attention.workspace_bytes()) {
    weights.set(host_weights);
    for (std::size_t i = 0; i < spec.input_count(); ++i) {
      const sd::Layout& layout = spec.input(sd::projections[i]);
      host_inputs.push_back(random.tensor<T>(layout.shape()));
      inputs.push_back(gpu.upload(host_inputs.back(), layout));
    }
  }

  /// No `lengths` means full sequences.
  [[nodiscard]] sd::SeqDataDescriptor<T> describe(const sd::Layout& layout,
                                                  const std::vector<int>& lengths = {}) const {
    const auto builder = sd::seq_data<T>().shape(layout.shape()).time_major(!layout.is_packed());
    return (lengths.empty() ? builder : builder.lengths(lengths)).descriptor(gpu);
  }

  sd::HostTensor<double> run(const std::vector<int>& query_lengths = {},
                             const std::vector<int>& key_lengths = {}) {
    const test::Guarded y(gpu, spec.type(), spec.output());
    sd::multi_head_attention_forward(
        gpu.handle(), attention, weights, {describe(spec.query(), query_lengths), inputs[0]},
        {describe(spec.key(), key_lengths), inputs[spec.source_of(sd::Projection::key)]},
        {describe(spec.value(), key_lengths), inputs[spec.source_of(sd::Projection::value)]},
        {describe(spec.output(), query_lengths), y.view()}, sd::workspace(scratch));
    return y.fetch();
  }

  /// Puts NaN past the lengths of an input on the device.
  void spoil_padding(std::size_t input, const std::vector<int>& lengths) {
    const sd::View<T> all = inputs[input].view();
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      if (lengths[i] == all.shape()[1]) continue;
      const auto padding = all.slice(0, i, i + 1).slice(1, lengths[i], all.shape()[1]);
      gpu.upload_into(test::filled<T>(padding.shape(), std::nan("")), padding);
    }
  }

  [[nodiscard]] sd::HostTensor<double> expected(const sd::MultiHeadAttentionSpec& problem) const {
    return sd::reference::forward(problem, host_weights, host_inputs).template as<double>();
  }

  const sd::Context& gpu;
  test::Random random;
  sd::AttentionDescriptor<T> attention;
  sd::MultiHeadAttentionSpec spec;
  sd::HostAttentionWeights<T> host_weights;
  sd::PackedAttentionWeights<T> weights;
  sd::DeviceBuffer<std::byte> scratch;
  std::vector<sd::HostTensor<T>> host_inputs;
  std::vector<sd::Tensor<T>> inputs;
};

template <class T = float, class Builder>
void check_layer(const sd::Context& gpu, const Builder& builder) {
  INFO(builder.spec());
  const auto compare = [&] {
    Layer<T> layer(gpu, builder);
    const sd::HostTensor<double> expected = layer.expected(layer.spec);
    // Four tensors on the way are rounded to T.
    test::check_matches(layer.run(), expected, sd::data_type_of<T>, {},
                        4 * test::largest(expected));
  };
  CHECK_NOTHROW(compare());
}

/// The first `length` positions of one sequence, as a batch of one.
sd::HostTensor<float> sequence(const sd::HostTensor<float>& batch, std::int64_t index,
                               std::int64_t length) {
  const sd::Shape& shape = batch.shape();
  const float* const first = batch.values().data() + index * shape[1] * shape[2];
  return {{1, length, shape[2]}, std::vector<float>(first, first + length * shape[2])};
}

}  // namespace

TEST_CASE("eight heads of 15 through the descriptors match the reference", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  check_layer(sd::Context(), eight_heads());
}

TEST_CASE("the attention descriptors compute in half and in double", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  check_layer<sd::half>(gpu, eight_heads<sd::half>());
  check_layer<double>(gpu, eight_heads<double>());
}

TEST_CASE("the attention descriptors follow each of the layer's options", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto cross =
      small_layer().key({3, 7, 6}).value({3, 7, 9}).head_size(4).value_head_size(3).output_size(11);
  check_layer(gpu, small_layer());
  check_layer(gpu, small_layer().heads(1).projection_bias());
  check_layer(gpu, cross);
  check_layer(gpu, cross.projection_bias());
  check_layer(gpu, small_layer().causal());
  check_layer(gpu, cross.causal(sd::Diagonal::bottom_right));
  check_layer(gpu, small_layer().sliding_window(2));
  check_layer(gpu, small_layer().residual());
  check_layer(gpu, small_layer().residual().projection_bias());
  check_layer(gpu, small_layer().query(time_major({3, 5, 8})).key(time_major({3, 7, 6})));
}

TEST_CASE("each sequence attends within its length, and its padding becomes zero", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const bool is_time_major = GENERATE(false, true);
  const bool causal = GENERATE(false, true);
  CAPTURE(is_time_major, causal);
  const auto layout = [&](const sd::Shape& shape) {
    return is_time_major ? time_major(shape) : sd::Layout(shape);
  };
  const auto plain = small_layer().projection_bias().residual();
  const auto builder = causal ? plain.causal() : plain;
  const std::vector<int> queries{5, 1, 3};
  const std::vector<int> keys{2, 7, 4};
  Layer<float> layer(gpu, builder.query(layout({3, 5, 8})).key(layout({3, 7, 6})));

  sd::HostTensor<double> expected({3, 5, 8});
  for (std::size_t i = 0; i < queries.size(); ++i) {
    const auto q = sequence(layer.host_inputs[0], sd::Integer(i), queries[i]);
    const auto k = sequence(layer.host_inputs[1], sd::Integer(i), keys[i]);
    const auto alone = sd::reference::forward(builder.query(q.shape()).key(k.shape()).spec(),
                                              layer.host_weights, {q, k});
    std::copy(alone.values().begin(), alone.values().end(), &expected.values()[i * 5 * 8]);
  }
  test::check_matches(layer.run(queries, keys), expected, sd::DataType::float32);

  for (std::size_t i = 0; i < 2; ++i) layer.spoil_padding(i, i == 0 ? queries : keys);
  test::check_matches(layer.run(queries, keys), expected, sd::DataType::float32);
}

TEST_CASE("NaN past the lengths does not reach the output in half", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto builder = sd::multi_head_attention<sd::half>().heads(2).query({2, 8, 64});
  Layer<sd::half> layer(gpu, builder.key({2, 16, 64}).value({2, 16, 32}));
  const std::vector<int> queries{3, 8};
  const std::vector<int> keys{16, 5};
  const sd::HostTensor<double> clean = layer.run(queries, keys);
  for (std::size_t i = 0; i < 3; ++i) layer.spoil_padding(i, i == 0 ? queries : keys);
  test::check_matches(layer.run(queries, keys), clean, sd::DataType::float16);
}

TEST_CASE("described sequences outlive their descriptor", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Layer<float> layer(gpu, small_layer());
  const std::vector<int> lengths{5, 2, 4};
  sd::Tensor<float> y = gpu.uninitialized<float>({3, 5, 8});
  const sd::DescribedSequences x(layer.describe(y.layout(), lengths), layer.inputs[0]);
  const sd::DescribedSequences output(layer.describe(y.layout(), lengths), y);
  const sd::HostTensor<double> expected = layer.run(lengths, lengths);
  sd::multi_head_attention_forward(gpu.handle(), layer.attention, layer.weights, x, x, x, output,
                                   sd::workspace(layer.scratch));
  test::check_matches(gpu.download(y), expected);
}

TEST_CASE("the attention descriptors refuse a batch that cuDNN cannot launch, which build() takes",
          "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto builder = sd::multi_head_attention<float>().heads(1);
  check_layer(gpu, builder.query({65535, 2, 4}));
  CHECK_REFUSED(builder.query({65536, 2, 4}).descriptor(gpu), sd::Unsupported, "65,535", "build()");
}

TEST_CASE("an attention descriptor's dropout takes effect, and follows its seed", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Layer<float> layer(gpu, eight_heads().dropout(0.5).seed(7));
  const sd::HostTensor<double> first = layer.run();
  CHECK(std::all_of(first.values().begin(), first.values().end(),
                    [](double y) { return std::isfinite(y); }));
  CHECK_FALSE(sd::compare(first, layer.expected(eight_heads().spec()), 1e-3).ok());
  CHECK_FALSE(sd::compare(first, layer.run(), 1e-3).ok());
  const auto first_on = [](const sd::Context& context) {
    return Layer<float>(context, eight_heads().dropout(0.5).seed(7)).run();
  };
  CHECK_FALSE(sd::compare(first, first_on(gpu), 1e-3).ok());
  test::check_matches(first_on(sd::Context()), first, sd::DataType::float32);
}

TEST_CASE("an attention descriptor's output dropout spares the residual", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const bool residual = GENERATE(false, true);
  Layer<float> layer(
      gpu, (residual ? eight_heads().residual() : eight_heads()).output_dropout(0.5).seed(7));
  const sd::HostTensor<double> actual = layer.run();
  const sd::HostTensor<double> whole = layer.expected(eight_heads().spec());
  int dropped = 0;
  int kept = 0;
  int zeros = 0;
  for (std::size_t i = 0; i < actual.values().size(); ++i) {
    const double y = actual.values()[i] - (residual ? layer.host_inputs[0].values()[i] : 0.0F);
    const bool is_dropped = std::abs(y) < 1e-6;
    dropped += is_dropped ? 1 : 0;
    kept += !is_dropped && std::abs(y - 2 * whole.values()[i]) < 1e-4 ? 1 : 0;
    zeros += actual.values()[i] == 0 ? 1 : 0;
  }
  CAPTURE(residual, dropped, kept, zeros, actual.values()[0], whole.values()[0]);
  CHECK(dropped + kept == 4800);
  CHECK(std::abs(dropped - kept) < 480);
}

TEST_CASE("a dropout descriptor is set up, and refuses a probability of 1", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::DropoutDescriptor dropout(gpu.handle(), gpu, 0.25, 1);
  CHECK(dropout.get() != nullptr);
  CHECK(dropout.state().is_written());
  CHECK_REFUSED(sd::DropoutDescriptor(gpu.handle(), gpu, 1, 1), sd::InvalidArgument,
                "probability(1)");
}

TEST_CASE("sequence lengths are validated, and copied to the device", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto builder = sd::seq_data<float>().shape({2, 5, 8});
  CHECK(builder.descriptor(gpu).lengths() == std::vector{5, 5});
  CHECK(builder.lengths({2, 4}).descriptor(gpu).device_lengths().download() == std::vector{2, 4});
  CHECK_REFUSED(builder.lengths({2}).descriptor(gpu), sd::InvalidArgument,
                "seq_data: ", "1 lengths", "attention_test.cpp");
  CHECK_REFUSED(builder.lengths({2, 6}).descriptor(gpu), sd::InvalidArgument,
                "sequence 1 has length 6");
  CHECK_REFUSED(builder.lengths({0, 5}).descriptor(gpu), sd::InvalidArgument,
                "sequence 0 has length 0");
  CHECK_REFUSED(builder.shape({2, 5}).descriptor(gpu), sd::InvalidArgument, "(B,S,E)");
  CHECK_REFUSED(sd::seq_data<float>().descriptor(gpu), sd::InvalidArgument, "no shape");
}

TEST_CASE("an attention descriptor has each query's window of keys", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto attention = small_layer().sliding_window(2).descriptor(gpu);
  CHECK(attention.window_first() == std::vector{0, 0, 1, 2, 3});
  CHECK(attention.window_end() == std::vector{1, 2, 3, 4, 5});
}

TEST_CASE("what cuDNN's multi-head API cannot express is refused", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto builder = small_layer();
  CHECK_REFUSED(eight_heads<sd::bfloat16>().descriptor(gpu), sd::Unsupported, "bfloat16");
  CHECK_REFUSED(builder.key_heads(1).descriptor(gpu), sd::Unsupported, "key head", "build()");
  CHECK_REFUSED(builder.scale(-1).descriptor(gpu), sd::Unsupported, "negative scale");
  CHECK_REFUSED(builder.key(time_major({3, 7, 8})).descriptor(gpu), sd::Unsupported, "time major");
  CHECK_REFUSED(builder.key({3, 2, 8}).causal(sd::Diagonal::bottom_right).descriptor(gpu),
                sd::Unsupported, "query 0 sees no key");
  CHECK_REFUSED(builder.policy(sd::Policy().workspace_limit(0)).descriptor(gpu), sd::Unsupported,
                "limit is 0");
  CHECK_REFUSED(
      Layer<float>(gpu, builder.causal(sd::Diagonal::bottom_right)).run({5, 5, 5}, {5, 4, 5}),
      sd::Unsupported, "sequence 1", "diagonal");
  CHECK_REFUSED(Layer<float>(gpu, builder.sliding_window(2)).run({5, 5, 5}, {5, 5, 1}),
                sd::Unsupported, "sequence 2", "no key");
}

TEST_CASE("unset, misshapen and foreign attention weights are refused", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Layer<float> layer(gpu, small_layer());
  layer.weights = sd::PackedAttentionWeights<float>(gpu.handle(), gpu, layer.attention);
  CHECK_REFUSED(layer.weights.get(), sd::InvalidArgument, "query, key, value, output");
  layer.weights.set(sd::Projection::key, layer.host_weights[sd::Projection::key]);
  CHECK_REFUSED(layer.run(), sd::InvalidArgument,
                "multi_head_attention_forward: ", "query, value, output");
  CHECK_REFUSED(layer.weights.set(sd::Projection::value, {sd::HostTensor<float>({8, 7})}),
                sd::InvalidArgument, "value projection", "[8,7]", "[8,8]");

  layer.weights = std::move(Layer<float>(gpu, small_layer().heads(4)).weights);
  CHECK_REFUSED(layer.run(), sd::InvalidArgument, "4 heads", "2 heads");
  layer.weights = std::move(Layer<float>(gpu, small_layer().query({1, 9, 8})).weights);
  CHECK_NOTHROW(layer.run());
}

TEST_CASE("seq-data descriptors that do not belong together are refused", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Layer<float> layer(gpu, small_layer());
  const auto builder = sd::seq_data<float>().shape({3, 5, 8});
  const auto full = builder.descriptor(gpu);
  const auto shorter = builder.lengths({5, 4, 5}).descriptor(gpu);
  const sd::Tensor<float>& x = layer.inputs[0];
  sd::Tensor<float> y = gpu.uninitialized<float>({3, 5, 8});
  const auto call = [&](const auto& value, const auto& output) {
    sd::multi_head_attention_forward(gpu.handle(), layer.attention, layer.weights, {full, x},
                                     {full, x}, {value, x}, {output, y},
                                     sd::workspace(layer.scratch));
  };
  CHECK_REFUSED(call(shorter, full), sd::InvalidArgument, "length 5 in key, but 4 in value");
  CHECK_REFUSED(call(full, shorter), sd::InvalidArgument, "length 5 in query, but 4 in output");
  CHECK_REFUSED(call(builder.time_major().descriptor(gpu), full), sd::InvalidArgument,
                "value is time major");
  CHECK_REFUSED(call(full, builder.shape({2, 5, 8}).descriptor(gpu)), sd::InvalidArgument,
                "descriptor of output", "[2,5,8]");
  CHECK_REFUSED(sd::multi_head_attention_forward(gpu.handle(), layer.attention, layer.weights,
                                                 {full, x}, {full, x}, {full, x}, {full, y}),
                sd::InvalidArgument, "workspace");
  CHECK_FALSE(y.is_written());
}

}  // namespace attention_descriptor_test
