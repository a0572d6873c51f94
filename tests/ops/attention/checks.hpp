#pragma once

// Runs an attention or a layer on random data, and checks every result against the reference.

#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <safednn/ops/multi_head_attention/routes.hpp>
#include <string>
#include <vector>

#include "ops/against_reference.hpp"

namespace test {

using sd::detail::Rows;

/// Random named operands, on the device and for the reference.
template <class T>
struct NamedOperands {
  NamedOperands(const sd::Context& gpu, const sd::Scores& scores, std::size_t alignment,
                Random& random)
      : scores_(scores) {
    if (scores.bias()) {
      const Guarded bias(gpu, sd::data_type_of<T>, *scores.bias(), alignment, random);
      extras.add(sd::bias(bias.view()));
      host.bias = bias.initial();
    }
    if (scores.mask()) add_mask(gpu, scores, random);
    if (scores.has_query_offsets())
      extras.add(sd::query_offsets(gpu.upload(*(host.query_offsets = offsets(2, random)))));
    if (scores.has_key_offsets())
      extras.add(sd::key_offsets(gpu.upload(*(host.key_offsets = offsets(3, random)))));
    if (scores.has_query_lengths())
      extras.add(sd::query_lengths(
          gpu.upload(*(host.query_lengths = lengths(2, host.query_offsets, random)))));
    if (scores.has_key_lengths())
      extras.add(
          sd::key_lengths(gpu.upload(*(host.key_lengths = lengths(3, host.key_offsets, random)))));
    if (scores.has_alibi()) {
      host.slopes = sd::alibi_slopes(scores.shape()[1]).as<double>();
      extras.add(sd::slopes(gpu.upload(host.slopes->as<float>())));
    }
    if (scores.has_sinks()) {
      host.sinks = random.values({scores.shape()[1]}, sd::DataType::bfloat16);
      for (double& sink : host.sinks->values()) sink *= 4;
      host.sinks = rounded_to(sd::data_type_of<T>, *host.sinks);
      extras.add(sd::sinks(gpu.upload(host.sinks->as<T>())));
    }
  }

  /// Deals out the pages of `cache`. Sequences share some if there are too few. An entry past its
  /// sequence's length is no page at all.
  void add_pages(const sd::Context& gpu, const sd::Shape& cache, Random& random) {
    sd::HostTensor<std::int32_t> table(scores_.pages()->shape());
    std::vector<std::int32_t> free;
    for (std::int64_t i = 0; i < table.shape().element_count(); ++i) {
      if (free.empty()) {
        free.resize(static_cast<std::size_t>(cache[0]));
        std::iota(free.begin(), free.end(), 0);
      }
      std::swap(free.back(),
                free[static_cast<std::size_t>(random.between(0, sd::Integer(free.size() - 1)))]);
      const bool is_used =
          i % table.shape()[1] * cache[2] < host.key_lengths->at({i / table.shape()[1]});
      table.values()[static_cast<std::size_t>(i)] =
          is_used ? free.back() : random.pick({-1, INT32_MAX});
      free.pop_back();
    }
    extras.add(sd::pages(gpu.upload(table, *scores_.pages())));
    host.pages = table;
  }

