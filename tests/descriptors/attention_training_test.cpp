// The attention descriptor with beams, in every order of axes, and its two backward calls.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "ops/multi_head_attention/checks.hpp"

namespace attention_training_test {

using test::Guarded;
using test::Random;
using Values = sd::HostTensor<double>;
using Weights = sd::HostAttentionWeights<double>;

static_assert(!std::is_copy_constructible_v<sd::AttentionReserve<float>>);
static_assert(std::is_move_constructible_v<sd::AttentionReserve<float>>);

/// A descriptor, with random values within its lengths and NaN past them.
template <class T>
struct Sequences {
  Sequences(const sd::Context& gpu, const sd::SeqDataBuilder<T>& builder, Random& random)
      : descriptor(builder.descriptor(gpu)),
        memory(gpu, sd::data_type_of<T>, descriptor.layout(), 16, draw(random)) {}

  [[nodiscard]] sd::DescribedSequences described() const { return {descriptor, memory.view()}; }
  [[nodiscard]] std::int64_t extent(std::size_t from_end) const {
    return descriptor.shape()[descriptor.shape().rank() - 1 - from_end];
  }
  [[nodiscard]] std::int64_t start(std::size_t i) const {
    return sd::Integer(i) * extent(1) * extent(0);
  }

  /// Sequence `i`, as a batch of one.
  [[nodiscard]] Values one(std::size_t i) const {
    const sd::Shape shape{1, descriptor.lengths()[i], extent(0)};
    const double* const first = memory.initial().values().data() + start(i);
    return {shape, {first, first + shape.element_count()}};
  }

  void add(Values& all, std::size_t i, const Values& part) const {
    double* const first = all.values().data() + start(i);
    std::transform(part.values().begin(), part.values().end(), first, first, std::plus<>());
  }

  [[nodiscard]] Values draw(Random& random) const {
    Values all = random.values(descriptor.shape(), sd::data_type_of<T>);
    for (std::size_t i = 0; i < descriptor.lengths().size(); ++i) {
      std::fill(all.values().data() + start(i) + descriptor.lengths()[i] * extent(0),
                all.values().data() + start(i + 1), NAN);
    }
    return all;
  }

  sd::SeqDataDescriptor<T> descriptor;
  Guarded memory;
};

template <class T>
struct Problem {
  /// `inputs` are the query, and perhaps a key and a value.
  Problem(const sd::Context& context, const sd::MultiHeadAttentionBuilder<T>& settings,
          const std::vector<sd::SeqDataBuilder<T>>& described, Random& random)
      : gpu(context),
        builder(settings),
        inputs(make(described, random)),
        attention(given([](const auto& x) -> const auto& { return x.descriptor; })
                      .training()
                      .descriptor(gpu)),
        dy(gpu, described[0].shape(output_shape()), random),
        host_weights(test::random_weights<T>(attention.spec(), random)) {
    weights.set(host_weights);
  }

  [[nodiscard]] std::vector<Sequences<T>> make(const std::vector<sd::SeqDataBuilder<T>>& described,
                                               Random& random) const {
    std::vector<Sequences<T>> all;
    all.reserve(described.size());
    for (const auto& one : described) all.emplace_back(gpu, one, random);
    return all;
  }

  template <class Describe>
  [[nodiscard]] auto given(const Describe& describe) const {
    auto result = builder.query(describe(inputs[0]));
    if (inputs.size() > 1) result = result.key(describe(inputs[1]));
    return inputs.size() > 2 ? result.value(describe(inputs[2])) : result;
  }

  [[nodiscard]] sd::Shape output_shape() const {
    const sd::Shape& query = inputs[0].descriptor.shape();
    return query.with(query.rank() - 1, attention.spec().output().shape()[2]);
  }
  [[nodiscard]] std::size_t source(std::size_t i) const { return std::min(i, inputs.size() - 1); }
  [[nodiscard]] sd::DescribedSequences input(std::size_t i) const {
    return inputs[source(i)].described();
  }

