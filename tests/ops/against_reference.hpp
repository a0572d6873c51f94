#pragma once

// Runs every call of a built operation on random data, and checks each against the reference.

#include <optional>

#include "support/operands.hpp"

namespace test {

inline sd::HostTensor<double> plus(sd::HostTensor<double> sum, const sd::HostTensor<double>& more) {
  for (std::size_t i = 0; i < sum.values().size(); ++i) sum.values()[i] += more.values()[i];
  return sum;
}

/// The operation and the routes of its calls, for a sweep to sum its faults up by.
inline std::string subject_of(const sd::Report& report) {
  std::string text = report.problem.substr(0, report.problem.find(':'));
  for (const sd::PlanReport& plan : report.plans) {
    if (text.find(plan.route) == std::string::npos) text += ", \"" + plan.route + '"';
  }
  return text;
}

/// Makes the operands of one problem.
class Operands {
 public:
  template <class Built>
  Operands(const sd::Context& gpu, const Built& built, Random& random)
      : gpu_(gpu),
        type_(built.spec().type()),
        alignment_(built.spec().alignment()),
        policy_(built.explain().policy),
        subject_(subject_of(built.explain())),
        random_(random) {}

  [[nodiscard]] Operands of_type(sd::DataType type) const {
    Operands other = *this;
    other.type_ = type;
    other.alignment_ = std::max(alignment_, sd::size_of(type));
    return other;
  }

  /// Random from -1 to 1, or else what `reshape` makes of that.
  [[nodiscard]] Guarded input(const sd::Layout& layout,
                              const std::function<double(double)>& reshape = nullptr) const {
    // The reference's own sum of one value many times over is exact only if that value is short.
    const bool repeats = type_ == sd::DataType::float64 && sd::detail::overlaps_itself(layout);
    sd::HostTensor<double> values = random_.values(layout.shape(), type_);
    if (reshape)
      std::transform(values.values().begin(), values.values().end(), values.values().begin(),
                     reshape);
    if (repeats) values = rounded_to(sd::DataType::float16, values);
    return {gpu_, type_, layout, alignment_, values};
  }

  /// Whole numbers, of which any sum of `terms` is exact.
  [[nodiscard]] Guarded whole_input(const sd::Layout& layout, std::int64_t terms = 1) const {
    return {gpu_, type_, layout, alignment_,
            random_.sparse(layout.shape(), Random::exact_density(type_, terms))};
  }

  /// The values of `source`, with one NaN among them.
  [[nodiscard]] Guarded spoiled(const Guarded& source) const {
    sd::HostTensor<double> values = source.initial();
    const std::int64_t count = values.shape().element_count();
    if (count > 0) values.values()[static_cast<std::size_t>(random_.between(0, count - 1))] = NAN;
    return {gpu_, type_, source.view().layout(), alignment_, values};
  }

  /// Now and then, where the layouts agree, a copy of `source` to work in place on.
  [[nodiscard]] Guarded output_or_copy(const sd::Layout& layout, const Guarded& source) const {
    if (layout != source.view().layout() || !random_.one_in(3)) return output(layout);
    return {gpu_, type_, layout, alignment_, source.initial()};
  }
  [[nodiscard]] Guarded output(const sd::Layout& layout) const {
    return {gpu_, type_, layout, alignment_};
  }

  void check(const Guarded& actual, const sd::HostTensor<double>& expected,
             double scale = 0) const {
    check(actual, expected, Allowance::rounding(expected, type_, policy_, scale));
  }
  void check(const Guarded& actual, const sd::HostTensor<double>& expected,
             const Allowance& allowance) const {
    check_judgement(judge(actual.fetch(), expected, allowance), subject_);
  }

  /// Has `compute` overwrite a gradient, and then add to another.
  template <class Compute>
  void check_gradient(const char* name, const sd::Layout& layout,
                      const sd::HostTensor<double>& expected, const Compute& compute,
                      double scale = 0) const {
    INFO(name);
    const Guarded fresh = output(layout);
    compute(fresh.view());
    check(fresh, expected, scale);
    INFO("accumulating");
    const Guarded total = input(layout);
    compute(sd::accumulate(total.view()));
    check(total, plus(expected, total.initial()), std::max(scale, largest(expected)));
  }

 private:
  const sd::Context& gpu_;
  sd::DataType type_;
  std::size_t alignment_;
  sd::Policy policy_;
  std::string subject_;
  Random& random_;
};

template <class Spec>
double largest_sum(const Spec& spec, const sd::HostTensor<double>& x,
                   const sd::HostTensor<double>& w) {
  sd::HostTensor<double> sums(spec.output().shape());
  sd::detail::HostWeighting<Spec>::for_each(
      spec, [y = sums.values(), a = x.values(), b = w.values()](auto i, auto j, auto k) {
        y[k] += a[i] * b[j];
      });
  return largest(sums);
}

/// For a convolution or a linear layer. `backward_weight(x, dz, dw)` calls that of its kind.
template <class Built, class BackwardWeight>
void check_fused(const sd::Context& gpu, const Built& conv, Random& random,
                 const sd::Layout& weight, const sd::Layout& weight_gradient,
                 const BackwardWeight& backward_weight) {
  using T = typename Built::value_type;
  INFO(conv.explain());
  const auto& spec = conv.spec();
  const Operands make(gpu, conv, random);
  const Guarded x = make.input(spec.input());
  const Guarded w = make.input(weight);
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
    const Guarded twice = make.output(spec.output());
    conv.backward_activation(y.view(), dy.view(), twice.view());
    conv.backward_activation(y.view(), dy.view(), sd::accumulate(twice.view()));
    sd::HostTensor<double> doubled = before.fetch();
    for (double& value : doubled.values()) value *= 2;
    make.check(twice, doubled);
    dz = before.view();
    host_dz = before.fetch();
  }
  const auto marked = sd::before_activation(dz);
  make.check_gradient("dx", spec.input_gradient(),
                      sd::reference::backward_data(spec, host_dz, w.initial()),
                      [&](const auto& dx) { conv.backward_data(marked, w.view(), dx); });
  const Operands parameters = make.of_type(spec.parameter_gradient_type());
  parameters.check_gradient("dw", weight_gradient,
                            sd::detail::weight_gradient(spec, x.initial(), host_dz),
                            [&](const auto& dw) { backward_weight(x.view(), marked, dw); });
  const sd::HostTensor<double> db = sd::reference::backward_bias(spec, host_dz);
  parameters.check_gradient("db", db.shape(), db,
                            [&](const auto& result) { conv.backward_bias(marked, result); });
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Convolution<T>& conv,
                             Random& random) {
  check_fused(gpu, conv, random, conv.spec().filter(), conv.spec().filter_gradient(),
              [&](const auto&... operands) { conv.backward_filter(operands...); });
}

template <class T>
void check_against_reference(const sd::Context& gpu, const sd::Linear<T>& layer, Random& random) {
  check_fused(gpu, layer, random, layer.spec().weight(), layer.spec().weight_gradient(),
              [&](const auto&... operands) { layer.backward_weight(operands...); });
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