  /// Random values for a (B, H, S, D) or a (B, S, E), with NaN or infinity in each unused row.
  [[nodiscard]] Guarded input(const Operands& make, const sd::Layout& layout, Rows rows) const {
    if (sd::detail::overlaps_itself(layout)) return make.input(layout);
    const sd::Shape& shape = layout.shape();
    const std::int64_t size = shape[shape.rank() - 1], length = shape[shape.rank() - 2];
    std::vector<bool> unused(static_cast<std::size_t>(shape[0] * length), true);
    const sd::Shape one_head{shape[0], 1, length};
    std::optional<sd::detail::HostSequences> of_queries, of_keys;
    if (rows != Rows::keys)
      of_queries = sequences("query", one_head, host.query_lengths, host.query_offsets);
    if (rows != Rows::queries)
      of_keys = sequences("key", one_head, host.key_lengths, host.key_offsets, host.pages);
    for (std::int64_t batch = 0; batch < scores_.sequences(); ++batch) {
      const std::int64_t queries = length_of(batch, 2), keys = length_of(batch, 3);
      if (of_queries) {
        for (std::int64_t i = 0; i < queries; ++i) {
          if (!is_blind(batch, i)) unused[of_queries->row(batch, 0, i)] = false;
        }
      }
      if (of_keys) {
        for (std::int64_t i = 0; i < keys; ++i) {
          if (!is_unseen(batch, i)) unused[of_keys->row(batch, 0, i)] = false;
        }
      }
    }
    const std::int64_t heads = shape.rank() == 4 ? shape[1] : 1;
    std::int64_t next = 0;
    return make.input(layout, [&](double value) {
      const std::int64_t row = next++ / size;
      if (!unused[static_cast<std::size_t>(row / length / heads * length + row % length)])
        return value;
      return value < 0 ? std::nan("") : infinity;
    });
  }

  sd::Extras<T> extras;
  sd::reference::ScoreOperands host;

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  using Indices = std::optional<sd::HostTensor<std::int32_t>>;

  /// Of the queries (axis 2) or the keys (axis 3). Some sequences are empty, and some rows spare.
  [[nodiscard]] sd::HostTensor<std::int32_t> offsets(std::size_t axis, Random& random) const {
    const std::int64_t all = scores_.shape()[axis];
    if (host.query_offsets && all == scores_.shape()[2] && random.one_in(2))
      return *host.query_offsets;
    sd::HostTensor<std::int32_t> values({scores_.sequences() + 1});
    for (auto& offset : values.values().subspan(1))
      offset = static_cast<std::int32_t>(random.one_in(5) ? all : random.between(0, all));
    std::sort(values.values().begin(), values.values().end());
    values.values().back() = static_cast<std::int32_t>(
        std::max<std::int64_t>(values.values().back(), all - random.between(0, all / 4)));
    return values;
  }

  [[nodiscard]] std::int64_t room(std::int64_t batch, std::size_t axis,
                                  const Indices& starts) const {
    return starts ? starts->at({batch + 1}) - starts->at({batch}) : scores_.shape()[axis];
  }

  [[nodiscard]] sd::HostTensor<std::int32_t> lengths(std::size_t axis, const Indices& starts,
                                                     Random& random) const {
    sd::HostTensor<std::int32_t> values({scores_.sequences()});
    std::int64_t batch = 0;
    for (auto& length : values.values()) {
      const std::int64_t most = room(batch++, axis, starts);
      length = static_cast<std::int32_t>(most == 0 || random.one_in(6)
                                             ? random.pick<std::int64_t>({0, most})
                                             : random.between(1, most));
    }
    return values;
  }

  [[nodiscard]] sd::detail::HostSequences sequences(const char* side, const sd::Shape& tensor,
                                                    const Indices& used, const Indices& starts,
                                                    const Indices& table = {}) const {
    return {side,
            scores_.sequences(),
            tensor,
            {used, used.has_value()},
            {starts, starts.has_value()},
            table,
            table ? scores_.pages() : std::nullopt};
  }

  [[nodiscard]] std::int64_t length_of(std::int64_t batch, std::size_t axis) const {
    const Indices& given = axis == 2 ? host.query_lengths : host.key_lengths;
    return given ? given->at({batch})
                 : room(batch, axis, axis == 2 ? host.query_offsets : host.key_offsets);
  }

  [[nodiscard]] sd::Scores::Range visible(std::int64_t batch, std::int64_t query) const {
    return scores_.visible(query, length_of(batch, 2), length_of(batch, 3));
  }

  [[nodiscard]] bool is_blind(std::int64_t batch, std::int64_t query) const {
    return visible(batch, query).end <= visible(batch, query).first ||
           (scores_.has_fine_mask() && mask_hides(batch, 2, query));
  }

