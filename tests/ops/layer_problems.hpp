#pragma once

// Random problems of the operations without a window, with their type chosen at run time.

#include "ops/random_problems.hpp"

namespace test {

class RandomLayer : public RandomProblem {
 public:
  explicit RandomLayer(Random& random) : RandomProblem(random), random_(random) {}

  /// Calls `visit(builder, policy)`. The kind follows from the problem's number.
  template <class Visit>
  void with_builder(const Visit& visit) {
    const auto finish = [&](const auto& builder) {
      visit(builder.alignment(alignment).policy(policy), policy);
    };
    switch (random_.problem() % 17) {
      case 0:
        return finish(with_results(
            random_, sd::activation(type, random_activation(random_)).input(tensor(shape(0, 5))),
            true));
      case 1:
      case 2: return finish(arithmetic());
      case 3:
      case 4:
        return finish(
            reduction(sd::reduction(type, static_cast<sd::Reducer>(random_.between(0, 7))), true));
      case 5:
        return random_.one_in(2)
                   ? finish(
                         reduction(random_.one_in(2) ? sd::argmax(type) : sd::argmin(type), false))
                   : finish(local_response());
      case 6: return finish(softmax());
      case 7:
      case 8: return finish(batch_norm());
      case 9:
        return random_.one_in(2) ? finish(norm(sd::instance_norm(type), shape(3, 5)))
                                 : finish(group_norm());
      case 10:
        return random_.one_in(2) ? finish(last_axes(sd::layer_norm(type)))
                                 : finish(last_axes(sd::rms_norm(type)));
      case 11:
      case 12: return finish(matmul());
      case 13: return finish(linear());
      case 14: return finish(cross_entropy());
      case 15: return finish(ctc());
      default: return random_.one_in(2) ? finish(sgd()) : finish(folding());
    }
  }