  /// Full of NaN, which no result may depend on.
  [[nodiscard]] sd::Extra<void> workspace() {
    sd::check(cudaMemsetAsync(scratch.mutable_data(), 0xff, scratch.size(), gpu.stream().get()),
              "filling");
    return sd::workspace(scratch);
  }

  Values forward(bool trains = true) {
    const Guarded y(gpu, sd::data_type_of<T>, dy.descriptor.layout());
    const auto call = [&](auto&... its_reserve) {
      sd::multi_head_attention_forward(gpu.handle(), attention, weights, input(0), input(1),
                                       input(2), {dy.descriptor, y.view()}, its_reserve...,
                                       workspace());
    };
    if (trains)
      sd::check(
          cudaMemsetAsync(reserve.mutable_data(), 0xff, reserve.size_bytes(), gpu.stream().get()),
          "filling");
    trains ? call(reserve) : call();
    return y.fetch();
  }

  /// One for each of the `inputs`.
  std::vector<Values> backward_data() {
    std::vector<Guarded> results;
    for (const auto& x : inputs)
      results.emplace_back(gpu, sd::data_type_of<T>, x.descriptor.layout());
    const auto d = [&](std::size_t i) {
      return sd::DescribedSequences(inputs[source(i)].descriptor, results[source(i)].view());
    };
    sd::multi_head_attention_backward_data(gpu.handle(), attention, weights, input(0), input(1),
                                           input(2), reserve, dy.described(), d(0), d(1), d(2),
                                           workspace());
    std::vector<Values> all;
    all.reserve(results.size());
    for (const Guarded& one : results) all.push_back(one.fetch());
    return all;
  }

  Weights backward_weights(double beta = 0) {
    sd::multi_head_attention_backward_weights(gpu.handle(), attention, weights, input(0), input(1),
                                              input(2), reserve, dy.described(), gradients,
                                              {workspace(), sd::beta(beta)});
    return gradients.download().template as<double>();
  }

  struct Expected {
    Values y;
    std::vector<Values> inputs;
    Weights weights;
  };

  /// From the reference, one sequence at a time.
  [[nodiscard]] Expected expected() const {
    Expected all{Values(output_shape()), {}, {}};
    for (const auto& x : inputs) all.inputs.emplace_back(x.descriptor.shape());
    const std::size_t count = dy.descriptor.lengths().size();
    for (std::size_t i = 0; i < count; ++i) {
      const auto own = [&](const Sequences<T>& x) {
        return i / (count / x.descriptor.lengths().size());
      };
      const auto spec =
          given([&](const auto& x) { return sd::Layout(x.one(own(x)).shape()); }).spec();
      std::vector<Values> parts;
      for (const auto& x : inputs) parts.push_back(x.one(own(x)));
      const Weights w = host_weights.template as<double>();
      dy.add(all.y, i, sd::reference::forward(spec, w, parts));
      const auto d = sd::reference::backward(spec, w, parts, dy.one(i));
      for (std::size_t j = 0; j < inputs.size(); ++j)
        inputs[j].add(all.inputs[j], own(inputs[j]), d.inputs[j]);
      all.weights = i == 0 ? d.weights : sum(all.weights, d.weights);
    }
    return all;
  }

  static Weights sum(Weights a, const Weights& b, double factor = 1) {
    const auto add = [&](Values& to, const Values& more) {
      for (std::size_t i = 0; i < to.values().size(); ++i)
        to.values()[i] += factor * more.values()[i];
    };
    for (const sd::Projection p : sd::projections) {
      add(a[p].weight, b[p].weight);
      if (a[p].bias) add(*a[p].bias, *b[p].bias);
    }
    return a;
  }