  /// Whether the mask hides the query (axis 2) or the key (axis 3) from all others, in every head.
  [[nodiscard]] bool mask_hides(std::int64_t batch, std::size_t axis, std::int64_t position) const {
    const sd::Shape& all = scores_.shape();
    const sd::Integers strides = sd::Layout(host.mask->shape()).broadcast_to(all).strides();
    const std::size_t across = 5 - axis;
    for (std::int64_t i = 0; i < all[1] * all[across]; ++i) {
      const double value = host.mask->values()[static_cast<std::size_t>(
          batch * strides[0] + i / all[across] * strides[1] + i % all[across] * strides[across] +
          position * strides[axis])];
      if (value != (scores_.mask_type() == sd::DataType::uint8 ? 0 : -infinity)) return false;
    }
    return true;
  }

  [[nodiscard]] bool is_unseen(std::int64_t batch, std::int64_t key) const {
    if (scores_.mask() && mask_hides(batch, 3, key)) return true;
    for (std::int64_t query = 0; query < scores_.shape()[2]; ++query) {
      const sd::Scores::Range range = visible(batch, query);
      if (range.first <= key && key < range.end) return false;
    }
    return true;
  }

  /// Hides a quarter of the scores, and often its first row and its last column whole. An additive
  /// mask may do so with a finite value, which swamps that row.
  void add_mask(const sd::Context& gpu, const sd::Scores& scores, Random& random) {
    const sd::Shape& shape = scores.mask()->shape();
    const bool boolean = scores.mask_type() == sd::DataType::uint8;
    sd::HostTensor<double> mask =
        boolean ? filled<double>(shape, 1) : random.values(shape, scores.mask_type());
    std::int64_t blind = shape.element_count() > shape[shape.rank() - 1] && !random.one_in(3)
                             ? shape[shape.rank() - 1]
                             : 0;
    const double lowest = std::numeric_limits<float>::lowest();
    double hidden = boolean ? 0 : random.pick({-infinity, -1e9, lowest});
    if (hidden == -1e9 && scores.mask_type() == sd::DataType::float64) hidden = lowest;
    const std::int64_t columns = shape[shape.rank() - 1];
    const bool pads = columns > 2 && random.one_in(2);
    std::int64_t count = 0;
    for (double& value : mask.values()) {
      const bool is_last = ++count % columns == 0;
      if (blind-- > 0 || (pads && is_last) || random.one_in(4)) value = hidden;
    }
    if (!boolean) mask = rounded_to(scores.mask_type(), mask);
    host.mask = mask;
    const auto upload = [&](auto zero) {
      return sd::mask(gpu.upload(mask.as<decltype(zero)>(), *scores.mask()));
    };
    extras.add(boolean ? upload(std::uint8_t()) : with_float_type(scores.mask_type(), upload));
  }

