#pragma once

// Every operation that draws no random numbers.

#include "ops/harness.hpp"

namespace test {

template <class Builder>
Harness with_gradients(const Builder& builder, std::size_t positional) {
  return {builder, builder.training(), positional};
}

template <class Builder>
Harness forward_only(const Builder& builder, std::size_t positional) {
  return {builder, builder, positional};
}

/// One random problem of each operation.
inline std::vector<Harness> every_operation(sd::DataType type, Random& random) {
  const std::int64_t n = random.between(2, 4), c = random.between(2, 5), s = random.between(4, 7);
  const auto image = [&](std::int64_t channels) {
    const sd::Shape shape{n, channels, s, s + 1};
    return random.one_in(2) ? nhwc(shape) : sd::Layout(shape);
  };
  const sd::Shape rows{n, s, 8}, heads{n, 2, s, 8};
  const auto tanh = sd::Activation::tanh();
  const auto batch_norm = sd::batch_norm(type).input(image(c));
  const auto recurrent = [&](const auto& builder) {
    return forward_only(builder.input(rows).hidden_size(c).initial_state().final_state().weights(
                            sd::init::xavier(1)),
                        1);
  };
  const auto layer =
      sd::multi_head_attention(type).heads(2).query(rows).weights(sd::init::xavier(2));
  std::vector<Harness> all{
      with_gradients(sd::activation(type, tanh).input(image(c)), 1),
      with_gradients(sd::affine_grid(type).input({n, 2, 3}).size({s, c}), 1),
      with_gradients(sd::arithmetic(type, sd::Operator::multiply).left(image(c)).right({c, 1, 1}),
                     2),
      with_gradients(sd::attention(type).query(heads).key(heads).value(heads).causal(), 3),
      forward_only(sd::batch_norm_folding(type).filter({c, 3, 2, 2}), 1)
          .whole("running_variance", 1, 3),
      forward_only(sd::cache_append(type).input(heads).cache({n, 2, s + 3, 8}).query_lengths(), 2)
          .whole("positions", 0, 3)
          .whole("query_lengths", 0, s),
      with_gradients(sd::concat(type).inputs({image(c), image(1), image(8)}).axis(1), 3),
      forward_only(sd::conversion(type, sd::DataType::float64).input(image(c)), 1),
      with_gradients(sd::convolution(type)
                         .input(image(c))
                         .filter({3, c, 3, 3})
                         .padding(1)
                         .bias()
                         .residual()
                         .activation(tanh),
                     2),
      with_gradients(sd::cross_entropy(type).input({n, c}).labels({n}), 2)
          .whole("labels", 0, c - 1),
      with_gradients(sd::ctc_loss(type).input({n, s, c}).labels({n, 2}), 2)
          .whole("labels", 1, c - 1)
          .whole("lengths", 3, s)
          .whole("label_lengths", 1, 2),
      with_gradients(sd::embedding(type).indices({n, s}).table({c, 8}), 2)
          .whole("indices", 0, c - 1),
      with_gradients(sd::mse_loss(type).input(image(c)), 2),
      with_gradients(
          sd::binary_cross_entropy(type).input(rows).target(rows).total(sd::LossTotal::each), 2),
      with_gradients(sd::grid_sample(type).input(image(c)).grid({n, 3, s, 2}), 2),
      with_gradients(sd::grid_sample(type)
                         .input({n, c, 2, 3, s})
                         .grid({n, 2, s, 3, 3})
                         .padding(sd::GridPadding::reflection)
                         .align_corners(),
                     2),
      with_gradients(sd::linear(type).input(rows).weight({c, 8}).bias(), 2),
      with_gradients(sd::local_response_norm(type).input(image(c)).size(3).alpha(0.5), 1),
      with_gradients(sd::matmul(type).left(rows).right({8, c}), 2),
      with_gradients(layer.projection_bias().residual(), 1),
      with_gradients(layer.key({n, s + 2, 6}), 2),
      with_gradients(sd::layer_norm(type).input(rows), 1),
      forward_only(batch_norm, 1).whole("running_variance", 1, 3),
      forward_only(batch_norm.training(), 1).whole("running_variance", 1, 3),
      with_gradients(sd::max_pooling(type).input(image(c)).window({2, 2}), 1),
      with_gradients(sd::average_pooling(type).input(image(c)).window({3, 2}).padding(1), 1),
      with_gradients(sd::reduction(type, sd::Reducer::norm2).input(image(c)).axes({1, 3}), 1),
      with_gradients(sd::arithmetic(type, sd::Operator::prelu).left(image(c)).right({c, 1, 1}), 2),
      forward_only(sd::relation(type, sd::Relation::less).left(image(c)).right({c, 1, 1}), 2),
      with_gradients(sd::unary(type, sd::Function::erf).input(image(c)), 1),
      with_gradients(sd::where(type).condition({s, s + 1}).left(image(c)).right({c, 1, 1}), 3)
          .whole("condition", 0, 2),
      with_gradients(sd::depth_to_space(type).input(image(4 * c)).block(2), 1),
      with_gradients(
          sd::pad(type).input(image(c)).before({2, -1}).after({1, 3}).mode(sd::PadMode::reflect),
          1),
      with_gradients(
          sd::resize(type).input(image(c)).size({3, 9}).interpolation(sd::Interpolation::cubic), 1),
      with_gradients(sd::slice(type).input(image(c)).range(2, -1, 0, -2), 1),
      with_gradients(sd::cumulative_sum(type).input(image(c)).axis(2).exclusive(), 1),
      with_gradients(sd::gather(type).input(image(c)).indices({s, 5}).axis(1), 2)
          .whole("indices", -c, c - 1),
      with_gradients(sd::gather_elements(type).input(image(c)).indices({n, 7, s, s}).axis(1), 2)
          .whole("indices", -c, c - 1),
      forward_only(sd::scatter_elements(type).input(image(c)).indices({n, 20, s, s}).axis(1), 3)
          .whole("indices", -c, c - 1),
      with_gradients(sd::top_k(type).input(image(c)).k(2).axis(1), 1),
      with_gradients(sd::rotary(type).input(heads).rotated(4).positions({n}), 1)
          .whole("positions", 0, 999),
      forward_only(sd::sampling(type).input(rows), 1),
      with_gradients(sd::softmax(type).input(image(c)).axis(1), 1),
      with_gradients(sd::split(type).input(image(c + 9)).axis(1).sizes({c, 1, 8}), 1)};
  if (!sd::detail::is_jit_only()) {
    all.push_back(recurrent(sd::lstm(type)));
    all.push_back(recurrent(sd::gru(type).bidirectional()));
  }
  if (sd::size_of(type) == 2) return all;  // SGD then rounds at random, and AdamW refuses.
  const auto sgd = sd::sgd(type).learning_rate(0.5).momentum(0.9);
  const auto adamw = sd::adamw(type).learning_rate(0.5).weight_decay(0.5);
  const auto with_everything = [](const auto& optimizer) {
    return optimizer.parameter({70001})
        .learning_rate()
        .weight_decay(0.5)
        .decayed(999)
        .clip_norm(2)
        .gradient_norm()
        .loss_scaling(2);
  };
  all.push_back(forward_only(sgd.parameter(rows), 3));
  all.push_back(forward_only(with_everything(sgd), 3).whole("loss_scale", 1, 2));
  for (const auto& one : {adamw.parameter(rows), with_everything(adamw)})
    all.push_back(forward_only(one, 5)
                      .whole("the mean square", 0, 2)
                      .whole("the steps", 0, 9)
                      .whole("loss_scale", 1, 2));
  return all;
}

}  // namespace test
