#pragma once

// Runs every call of a built operation on random data, and checks each against the reference.

#include <optional>

#include "support/operands.hpp"

namespace test {

/// Makes the operands of one problem.
class Operands {
 public:
  template <class Built>
  Operands(const sd::Context& gpu, const Built& built, Random& random)
      : gpu_(gpu),
        type_(built.spec().type()),
        alignment_(built.spec().alignment()),
        policy_(built.explain().policy),
        random_(random) {}

  [[nodiscard]] Guarded input(const sd::Layout& layout) const {
    return {gpu_, type_, layout, alignment_, random_};
  }
  [[nodiscard]] Guarded output(const sd::Layout& layout) const {
    return {gpu_, type_, layout, alignment_};
  }

  void check(const Guarded& actual, const sd::HostTensor<double>& expected,
             double scale = 0) const {
    check_matches(actual.fetch(), expected, type_, policy_, scale);
  }

  /// Has `compute` overwrite a gradient, and then add to another.
  template <class Compute>
  void check_gradient(const char* name, const sd::Layout& layout, sd::HostTensor<double> expected,
                      const Compute& compute) const {
    INFO(name);
    const Guarded fresh = output(layout);
    compute(fresh.view());
    check(fresh, expected);
    INFO("accumulating");
    const double scale = largest(expected);
    const Guarded total = input(layout);
    compute(sd::accumulate(total.view()));
    for (std::size_t i = 0; i < expected.values().size(); ++i)
      expected.values()[i] += total.initial().values()[i];
    check(total, expected, scale);
  }

 private:
  const sd::Context& gpu_;
  sd::DataType type_;
  std::size_t alignment_;
  sd::Policy policy_;
  Random& random_;
};

inline double largest_sum(const sd::ConvolutionSpec& spec, const sd::HostTensor<double>& x,
                          const sd::HostTensor<double>& w) {
  sd::HostTensor<double> sums(spec.output().shape());
  sd::detail::for_each_product(spec, [y = sums.values(), a = x.values(), b = w.values()](
                                         auto i, auto j, auto k) { y[k] += a[i] * b[j]; });
  return largest(sums);
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Convolution<T>& conv,
                             Random& random) {
  INFO(conv.explain());
  const sd::ConvolutionSpec& spec = conv.spec();
  const Operands make(gpu, conv, random);
  const Guarded x = make.input(spec.input());
  const Guarded w = make.input(spec.filter());
  const bool in_place = spec.residual() == spec.output() && random.one_in(2);
  const Guarded y = in_place ? make.input(spec.output()) : make.output(spec.output());

  sd::Extras<T> extras;
  std::optional<sd::HostTensor<double>> bias;
  std::optional<sd::HostTensor<double>> residual;
  if (spec.bias()) {
    const Guarded b = make.input(*spec.bias());
    extras.add(sd::bias(b.view()));
    bias = b.initial();
  }
  if (spec.residual()) {
    const Guarded z = in_place ? y : make.input(*spec.residual());
    extras.add(sd::residual(z.view()));
    residual = z.initial();
  }
  conv.forward(x.view(), w.view(), y.view(), extras);
  // Rounding is relative to the sums, whose size an activation can hide.
  const double scale =
      spec.activation().is_identity() ? 0 : largest_sum(spec, x.initial(), w.initial());
  make.check(y, sd::reference::forward(spec, x.initial(), w.initial(), bias, residual), scale);
  if (!spec.trains()) return;

  const Guarded dy = make.input(spec.output_gradient());
  sd::AnyView dz = dy.view();
  sd::HostTensor<double> host_dz = dy.initial();
  if (!spec.activation().is_identity()) {
    const Guarded before = make.output(spec.output());
    conv.backward_activation(y.view(), dy.view(), before.view());
    make.check(before, sd::reference::backward_activation(spec, y.fetch(), dy.initial()));
    dz = before.view();
    host_dz = before.fetch();
  }
  const auto marked = sd::before_activation(dz);
  make.check_gradient("dx", spec.input_gradient(),
                      sd::reference::backward_data(spec, host_dz, w.initial()),
                      [&](const auto& dx) { conv.backward_data(marked, w.view(), dx); });
  make.check_gradient("dw", spec.filter_gradient(),
                      sd::reference::backward_filter(spec, x.initial(), host_dz),
                      [&](const auto& dw) { conv.backward_filter(x.view(), marked, dw); });
  make.check_gradient("db", {spec.output().shape()[1]}, sd::reference::backward_bias(spec, host_dz),
                      [&](const auto& db) { conv.backward_bias(marked, db); });
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Pooling<T>& pooling,
                             Random& random) {
  INFO(pooling.explain());
  const sd::PoolingSpec& spec = pooling.spec();
  const Operands make(gpu, pooling, random);
  const Guarded x = make.input(spec.input());
  const Guarded y = make.output(spec.output());
  pooling.forward(x.view(), y.view());
  make.check(y, sd::reference::forward(spec, x.initial()));
  if (!spec.trains()) return;
  const Guarded dy = make.input(spec.output_gradient());
  make.check_gradient("dx", spec.input_gradient(),
                      sd::reference::backward(spec, x.initial(), dy.initial()),
                      [&](const auto& dx) { pooling.backward(x.view(), dy.view(), dx); });
}

/// Builds, checks every call, and tells what was planned.
template <class Builder>
sd::Report check_built(const sd::Context& gpu, const Builder& builder) {
  Random random;
  const auto built = builder.build(gpu);
  check_against_reference(gpu, built, random);
  return built.explain();
}

}  // namespace test
