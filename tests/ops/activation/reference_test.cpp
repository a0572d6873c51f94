#include <cmath>
#include <limits>

#include "safednn/ops/convolution.hpp"
#include "safednn/ops/convolution/reference.hpp"
#include "support/catch.hpp"

namespace activation_reference_test {

namespace sd = safednn;
using sd::Activation;
using Values = sd::HostTensor<double>;

sd::ConvolutionSpec one_element(const Activation& activation) {
  return sd::convolution<double>().input({1, 1, 1}).filter({1, 1, 1}).activation(activation).spec();
}

Values single(double value) { return {{1, 1, 1}, {value}}; }

double value_at(const Activation& activation, double x) {
  return sd::reference::forward(one_element(activation), single(x), single(1)).at({0, 0, 0});
}

double slope_at(const Activation& activation, double x) {
  const Values y = single(value_at(activation, x));
  return sd::reference::backward_activation(one_element(activation), y, single(1)).at({0, 0, 0});
}

TEST_CASE("the reference activations do not overflow far from zero", "[reference]") {
  for (const Activation& ramp :
       {Activation::softplus(), Activation::gelu(), Activation::gelu_tanh(), Activation::swish(),
        Activation::mish()}) {
    INFO(ramp);
    CHECK(value_at(ramp, 1000) == 1000);
    CHECK(value_at(ramp, -1000) == 0);
  }
  CHECK(value_at(Activation::sigmoid(), 1000) == 1);
  CHECK(value_at(Activation::sigmoid(), -1000) == 0);
  CHECK(value_at(Activation::elu(2), -1000) == -2);
}

TEST_CASE("a reference activation does not hide a NaN", "[reference]") {
  for (const Activation& activation : {Activation::relu(), Activation::leaky_relu(),
                                       Activation::clipped_relu(), Activation::softplus()}) {
    INFO(activation);
    CHECK(std::isnan(value_at(activation, std::numeric_limits<double>::quiet_NaN())));
  }
}

TEST_CASE("at a kink, the reference's slope is that of the flatter side", "[reference]") {
  CHECK(slope_at(Activation::relu(), 0) == 0);
  CHECK(slope_at(Activation::leaky_relu(0.25), 0) == 0.25);
  CHECK(slope_at(Activation::clipped_relu(6), 0) == 0);
  CHECK(slope_at(Activation::clipped_relu(6), 6) == 0);
  CHECK(slope_at(Activation::elu(0.5), 0) == 0.5);
}

TEST_CASE("the reference refuses the gradient of an activation that is not monotonic",
          "[reference]") {
  CHECK_REFUSED(slope_at(Activation::gelu(), 1), sd::InvalidArgument, "gradient of gelu()",
                "does not follow from its result");
}

}  // namespace activation_reference_test
