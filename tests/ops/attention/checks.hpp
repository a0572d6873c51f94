#pragma once

// Runs an attention on random data, and checks every result against the reference.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "ops/attention/named_operands.hpp"

namespace test {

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
  return name == "large tiles" ? architecture() == 90 : name != "flash" || !is_turing();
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

}  // namespace test
