#include <limits>
#include <string>

#include "safednn/ops/convolution.hpp"
#include "support/catch.hpp"

namespace fusion_spec_test {

namespace sd = safednn;
using sd::Activation;
using sd::InvalidArgument;
using sd::Layout;
using sd::detail::message;

auto plain() { return sd::convolution<float>().input({2, 4, 8}).filter({5, 4, 3}); }

TEST_CASE("a convolution fuses nothing unless told", "[specs]") {
  for (const auto& builder :
       {plain(), plain().bias().residual({2, 5, 6}).bias(false).residual(false)}) {
    const sd::ConvolutionSpec spec = builder.spec();
    CHECK_FALSE(spec.bias().has_value());
    CHECK_FALSE(spec.residual().has_value());
    CHECK(spec.activation().is_identity());
  }
}

TEST_CASE("a bias has one value per filter, even for an empty batch", "[specs]") {
  CHECK(plain().bias().spec().bias() == Layout{5});
  CHECK(plain().input({0, 4, 8}).bias().spec().bias() == Layout{5});
}

TEST_CASE("a residual is laid out as the output unless told", "[specs]") {
  const Layout last = Layout::channels_last({2, 5, 6});
  CHECK(plain().residual().output(last).spec().residual() == last);
  CHECK(plain().residual(last).spec().residual() == last);
  CHECK(plain().residual(last).residual().spec().residual() == Layout{2, 5, 6});
}

TEST_CASE("a residual may be a broadcast, but of no other shape than the output", "[specs]") {
  const Layout broadcast = Layout{1, 5, 6}.broadcast_to({2, 5, 6});
  CHECK(plain().residual(broadcast).spec().residual() == broadcast);
  CHECK_REFUSED(plain().residual({1, 5, 6}).spec(), InvalidArgument,
                "residual was given as [1,5,6]", "output is [2,5,6]", "broadcast_to()");
}

TEST_CASE("an activation prints as the call that makes it, with its default", "[specs]") {
  std::string text;
  for (const Activation& activation :
       {Activation::identity(), Activation::relu(), Activation::leaky_relu(),
        Activation::clipped_relu(), Activation::sigmoid(), Activation::tanh(), Activation::elu(),
        Activation::softplus(), Activation::gelu(), Activation::gelu_tanh(), Activation::swish(),
        Activation::mish()}) {
    text += message(activation, ' ');
  }
  CHECK(text ==
        "identity() relu() leaky_relu(0.01) clipped_relu(6) sigmoid() tanh() elu(1) softplus() "
        "gelu() gelu_tanh() swish() mish() ");
}

TEST_CASE("an activation's parameter must be finite and not negative", "[specs]") {
  using Limits = std::numeric_limits<double>;
  CHECK(Activation::leaky_relu(0).parameter() == 0);
  CHECK_REFUSED(Activation::leaky_relu(-0.5), InvalidArgument, "Activation::leaky_relu(-0.5)",
                "0 or more");
  CHECK_REFUSED(Activation::clipped_relu(Limits::infinity()), InvalidArgument, "clipped_relu(inf)");
  CHECK_REFUSED(Activation::elu(Limits::quiet_NaN()), InvalidArgument, "elu(nan)");
}

TEST_CASE("only a monotonic activation is fused for training", "[specs]") {
  for (const Activation& activation :
       {Activation::relu(), Activation::leaky_relu(), Activation::clipped_relu(),
        Activation::sigmoid(), Activation::tanh(), Activation::elu(), Activation::softplus()}) {
    INFO(activation);
    CHECK_NOTHROW(plain().activation(activation).training().spec());
  }
  for (const Activation& activation :
       {Activation::gelu(), Activation::gelu_tanh(), Activation::swish(), Activation::mish()}) {
    CHECK(plain().activation(activation).spec().activation().kind() == activation.kind());
    CHECK_REFUSED(plain().activation(activation).training().spec(), InvalidArgument,
                  message("the gradient of ", activation), "apply it separately");
  }
}

TEST_CASE("a convolution prints what it fuses", "[specs]") {
  CHECK_THAT(message(plain().bias().residual().activation(Activation::elu(0.5)).spec()),
             EndsWith("output [2,5,6], bias, residual [2,5,6], elu(0.5)"));
}

TEST_CASE("a fused convolution has no descriptor", "[specs]") {
  CHECK_NOTHROW(plain().descriptor());
  for (const auto& fused :
       {plain().bias(), plain().residual(), plain().activation(Activation::relu())}) {
    CHECK_REFUSED(fused.descriptor(), sd::Unsupported, "no bias, residual or activation",
                  "Use build()");
  }
}

}  // namespace fusion_spec_test