  sd::Scores scores_;
};

/// Which scores the next call's dropout keeps, found by attending to values that are rows of an
/// identity matrix. It works whichever route draws the numbers.
template <class T>
sd::HostTensor<std::uint8_t> kept_scores(const sd::Context& gpu, const sd::Attention<T>& attention,
                                         const sd::Extras<T>& extras) {
  const sd::AttentionSpec& spec = attention.spec();
  const sd::RandomState state = attention.generator().state();
  const auto keys = static_cast<std::size_t>(spec.value().shape()[2]);
  const auto size = static_cast<std::size_t>(spec.value().shape()[3]);
  sd::HostTensor<std::uint8_t> kept(spec.scores().shape());
  for (std::size_t first = 0; first < keys; first += size) {
    sd::HostTensor<double> v(spec.value().shape());
    for (std::size_t i = 0; i < v.values().size(); ++i)
      v.values()[i] = i / size % keys == first + i % size ? 1 : 0;
    const auto o = gpu.download(attention(gpu.zeros<T>(spec.query()), gpu.zeros<T>(spec.key()),
                                          gpu.upload(v.as<T>(), spec.value()), extras))
                       .template as<double>();
    for (std::size_t i = 0; i < o.values().size(); ++i) {
      if (o.values()[i] != 0) kept.values()[i / size * keys + first + i % size] = 1;
    }
    attention.generator().restore(state);
  }
  return kept;
}

inline bool is_fused(const sd::PlanReport& plan) {
  return plan.route == "flash attention" || plan.route == "flash attention, heads padded";
}

/// Whether this GPU can run it.
inline bool has_route(const std::string& name) {
  return name != "large tiles" || sd::detail::architecture_of(0) == 90;
}

/// For the tests of cuDNN's kernel, on problems that the default gives to another.
inline sd::Policy flash() { return sd::Policy().only_route("flash"); }

/// Checks the gradients of the query, the key and the value, each at its own scale. A score's
/// gradient is a difference of sums over a value head, one of which is made from the rounded
/// output. So the first two may be smaller than what is rounded on the way, or even zero.
inline void check_gradients(const sd::AttentionSpec& spec, const sd::Policy& policy,
                            const sd::reference::AttentionGradients<double>& actual,
                            const sd::reference::AttentionGradients<double>& expected,
                            double largest_output, double largest_input = 1) {
  const double sums = std::abs(spec.scores().scale()) * largest_input *
                      std::sqrt(static_cast<double>(spec.value().shape()[3]));
  const auto check = [&](const char* name, const auto& got, const auto& wanted, double scale) {
    INFO(name);
    check_matches(got, wanted, spec.type(), policy, scale);
  };
  check("dQ", actual.query, expected.query, sums * largest_output);
  check("dK", actual.key, expected.key, sums * largest(expected.value));
  check("dV", actual.value, expected.value, 2 * largest(expected.value));
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Attention<T>& attention,
                             Random& random) {
  INFO(attention.explain());
  const sd::AttentionSpec& spec = attention.spec();
  const Operands make(gpu, attention, random);
  NamedOperands<T> named(gpu, spec.scores(), spec.alignment(), random);
  if (spec.scores().pages()) named.add_pages(gpu, spec.key().shape(), random);
  const Guarded q = named.input(make, spec.query(), Rows::queries);
  const Guarded k = named.input(make, spec.key(), Rows::keys);
  const Guarded v = named.input(make, spec.value(), Rows::keys);
  const auto forward = [&](const auto&... saved) {
    if (spec.scores().dropout() > 0) named.host.random = attention.generator().state();
    if (spec.scores().dropout() > 0 && is_fused(attention.explain().plans[0]))
      named.host.kept = kept_scores(gpu, attention, named.extras);
    Guarded o = make.output(spec.output());
    attention.forward(q.view(), k.view(), v.view(), o.view(), *saved..., named.extras);
    INFO("O");
    const auto expected =
        sd::reference::forward(spec, q.initial(), k.initial(), v.initial(), named.host);
    make.check(o, expected, 2 * largest(expected));  // The probabilities are rounded too.
    return o;
  };
  forward();
  if (!spec.trains()) return;

  sd::Saved saved(attention);
  const Guarded o = forward(&saved);
  const Guarded d_o = named.input(make, spec.output_gradient(), Rows::queries);
  const Guarded dq = make.output(spec.gradient_of(spec.query()));
  const Guarded dk = make.output(spec.gradient_of(spec.key()));
  const Guarded dv = make.output(spec.gradient_of(spec.value()));
  std::optional<Guarded> d_bias, d_sinks;
  if (spec.scores().has_bias_gradient())
    named.extras.add(sd::bias_gradient(
        d_bias.emplace(make.output(spec.gradient_of(*spec.scores().bias()))).view()));
  if (spec.scores().has_sinks())
    named.extras.add(
        sd::sinks_gradient(d_sinks.emplace(make.output({spec.query().shape()[1]})).view()));
  attention.backward(q.view(), k.view(), v.view(), o.view(), saved, d_o.view(), dq.view(),
                     dk.view(), dv.view(), named.extras);
  const auto expected = sd::reference::backward(spec, q.initial(), k.initial(), v.initial(),
                                                d_o.initial(), named.host);
  check_gradients(spec, attention.explain().policy, {dq.fetch(), dk.fetch(), dv.fetch()}, expected,
                  largest(o.fetch()));
  // Both are sums of the rows' means, which come from the rounded output, times probabilities.
  const double of_means =
      std::sqrt(static_cast<double>(spec.value().shape()[3])) * largest(o.fetch());
  const auto rows_in_each = [&](const sd::HostTensor<double>& sums) {
    const auto rows = static_cast<double>(spec.output().shape().with(3, 1).element_count());
    return std::max(1.0,
                    rows / static_cast<double>(std::max<std::size_t>(sums.values().size(), 1)));
  };
  INFO("the gradients of the bias and the sinks");
  if (d_bias)
    make.check(*d_bias, *expected.bias, of_means * std::sqrt(rows_in_each(*expected.bias)));
  if (d_sinks) make.check(*d_sinks, *expected.sinks, 2 * largest(*expected.sinks) + of_means);
}

/// Weights that keep each projection's values near the size of its input's.
template <class T>
sd::HostAttentionWeights<T> random_weights(const sd::MultiHeadAttentionSpec& spec, Random& random) {
  sd::HostAttentionWeights<T> weights =
      sd::init::kaiming(static_cast<std::uint64_t>(random.between(0, 999))).weights<T>(spec);
  for (const sd::Projection projection : sd::projections) {
    if (auto& bias = weights[projection].bias) bias = random.tensor<T>(bias->shape());
  }
  return weights;
}

/// Calls `use` with a layer's parameter for one, two or three tensors.
template <class Sequences, class Use>
void with_sequences(const std::vector<Guarded>& tensors, const Use& use) {
  if (tensors.size() == 1) return use(Sequences(tensors[0].view()));
  if (tensors.size() == 2) return use(Sequences(tensors[0].view(), tensors[1].view()));
  use(Sequences(tensors[0].view(), tensors[1].view(), tensors[2].view()));
}

/// The attention's output, as a layer's forward call left it in the memory of a `Saved`.
template <class T>
std::vector<double> attended_in(const sd::Context& gpu, const sd::MultiHeadAttentionSpec& spec,
                                const sd::DeviceBuffer<std::byte>& saved) {
  sd::detail::Arena arena(0, 0);
  const sd::detail::AttentionMemory before(arena, spec);
  const sd::detail::TensorRef attended = sd::detail::MultiHeadMemory(arena, spec).attended;
  const auto values = gpu.download_as<double>(
      sd::AnyView(saved.get() + attended.offset, sd::data_type_of<T>, attended.layout));
  return {values.values().begin(), values.values().end()};
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::MultiHeadAttention<T>& layer,
                             Random& random) {
  using Layer = sd::MultiHeadAttention<T>;
  const sd::Report report = layer.explain();
  INFO(report);
  const sd::MultiHeadAttentionSpec& spec = layer.spec();
  const Operands make(gpu, layer, random);
  const auto weights = layer.weights().download(gpu, spec).template as<double>();
  NamedOperands<T> named(gpu, spec.scores(), spec.alignment(), random);
  std::vector<Guarded> inputs;
  std::vector<Guarded> gradients;
  std::vector<sd::HostTensor<double>> host_inputs;
  for (std::size_t i = 0; i < spec.input_count(); ++i) {
    const Rows rows = sd::detail::rows_of_input(spec, i);
    inputs.push_back(named.input(make, spec.input(sd::projections.at(i)), rows));
    gradients.push_back(make.output(spec.gradient_of(spec.input(sd::projections.at(i)))));
    host_inputs.push_back(inputs[i].initial());
  }
  // Values are rounded after each projection and on both sides of the softmax. A result that is
  // zero, as the gradient of the key's bias is, comes from terms as large as `others`.
  const auto judged = [&](const sd::HostTensor<double>& actual,
                          const sd::HostTensor<double>& wanted, double others, double terms = 0) {
    const double size = largest(wanted) > 1e-10 * others ? largest(wanted) : others;
    Allowance allowance = Allowance::rounding(wanted, spec.type(), report.policy, 4 * size);
    allowance.doubtful =
        Allowance::rounding(wanted, spec.type(), report.policy, 4 * std::max(size, terms)).doubtful;
    allowance.takes_nan = spec.has_residual();  // It carries an unused row to the result.
    return judge(actual, wanted, allowance);
  };
  const auto forward = [&](const auto&... saved) {
    if (spec.has_dropout()) named.host.random = layer.generator().state();
    const Guarded y = make.output(spec.output());
    with_sequences<typename Layer::Inputs>(
        inputs, [&](const auto& x) { layer.forward(x, y.view(), *saved..., named.extras); });
    const auto expected = sd::reference::forward(spec, weights, host_inputs, named.host);
    INFO("y");
    check_judgement(judged(y.fetch(), expected, 0), subject_of(report));
  };
  forward();
  if (!spec.trains()) return;

  sd::DeviceBuffer<std::byte> memory(gpu, layer.saved_bytes());
  sd::Saved saved(layer, memory);
  forward(&saved);
  // A blind query's output is the bias, whose gradient therefore uses every row.
  const Guarded dy = spec.has_projection_bias()
                         ? make.input(spec.output_gradient())
                         : named.input(make, spec.output_gradient(), Rows::queries);
  const auto dw = layer.template new_gradients<void>();
  with_sequences<typename Layer::Inputs>(inputs, [&](const auto& x) {
    with_sequences<typename Layer::InputGradients>(gradients, [&](const auto& dx) {
      layer.backward(x, saved, dy.view(), dx, dw, named.extras);
    });
  });
  const auto expected =
      sd::reference::backward(spec, weights, host_inputs, dy.initial(), named.host);
  double most = 0;
  for (const sd::Projection projection : sd::projections)
    most = std::max(most, largest(expected.weights[projection].weight));

  // The stored output, which y has just vouched for, is an operand of the flash kernel's backward
  // pass. Where a gradient's terms cancel, it must be right for that operand, if not for the exact.
  const auto at_the_stored_output = [&] {
    return sd::detail::HostLayer(spec, weights, host_inputs, named.host)
        .template backward<double>(sd::detail::exact_values("dy", dy.initial(), spec.output()),
                                   attended_in<T>(gpu, spec, memory));
  };
  const auto check = [&](const sd::HostTensor<double>& actual, const auto& part, double terms = 0) {
    const Judgement exact = judged(actual, part(expected), most, terms);
    const bool is_rounding =
        !exact.ok() &&
        (is_fused(report.plans.back()) || report.plans.back().route == "large tiles") &&
        judged(actual, part(at_the_stored_output()), most, terms).ok();
    check_judgement(is_rounding ? Judgement() : exact, subject_of(report));
  };
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    INFO("the gradient of input " << i);
    check(gradients[i].fetch(), [&](const auto& all) { return all.inputs[i]; });
  }
  const auto actual = dw.download(gpu, spec);
  for (const sd::Projection projection : sd::projections) {
    INFO("the gradients of the " << projection << " projection");
    check(actual[projection].weight,
          [&](const auto& all) { return all.weights[projection].weight; });
    INFO("its bias");
    // With few keys, all its elements share one sum over the rows, which may happen to cancel.
    if (actual[projection].bias) {
      check(
          *actual[projection].bias, [&](const auto& all) { return *all.weights[projection].bias; },
          largest(expected.weights[projection].weight));
    }
  }
}

}  // namespace test