  /// As in the built layer, four tensors on the way are rounded, and a result that is zero comes
  /// from terms as large as the weights' gradients.
  void check_all() {
    const Expected right = expected();
    const std::string subject =
        sd::detail::message("the attention descriptor in ", sd::data_type_of<T>);
    double most = 0;
    for (const sd::Projection p : sd::projections)
      most = std::max(most, test::largest(right.weights[p].weight));
    const auto check = [&](const std::string& name, const Values& actual, const Values& wanted) {
      INFO(name << " of " << attention.spec());
      const double size = test::largest(wanted) > 1e-10 * most ? test::largest(wanted) : most;
      test::check_judgement(
          test::judge(actual, wanted,
                      test::Allowance::rounding(wanted, sd::data_type_of<T>, {}, 4 * size)),
          subject + ": " + name);
    };
    const auto check_weights = [&](const char* how, const Weights& actual, const Weights& wanted) {
      for (const sd::Projection p : sd::projections) {
        check(sd::detail::message(p, " weight", how), actual[p].weight, wanted[p].weight);
        if (wanted[p].bias)
          check(sd::detail::message(p, " bias", how), *actual[p].bias, *wanted[p].bias);
      }
    };
    check("y for inference", forward(false), right.y);
    check("y", forward(), right.y);
    for (const char* const how : {"", ", again"}) {
      const std::vector<Values> actual = backward_data();
      for (std::size_t i = 0; i < inputs.size(); ++i)
        check(sd::detail::message("input ", i, how), actual[i], right.inputs[i]);
      check_weights(how, backward_weights(), right.weights);
    }
    const Weights before = backward_weights();
    check_weights(", added", sum(backward_weights(1), before, -1), right.weights);
  }

  const sd::Context& gpu;
  sd::MultiHeadAttentionBuilder<T> builder;
  std::vector<Sequences<T>> inputs;
  sd::AttentionDescriptor<T> attention;
  Sequences<T> dy;
  sd::HostAttentionWeights<T> host_weights;
  sd::PackedAttentionWeights<T> weights{gpu.handle(), gpu, attention},
      gradients{gpu.handle(), gpu, attention};
  sd::AttentionReserve<T> reserve{gpu, attention};
  sd::DeviceBuffer<std::byte> scratch{gpu, attention.workspace_bytes()};
};

template <class T>
void check_random_problem(const sd::Context& gpu, Random& random) {
  sd::SeqOrder order{sd::SeqAxis::batch, sd::SeqAxis::beam, sd::SeqAxis::time};
  for (std::size_t i = 0; i < random.problem() % 6; ++i)
    std::next_permutation(order.begin(), order.end());
  const std::int64_t batch = random.between(1, 4), beam = random.pick({1, 2, 3});
  const bool padded = random.one_in(2), causal = random.one_in(3), residual = random.one_in(2);
  const auto sequences = [&](std::int64_t own_beam) {
    const std::int64_t steps = random.pick({3, 5, 8, 33});
    std::vector<int> lengths(static_cast<std::size_t>(batch * own_beam), static_cast<int>(steps));
    for (int& length : lengths)
      length = padded ? static_cast<int>(random.between(2, steps)) : length;
    const sd::Shape shape = own_beam == 1 && random.one_in(2)
                                ? sd::Shape{batch, steps, 1}
                                : sd::Shape{batch, own_beam, steps, 1};
    return [=](std::int64_t width) {
      return sd::seq_data<T>()
          .shape(shape.with(shape.rank() - 1, width))
          .order(order)
          .lengths(lengths);
    };
  };
  const auto width = [&] { return random.pick<std::int64_t>({6, 8, 15, 32}); };
  const auto queries = sequences(beam), keys = sequences(1);
  std::vector inputs{queries(width())};
  for (std::int64_t more = random.between(beam > 1 ? 1 : 0, 2); more > 0; --more)
    inputs.push_back(keys(width()));
  auto builder = sd::multi_head_attention<T>().heads(random.between(1, 3)).head_size(width());
  builder = builder.value_head_size(width()).causal(causal);
  builder = builder.projection_bias(random.one_in(2));
  CAPTURE(sd::detail::name_of(order), batch, beam, padded);
  Problem<T> problem(gpu, residual ? builder.residual() : builder.output_size(width()), inputs,
                     random);
  CAPTURE(problem.inputs.back().descriptor.shape());
  problem.check_all();
}

TEST_CASE("random attention descriptors match the reference", "[gpu][sweep][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::sweep(72, [&](Random& random) {
    const std::int64_t type = random.between(0, 2);
    (type == 0   ? check_random_problem<float>
     : type == 1 ? check_random_problem<double>
                 : check_random_problem<sd::half>)(gpu, random);
  });
}

