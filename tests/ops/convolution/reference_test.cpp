#include "safednn/ops/convolution/reference.hpp"

#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "reference/cases.hpp"
#include "safednn/ops/convolution.hpp"
#include "support/catch.hpp"

namespace reference_cases::convolution_test {

using sd::reference::backward_activation;
using sd::reference::backward_bias;
using sd::reference::backward_data;
using sd::reference::backward_filter;
using sd::reference::forward;

sd::Activation activation_of(const Case& problem) {
  using sd::Activation;
  if (!problem.has("activation")) return Activation::identity();
  std::istringstream in(problem.settings.at("activation"));
  std::string name;
  double parameter = 0;
  in >> name >> parameter;
  const std::map<std::string, Activation> by_name{
      {"identity", Activation::identity()},
      {"relu", Activation::relu()},
      {"leaky_relu", Activation::leaky_relu(parameter)},
      {"clipped_relu", Activation::clipped_relu(parameter)},
      {"sigmoid", Activation::sigmoid()},
      {"tanh", Activation::tanh()},
      {"elu", Activation::elu(parameter)},
      {"softplus", Activation::softplus()},
      {"gelu", Activation::gelu()},
      {"gelu_tanh", Activation::gelu_tanh()},
      {"swish", Activation::swish()},
      {"mish", Activation::mish()}};
  return by_name.at(name);
}

std::optional<Values> optional_tensor(const Case& problem, const std::string& name) {
  if (problem.tensors.count(name) == 0) return std::nullopt;
  return problem[name];
}

sd::ConvolutionSpec spec_of(const Case& problem) {
  const auto finish = [&](const auto& builder) {
    return with_window_settings(builder, problem)
        .filter(problem["w"].shape())
        .groups(problem.has("groups") ? problem.integers("groups")[0] : 1)
        .flip_filter(problem.has("flip_filter"))
        .bias(problem.tensors.count("b") > 0)
        .residual(problem.tensors.count("z") > 0)
        .activation(activation_of(problem))
        .spec();
  };
  if (!problem.has("transposed")) return finish(sd::convolution<double>());
  const auto transposed = sd::transposed_convolution<double>();
  if (!problem.has("output_padding")) return finish(transposed);
  return finish(transposed.output_padding(problem.integers("output_padding")));
}

Values output_of(const sd::ConvolutionSpec& spec, const Case& problem) {
  return forward(spec, problem["x"], problem["w"], optional_tensor(problem, "b"),
                 optional_tensor(problem, "z"));
}

/// The gradient of each operand, by the operand's name.
std::map<std::string, Values> gradients_of(const sd::ConvolutionSpec& spec, const Case& problem) {
  const Values dz = backward_activation(spec, output_of(spec, problem), problem["dy"]);
  std::map<std::string, Values> gradients{{"x", backward_data(spec, dz, problem["w"])},
                                          {"w", backward_filter(spec, problem["x"], dz)}};
  if (spec.bias()) gradients.emplace("b", backward_bias(spec, dz));
  if (spec.residual()) gradients.emplace("z", dz);
  return gradients;
}

TEST_CASE("the reference convolution and its gradients equal PyTorch's", "[reference]") {
  for (const Case& problem : load_cases(GENERATE("convolution", "fused"))) {
    INFO(problem.name);
    const auto spec = spec_of(problem);
    check_close("y", output_of(spec, problem), problem["y"]);
    if (!spec.activation().is_monotonic()) continue;
    for (const auto& [name, gradient] : gradients_of(spec, problem)) {
      check_close(("d" + name).c_str(), gradient, problem["d" + name]);
    }
  }
}

TEST_CASE("the reference convolution's gradients equal finite differences", "[reference]") {
  for (const Case& problem : load_cases(GENERATE("convolution", "fused"))) {
    INFO(problem.name);
    const auto spec = spec_of(problem);
    if (!spec.activation().is_monotonic()) continue;
    for (const auto& entry : gradients_of(spec, problem)) {
      const std::string& name = entry.first;
      Case changed = problem;
      const auto of_operand = [&](const Values& moved) {
        changed.tensors.at(name) = moved;
        return output_of(spec, changed);
      };
      check_close(("d" + name).c_str(), entry.second,
                  numeric_gradient(of_operand, problem[name], problem["dy"]));
    }
  }
}

TEST_CASE("the reference convolution reads row-major values whatever the layouts", "[reference]") {
  const sd::Layout layout = sd::Layout::channels_last({1, 2, 2});
  const auto spec = sd::convolution<double>().input(layout).filter({2, 2, 1}).spec();
  const Values x({1, 2, 2}, {1, 2, 3, 4});
  const Values w({2, 2, 1}, {1, 0, 10, 100});
  CHECK(forward(spec, x, w).values() == std::vector<double>{1, 2, 310, 420});
}

TEST_CASE("the reference convolution sums in double and rounds once", "[reference]") {
  const auto spec = sd::convolution<float>().input({1, 1, 3}).filter({1, 1, 3}).spec();
  const sd::HostTensor<float> ones({1, 1, 3}, {1, 1, 1});
  const sd::HostTensor<float> cancelling({1, 1, 3}, {1e10F, 1, -1e10F});
  CHECK(forward(spec, cancelling, ones).values() == std::vector<float>{1});

  // Past 2048, half holds only even numbers: adding one at a time would never get further.
  const sd::HostTensor<float> large({1, 1, 3}, {2048, 1, 1});
  const auto y = forward(spec, large.as<sd::half>(), ones.as<sd::half>());
  CHECK(y.as<float>().values() == std::vector<float>{2050});
}

TEST_CASE("the reference convolution refuses an operand of another shape", "[reference]") {
  using sd::InvalidArgument;
  const auto spec = sd::convolution<double>().input({1, 2, 5}).filter({4, 2, 3}).spec();
  const Values x(spec.input().shape());
  const Values w(spec.filter().shape());
  const Values dy(spec.output().shape());
  const Values wrong(sd::Shape{1, 5, 2});
  CHECK_REFUSED(forward(spec, wrong, w), InvalidArgument, "input is [1,5,2]", "has [1,2,5]");
  CHECK_REFUSED(forward(spec, x, wrong), InvalidArgument, "filter is [1,5,2]", "has [4,2,3]");
  CHECK_REFUSED(backward_data(spec, wrong, w), InvalidArgument, "output gradient", "has [1,4,3]");
  CHECK_REFUSED(backward_data(spec, dy, wrong), InvalidArgument, "filter is [1,5,2]");
  CHECK_REFUSED(backward_filter(spec, wrong, dy), InvalidArgument, "input is [1,5,2]");
  CHECK_REFUSED(backward_filter(spec, x, wrong), InvalidArgument, "output gradient is [1,5,2]");
}

TEST_CASE("the reference convolution takes a bias and a residual exactly if the spec has them",
          "[reference]") {
  using sd::InvalidArgument;
  const auto plain = sd::convolution<double>().input({1, 2, 5}).filter({4, 2, 3});
  const Values x(sd::Shape{1, 2, 5});
  const Values w(sd::Shape{4, 2, 3});
  const Values b(sd::Shape{4});
  const Values z(sd::Shape{1, 4, 3});
  CHECK_REFUSED(forward(plain.bias().spec(), x, w), InvalidArgument, "has a bias, but none");
  CHECK_REFUSED(forward(plain.bias().residual().spec(), x, w, b), InvalidArgument,
                "has a residual, but none");
  CHECK_REFUSED(forward(plain.residual().spec(), x, w, z), InvalidArgument, "a bias was given",
                "Pass std::nullopt");
  CHECK_REFUSED(forward(plain.bias().spec(), x, w, b, z), InvalidArgument, "a residual was given");
  CHECK_REFUSED(forward(plain.bias().residual().spec(), x, w, z, b), InvalidArgument,
                "bias is [1,4,3]", "has [4]");
}

}  // namespace reference_cases::convolution_test