 private:
  /// One in three has an axis that is long enough to be folded in parts.
  sd::Shape shape(std::int64_t least_rank, std::int64_t most_rank, bool may_be_empty = true) {
    sd::Integers all =
        sd::Integers::filled(static_cast<std::size_t>(random_.between(least_rank, most_rank)), 1);
    const std::int64_t longest =
        random_.one_in(3) ? random_.between(0, sd::Integer(all.size())) : -1;
    std::int64_t room = longest < 0 ? 20'000 : 100;
    for (std::size_t i = all.size(); i-- > 0;) {
      all[i] = std::min(room, random_.pick<std::int64_t>({1, 2, 3, 4, 7, 8, 16, 24, 33, 64}));
      room /= all[i];
    }
    if (longest >= 0 && longest < sd::Integer(all.size())) {
      const sd::Shape rest = sd::Shape(all).with(static_cast<std::size_t>(longest), 1);
      all[static_cast<std::size_t>(longest)] = std::min(
          200'000 / rest.element_count(), random_.pick<std::int64_t>({768, 2500, 4099, 40'000}));
    }
    if (may_be_empty && batch == 0 && all.size() > 1) all[0] = 0;
    return sd::Shape(all);
  }

  sd::Layout tensor(const sd::Shape& of) { return layout(random_, of, true); }
  std::int64_t axis_of(const sd::Shape& of) {
    return random_.between(-sd::Integer(of.rank()), sd::Integer(of.rank()) - 1);
  }

  /// `all` with some axes of extent 1, and perhaps without its first ones.
  sd::Integers broadcast_from(const sd::Shape& all) {
    if (random_.one_in(2)) return all.extents();
    sd::Integers result;
    for (const std::int64_t extent : all) {
      if (!result.empty() || !random_.one_in(3)) result.push_back(random_.one_in(2) ? 1 : extent);
    }
    return result;
  }

  template <class Builder>
  Builder with_pair(Builder builder, const sd::Layout& left, const sd::Layout& right) {
    builder = builder.left(left).right(right);
    const sd::Shape y = builder.spec().output().shape();
    if (random_.one_in(3)) builder = builder.output(layout(random_, y, false));
    if (random_.one_in(4)) return builder;
    if (random_.one_in(4)) builder = builder.left_gradient(layout(random_, left.shape(), false));
    if (random_.one_in(4)) builder = builder.right_gradient(layout(random_, right.shape(), false));
    return random_.one_in(4) ? builder.training().output_gradient(tensor(y)) : builder.training();
  }

  sd::ArithmeticBuilder<void> arithmetic() {
    const sd::Shape all = shape(0, 5);
    const sd::Layout left = tensor(sd::Shape(broadcast_from(all)));
    return with_pair(sd::arithmetic(type, static_cast<sd::Operator>(random_.between(0, 6))), left,
                     tensor(sd::Shape(broadcast_from(all))));
  }

  template <class Builder>
  Builder reduction(Builder builder, bool may_train) {
    const sd::Shape x = shape(0, 5);
    sd::Integers axes;
    for (std::size_t axis = x.empty() ? 1 : 0; axis < x.rank(); ++axis) {
      if (random_.one_in(2) || x[axis] > 100)
        axes.push_back(sd::Integer(axis) -
                       (random_.one_in(2) ? sd::Integer(x.rank()) : sd::Integer(0)));
    }
    if (x.empty() || !random_.one_in(8)) builder = builder.axes(axes);
    return with_results(random_, builder.input(tensor(x)).keep_axes(random_.one_in(2)), may_train);
  }

  sd::SoftmaxBuilder<void> softmax() {
    const sd::Shape x = shape(1, 4);
    const auto builder = random_.one_in(2) ? sd::softmax(type) : sd::log_softmax(type);
    return with_results(random_, builder.input(tensor(x)).axis(random_.one_in(2) ? -1 : axis_of(x)),
                        true);
  }

  sd::LocalResponseBuilder<void> local_response() {
    const auto builder = sd::local_response_norm(type)
                             .input(tensor(shape(3, 5)))
                             .size(random_.pick({1, 2, 3, 4, 5, 5, 17}));
    return with_results(
        random_,
        builder.alpha(0.8).beta(random_.pick({0.75, 0.5})).offset(random_.pick({1.0, 2.0})), true);
  }

  template <class Builder>
  Builder norm(Builder builder, const sd::Shape& x) {
    if (random_.one_in(3)) builder = builder.scale(random_.one_in(2)).bias(random_.one_in(2));
    return with_results(random_, builder.input(tensor(x)).epsilon(random_.pick({0.01, 0.1})), true);
  }

  sd::NormBuilder<void, sd::NormKind::batch> batch_norm() {
    const sd::Shape x = shape(2, 5, false);
    const auto builder = sd::batch_norm(type).momentum(0.3);
    return norm(
        random_.one_in(5) ? builder.running_statistics(false) : builder.frozen(random_.one_in(5)),
        x.with(0, std::max<std::int64_t>(x[0], 2)));
  }

  sd::NormBuilder<void, sd::NormKind::group> group_norm() {
    const sd::Shape x = shape(2, 5);
    std::int64_t groups = random_.pick({1, 2, 3, 4, 8});
    while (x[1] % groups != 0) --groups;
    return norm(sd::group_norm(type).groups(groups), x);
  }

  template <class Builder>
  Builder last_axes(const Builder& builder) {
    const sd::Shape x = shape(1, 4);
    return norm(builder.last_axes(random_.one_in(2) ? 1
                                                    : random_.between(1, sd::Integer(x.rank()) -
                                                                             (x.empty() ? 1 : 0))),
                x);
  }

  std::int64_t side() { return random_.pick({1, 2, 5, 8, 16, 16, 24, 64}); }

  sd::MatmulBuilder<void> matmul() {
    sd::Integers batches;
    for (std::int64_t i = random_.between(0, 3); i > 0; --i)
      batches.push_back(batches.empty() ? batch : random_.between(1, 3));
    const std::int64_t depth = random_.one_in(20) ? random_.pick({0, 300}) : side();
    const auto factor = [&](bool left) {
      sd::Integers all = random_.one_in(8) ? sd::Integers() : broadcast_from(sd::Shape(batches));
      const bool vector = all.empty() && random_.one_in(4);
      if (!vector) all.push_back(left ? side() : depth);
      all.push_back(left || vector ? depth : side());
      const sd::Shape of(all);
      return random_.one_in(3) ? sd::Layout(sd::Layout(of).transposed().shape()).transposed()
                               : tensor(of);
    };
    const sd::Layout left = factor(true);
    return with_pair(sd::matmul(type), left, factor(false));
  }

  sd::LinearBuilder<void> linear() {
    sd::Integers x;
    for (std::int64_t i = random_.pick({0, 1, 1, 2, 3}); i > 0; --i)
      x.push_back(x.empty() ? batch : random_.pick({1, 3, 8}));
    x.push_back(side());
    const sd::Shape w{side(), x[x.size() - 1]};
    auto builder = sd::linear(type).input(tensor(sd::Shape(x))).weight(tensor(w));
    builder = builder.bias(!random_.one_in(4));
    builder = builder.residual(random_.one_in(3));
    if (random_.one_in(2)) builder = builder.activation(random_activation(random_));
    builder = with_results(random_, builder, builder.spec().activation().is_monotonic());
    return builder.spec().trains() && random_.one_in(4)
               ? builder.weight_gradient(layout(random_, w, false))
               : builder;
  }

  /// A loss keeps a value for each sample in its workspace.
  template <class Builder>
  Builder loss(const Builder& builder, const sd::Shape& x, const sd::Shape& labels) {
    policy = sd::Policy();
    const sd::DataType label_type = random_.pick({sd::DataType::int32, sd::DataType::int64});
    const sd::Layout of_labels = layout(random_, labels, false);
    const auto total = static_cast<sd::LossTotal>(random_.between(0, 2));
    return builder.input(tensor(x))
        .labels(of_labels, label_type)
        .total(total)
        .gradient_scale(
            total == sd::LossTotal::mean ? static_cast<double>(std::max<std::int64_t>(x[0], 1)) : 1)
        .training();
  }

  sd::CrossEntropyBuilder<void> cross_entropy() {
    const sd::Shape x = shape(1, 4);
    const auto axis =
        static_cast<std::size_t>(random_.between(x.empty() ? 1 : 0, sd::Integer(x.rank()) - 1));
    sd::Integers samples;
    for (std::size_t i = 0; i < x.rank(); ++i) {
      if (i != axis) samples.push_back(x[i]);
    }
    const auto builder =
        sd::cross_entropy(type).axis(axis).label_smoothing(random_.pick({0.0, 0.2}));
    return loss(random_.one_in(2) ? builder.ignore_label(random_.pick({-100, 0})) : builder, x,
                sd::Shape(samples));
  }

  sd::CtcLossBuilder<void> ctc() {
    const sd::Shape x{batch, random_.pick({1, 5, 20, 70}), random_.pick({2, 3, 29, 300})};
    const auto builder = sd::ctc_loss(type).blank(random_.pick<std::int64_t>({0, x[2] - 1}));
    return loss(builder.zero_infinity(random_.one_in(2)), x,
                {batch, random_.between(1, (x[1] + 1) / 2)});
  }

  sd::SgdBuilder<void> sgd() {
    const sd::Shape w = shape(0, 4);
    auto builder =
        sd::sgd(type).parameter(layout(random_, w, false)).weight_decay(0.25).gradient_scale(0.5);
    builder = random_.one_in(2) ? builder.learning_rate(0.3) : builder.learning_rate();
    if (random_.one_in(3)) builder = builder.gradient(tensor(w));
    return random_.one_in(3) ? builder : builder.momentum(0.9).nesterov(random_.one_in(2));
  }

  sd::BatchNormFoldingBuilder<void> folding() {
    const sd::Shape w = shape(2, 5, false);
    auto builder = sd::batch_norm_folding(type).filter(tensor(w));
    builder = builder.filter_bias(random_.one_in(2));
    return random_.one_in(3) ? builder.transposed(w[0] % 2 == 0 ? 2 : 1) : builder;
  }

  Random& random_;
};

}  // namespace test
