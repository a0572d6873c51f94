#include <cstdint>

#include "support/operands.hpp"

namespace adamw_test {

using Values = sd::HostTensor<double>;
using sd::InvalidArgument;

TEST_CASE("the reference's AdamW and its clipping equal PyTorch's", "[reference]") {
  const auto spec = sd::adamw<double>()
                        .parameter({3})
                        .learning_rate(0.1)
                        .betas(0.8, 0.9)
                        .epsilon(0.01)
                        .weight_decay(0.2)
                        .clip_norm(1)
                        .spec();
  sd::reference::AdamWState<double> state{{{3}, {1, -2, 0.5}}, Values({3}), Values({3})};
  for (const Values& gradient : {Values({3}, {3, -4, 0}), Values({3}, {0.1, 0.2, -0.3})})
    state = sd::reference::step(spec, state, gradient);
  CHECK(sd::compare(state.parameter, Values({3}, {0.788944169542, -1.78182027038, 0.55341409319}),
                    1e-10)
            .ok());
  CHECK(state.steps == 2);
}

TEST_CASE("an optimiser's builder names each mistake") {
  const auto adamw = sd::adamw<float>().parameter({4, 2}).learning_rate(0.1);
  CHECK_REFUSED(sd::adamw<float>().parameter({4}).spec(), InvalidArgument, "learning_rate");
  CHECK_REFUSED(adamw.betas(0.9, 1).spec(), InvalidArgument, "betas(0.9, 1)");
  CHECK_REFUSED(adamw.epsilon(0).spec(), InvalidArgument, "epsilon(0)");
  CHECK_REFUSED(adamw.clip_norm(0).spec(), InvalidArgument, "clear every gradient");
  CHECK_REFUSED(adamw.loss_scaling(0).spec(), InvalidArgument, "loss_scaling(0)");
  CHECK_REFUSED(adamw.decayed(2).spec(), InvalidArgument, "one axis");
  CHECK_REFUSED(adamw.rounded_copy<float>().spec(), InvalidArgument, "sd::half");
  CHECK_REFUSED(sd::adamw<sd::bfloat16>().parameter({4}).learning_rate(1).spec(), InvalidArgument,
                "rounded_copy<sd::bfloat16>()");
}

TEST_CASE("AdamW writes the rounded copy, and clips a gradient whose squares overflow", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::Random random;
  const sd::Shape shape{1001};
  const auto adamw = sd::adamw<float>()
                         .parameter(shape)
                         .learning_rate(0.1)
                         .clip_norm(1)
                         .rounded_copy<sd::half>()
                         .build(gpu);
  const auto start = random.tensor<float>(shape);
  auto huge = random.tensor<float>(shape);
  for (float& value : huge.values()) value *= 1e30F;
  auto w = gpu.upload(start), mean = gpu.zeros<float>(shape), square = gpu.zeros<float>(shape);
  auto steps = gpu.zeros<std::int64_t>(sd::Shape());
  auto copy = gpu.uninitialized<sd::half>(shape);
  adamw.step(w, gpu.upload(huge), mean, square, steps, sd::rounded_copy(copy));
  const auto after = sd::reference::step<double>(
      adamw.spec(), {start.as<double>(), Values(shape), Values(shape)}, huge.as<double>());
  test::check_matches(gpu.download(w), after.parameter);
  test::check_matches(gpu.download(mean), after.mean);
  test::check_equal(gpu.download(copy), gpu.download(w).as<sd::half>());
  CHECK(gpu.download(steps).at({}) == 1);
}

}  // namespace adamw_test