TEST_CASE("an attention descriptor's gradients follow its forward call's dropout", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const auto builder = sd::multi_head_attention<double>()
                           .heads(2)
                           .residual()
                           .projection_bias()
                           .dropout(GENERATE(0, 0.3))
                           .output_dropout(GENERATE(0, 0.3))
                           .seed(5);
  // Each context starts the seed again. The weights move by `step` times their own values.
  const auto with_problem = [&](double step, const auto& use) {
    const sd::Context gpu;
    Random random;
    Problem<double> problem(gpu, builder, {sd::seq_data<double>().shape({3, 5, 8})}, random);
    Weights moved = problem.host_weights;
    for (const sd::Projection p : sd::projections) {
      for (double& value : moved[p].weight.values()) value *= 1 + step;
    }
    problem.weights.set(moved);
    return use(problem);
  };
  const auto dot = [](const Values& a, const Values& b) {
    return std::inner_product(a.values().begin(), a.values().end(), b.values().begin(), 0.0);
  };
  const auto loss = [&](Problem<double>& p) { return dot(p.forward(), p.dy.memory.initial()); };
  const double slope = (with_problem(1e-6, loss) - with_problem(-1e-6, loss)) / 2e-6;
  with_problem(0, [&](Problem<double>& p) {
    p.forward();
    const Values dx = p.backward_data()[0];
    const Weights dw = p.backward_weights();
    const auto along = [&](sd::Projection one) {
      return dot(dw[one].weight, p.host_weights[one].weight);
    };
    const double inner =
        along(sd::Projection::query) + along(sd::Projection::key) + along(sd::Projection::value);
    CHECK_THAT(inner + along(sd::Projection::output), WithinRel(slope, 1e-6));
    // Scaling the input is scaling the first three weights, and the residual.
    const Values& x = p.inputs[0].memory.initial();
    CHECK_THAT(dot(dx, x), WithinRel(inner + dot(p.dy.memory.initial(), x), 1e-9));
  });
}

TEST_CASE("a half attention descriptor sums its weights' gradients over many tokens", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Random random;
  // cuBLASLt's faulty split would drop the last of 2,561 terms.
  const auto sequences = sd::seq_data<sd::half>().time_major(GENERATE(false, true));
  const auto described =
      GENERATE_COPY(sequences.shape({1024, 4, 16}), sequences.shape({7, 256, 16}),
                    sequences.shape({1, 2600, 16}).lengths({2561}));
  Problem<sd::half>(gpu, sd::multi_head_attention<sd::half>().heads(2).projection_bias(),
                    {described}, random)
      .check_all();
}

TEST_CASE("packed weights are updated in place, and come back as they were set", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Random random;
  Problem<float> p(gpu, sd::multi_head_attention<float>().heads(2).projection_bias(),
                   {sd::seq_data<float>().shape({3, 5, 8})}, random);
  p.forward();
  p.backward_data();
  const Weights gradients = p.backward_weights();
  const auto sgd =
      sd::sgd<float>().parameter(p.weights.view().layout()).learning_rate(1).build(gpu);
  sgd.step(p.weights.view(), p.gradients.view());
  const Weights before = p.host_weights.as<double>();
  const Weights restored = Problem<float>::sum(p.weights.download().as<double>(), gradients);
  for (const sd::Projection one : sd::projections) {
    test::check_matches(restored[one].weight, before[one].weight, sd::DataType::float32);
    test::check_matches(*restored[one].bias, *before[one].bias, sd::DataType::float32);
  }
  CHECK_REFUSED(p.backward_data(), sd::InvalidArgument, "weights have changed");
}

TEST_CASE("the attention's backward calls are refused out of turn", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  Random random;
  const auto builder = sd::multi_head_attention<float>().heads(2);
  const auto full = sd::seq_data<float>().shape({3, 5, 8});
  Problem<float> p(gpu, builder, {full}, random);
  CHECK_REFUSED(p.backward_data(), sd::InvalidArgument, "backward_data: ", "no forward call");
  p.forward();
  CHECK_REFUSED(p.backward_weights(), sd::InvalidArgument, "backward_data first");
  p.backward_data();
  CHECK_REFUSED(p.backward_weights(1), sd::InvalidArgument, "unset projections");
  CHECK_REFUSED(p.backward_weights(0.5), sd::InvalidArgument, "beta is 0.5");
  CHECK_REFUSED(p.gradients.download(), sd::InvalidArgument, "unset projections");

  const Sequences<float> other(gpu, full, random);
  const auto backward_weights = [&](const auto& weights, const auto& dy, auto& gradients) {
    sd::multi_head_attention_backward_weights(gpu.handle(), p.attention, weights, p.input(0),
                                              p.input(1), p.input(2), p.reserve, dy.described(),
                                              gradients, p.workspace());
  };
  CHECK_REFUSED(backward_weights(p.weights, other, p.gradients), sd::InvalidArgument,
                "same d_output");
  CHECK_REFUSED(p.gradients.mutable_data(), sd::InvalidArgument, "mark_written()");
  p.gradients.mark_written();
  CHECK_REFUSED(backward_weights(p.gradients, p.dy, p.weights), sd::InvalidArgument,
                "not the forward call's");
  p.weights.set(p.host_weights);
  CHECK_REFUSED(p.backward_data(), sd::InvalidArgument, "weights have changed");

  p.forward();
  p.inputs[0].descriptor = full.lengths({5, 2, 5}).descriptor(gpu);
  p.dy.descriptor = full.lengths({5, 2, 5}).descriptor(gpu);
  CHECK_REFUSED(p.backward_data(), sd::InvalidArgument, "length 5 in the forward call's query");
  p.reserve = sd::AttentionReserve<float>(gpu, builder.query({3, 9, 8}).training().descriptor(gpu));
  CHECK_REFUSED(p.forward(), sd::InvalidArgument, "the reserve was made for", "[3,9,8]");
  CHECK_REFUSED(sd::AttentionReserve<float>(gpu, builder.query({3, 5, 8}).descriptor(gpu)),
                sd::InvalidArgument, ".training()");
}

TEST_CASE("beams and orders that do not belong together are refused", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  using Axis = sd::SeqAxis;
  const auto beams = sd::seq_data<float>().shape({2, 3, 5, 8});
  const auto xd = beams.order({Axis::beam, Axis::time, Axis::batch}).descriptor(gpu);
  CHECK(xd.layout() == sd::Layout::strided({2, 3, 5, 8}, {8, 80, 16, 1}));
  CHECK_REFUSED(beams.order({Axis::time, Axis::batch}).descriptor(gpu), sd::InvalidArgument,
                "once each");
  CHECK_REFUSED(beams.lengths({5, 5}).descriptor(gpu), sd::InvalidArgument, "has 6 sequences");
  const auto layer = sd::multi_head_attention<float>().heads(2).query(xd);
  CHECK_REFUSED(layer.descriptor(gpu), sd::Unsupported, "multi_head_attention: ", "a beam of 1");
  CHECK_REFUSED(layer.key({3, 5, 8}).descriptor(gpu), sd::InvalidArgument, "one batch");
  CHECK_REFUSED(layer.key({2, 7, 8}).descriptor(gpu), sd::Unsupported, "share one order");
  CHECK_REFUSED(layer.weights(sd::init::xavier(1)).build(gpu), sd::InvalidArgument, "(B,S,E)");
}

}  // namespace attention_training_test
