// Usage: onnx_runner reference|gpu FOLDER...
// Runs the cases that cases.py wrote, and leaves out0.npy... or error.txt in each one's folder.

#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <safednn/safednn.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace sd = safednn;
namespace ref = sd::reference;

namespace {

using Host = sd::HostTensor<double>;
using Results = std::vector<Host>;

/// case.txt has the operation on its first line, and then a setting with its numbers on each.
class Case {
 public:
  Case(std::filesystem::path folder, const sd::Context* its_gpu)
      : gpu(its_gpu), folder_(std::move(folder)) {
    std::ifstream file(folder_ / "case.txt");
    std::getline(file, operation);
    for (std::string line, key; std::getline(file, line);) {
      std::istringstream words(line);
      words >> key;
      std::vector<double>& numbers = settings_[key];
      for (double number = 0; words >> number;) numbers.push_back(number);
    }
    type = stored_type("x");
  }

  [[nodiscard]] bool has(const std::string& key) const {
    return settings_.count(key) > 0 || std::filesystem::exists(file(key));
  }
  [[nodiscard]] double real(const std::string& key) const { return settings_.at(key).at(0); }
  [[nodiscard]] std::int64_t number(const std::string& key) const { return numbers(key)[0]; }
  [[nodiscard]] sd::Integers numbers(const std::string& key) const {
    return std::vector<std::int64_t>(settings_.at(key).begin(), settings_.at(key).end());
  }

  template <class T = double>
  [[nodiscard]] sd::HostTensor<T> host(const std::string& name) const {
    return sd::load_npy<T>(file(name));
  }
  [[nodiscard]] std::optional<Host> maybe(const std::string& name) const {
    return has(name) ? std::optional(host(name)) : std::nullopt;
  }
  [[nodiscard]] sd::Shape shape(const std::string& name) const {
    return sd::inspect_npy(file(name)).shape;
  }
  [[nodiscard]] sd::DataType stored_type(const std::string& name) const {
    return sd::detail::facts_of(sd::inspect_npy(file(name)).type).data_type.value();
  }

  [[nodiscard]] sd::AnyView device(const std::string& name) const {
    if (stored_type(name) == sd::DataType::int64)
      return gpu->upload(host<std::int64_t>(name)).view();
    if (stored_type(name) == sd::DataType::uint8)
      return gpu->upload(host<std::uint8_t>(name)).view();
    return gpu->upload_as(stored_type(name), host(name)).view();
  }

  /// Those of these that the case has.
  [[nodiscard]] sd::Extras<void> named(std::initializer_list<const char*> names) const {
    sd::Extras<void> extras;
    for (const char* name : names) {
      if (has(name)) extras.add({name, device(name)});
    }
    return extras;
  }

  [[nodiscard]] Host fetch(const sd::AnyView& view) const { return gpu->download_as<double>(view); }

  const sd::Context* gpu;  ///< Null for the reference.
  std::string operation;
  sd::DataType type;

 private:
  [[nodiscard]] std::filesystem::path file(const std::string& name) const {
    return folder_ / (name + ".npy");
  }

  std::filesystem::path folder_;
  std::map<std::string, std::vector<double>> settings_;
};

template <class Builder>
Results unary(const Case& c, Builder builder) {
  builder = builder.input(c.shape("x"));
  return {c.gpu != nullptr ? c.fetch(builder.build(*c.gpu)(c.device("x")))
                           : ref::forward(builder.spec(), c.host("x"))};
}

template <class Builder>
Results binary(const Case& c, Builder builder) {
  builder = builder.left(c.shape("x")).right(c.shape("w"));
  return {c.gpu != nullptr ? c.fetch(builder.build(*c.gpu)(c.device("x"), c.device("w")))
                           : ref::forward(builder.spec(), c.host("x"), c.host("w"))};
}

template <class Builder>
Builder with_window(const Case& c, Builder builder) {
  builder = builder.stride(c.numbers("stride")).dilation(c.numbers("dilation"));
  return c.has("same") ? builder.padding(static_cast<sd::Padding>(c.number("same")))
                       : builder.padding(c.numbers("before"), c.numbers("after"));
}

template <class Builder>
Results fused(const Case& c, Builder builder) {
  builder = builder.input(c.shape("x")).bias(c.has("bias")).residual(c.has("residual"));
  if (c.gpu == nullptr)
    return {ref::forward(builder.spec(), c.host("x"), c.host("w"), c.maybe("bias"),
                         c.maybe("residual"))};
  return {
      c.fetch(builder.build(*c.gpu)(c.device("x"), c.device("w"), c.named({"bias", "residual"})))};
}

template <class Builder>
Results convolve(const Case& c, const Builder& builder) {
  return fused(c, with_window(c, builder.filter(c.shape("w")).groups(c.number("groups"))));
}

template <class Builder>
Results pool(const Case& c, const Builder& builder) {
  return unary(
      c, c.has("window")
             ? with_window(c, builder.window(c.numbers("window")).ceil_mode(c.has("ceil_mode")))
             : builder.global());
}

/// The output, and the statistics.
template <class Builder>
Results normalize(const Case& c, Builder builder) {
  builder = builder.input(c.shape("x")).epsilon(c.real("epsilon")).bias(c.has("bias"));
  if (c.gpu == nullptr) {
    const ref::NormParameters all{c.maybe("scale"), c.maybe("bias"), c.maybe("running_mean"),
                                  c.maybe("running_variance")};
    const auto [mean, inverse] = ref::statistics(builder.spec(), c.host("x"), all);
    return {ref::forward(builder.spec(), c.host("x"), all), mean, inverse};
  }
  const auto named = c.named({"scale", "bias", "running_mean", "running_variance"});
  sd::AnyTensor y = builder.build(*c.gpu)(c.device("x"), named);
  Results results{c.fetch(y)};
  const auto saving = builder.training().build(*c.gpu);
  sd::Saved saved(saving);
  saving.forward(c.device("x"), y, saved, named);
  results.insert(results.end(), {c.fetch(saving.statistics(saved).first),
                                 c.fetch(saving.statistics(saved).second)});
  return results;
}

Results activate(const Case& c) {
  using A = sd::Activation;
  const double p = c.real("alpha");
  const std::vector all{A::relu(),     A::leaky_relu(p), A::sigmoid(),   A::tanh(),  A::elu(p),
                        A::softplus(), A::gelu(),        A::gelu_tanh(), A::swish(), A::mish()};
  return unary(c, sd::activation(c.type, all.at(static_cast<std::size_t>(c.number("kind")))));
}

Results locate(const Case& c) {
  const auto builder = (c.has("least") ? sd::argmin(c.type) : sd::argmax(c.type))
                           .input(c.shape("x"))
                           .axes(c.numbers("axes"))
                           .keep_axes(c.has("keep"));
  return {(c.gpu != nullptr ? c.gpu->download(builder.build(*c.gpu)(c.device("x")))
                            : ref::indices(builder.spec(), c.host("x")))
              .as<double>()};
}

Results cross_entropy(const Case& c) {
  auto builder = sd::cross_entropy(c.type)
                     .input(c.shape("x"))
                     .labels<std::int64_t>(c.shape("labels"))
                     .total(static_cast<sd::LossTotal>(c.number("total")));
  if (c.has("ignored")) builder = builder.ignore_label(c.number("ignored"));
  const Host loss =
      c.gpu != nullptr
          ? c.fetch(builder.build(*c.gpu)(c.device("x"), c.device("labels")))
          : ref::loss(builder.spec(), c.host("x"), c.host<std::int64_t>("labels")).loss;
  return {loss, unary(c, sd::log_softmax(c.type).axis(1))[0]};
}

Results attend(const Case& c) {
  auto builder = sd::attention(c.type).query(c.shape("x")).key(c.shape("k")).value(c.shape("v"));
  if (c.has("scale")) builder = builder.scale(c.real("scale"));
  if (c.has("causal")) builder = builder.causal();
  if (c.has("bias")) builder = builder.bias(c.shape("bias"));
  if (c.has("mask")) builder = builder.mask(c.shape("mask"));
  if (c.gpu == nullptr)
    return {ref::forward(builder.spec(), c.host("x"), c.host("k"), c.host("v"),
                         {c.maybe("bias"), c.maybe("mask")})};
  return {c.fetch(builder.build(*c.gpu)(c.device("x"), c.device("k"), c.device("v"),
                                        c.named({"bias", "mask"})))};
}

/// The output, and the final states.
Results recur(const Case& c) {
  const auto builder = sd::rnn(c.type, static_cast<sd::Cell>(c.number("cell")))
                           .input(c.shape("x"))
                           .hidden_size(c.number("hidden_size"))
                           .bidirectional(c.has("weight_ih_l0_reverse"))
                           .bias(c.has("bias_ih_l0"))
                           .final_state();
  const sd::RecurrentSpec spec = builder.spec();
  sd::HostRecurrentWeights<double> weights(spec);
  for (const sd::WeightPlace& place : spec.weight_places())
    weights.set(place.name, c.host(place.name));
  if (c.gpu == nullptr) {
    const auto y = ref::forward(spec, weights, c.host("x"));
    return {y.sequence, *y.states.hidden, y.states.cell.value_or(*y.states.hidden)};
  }
  sd::AnyTensor hidden = c.gpu->zeros(c.type, spec.hidden_state()),
                cell = c.gpu->zeros(c.type, spec.cell_state());
  sd::Extras<void> last = sd::final_hidden(hidden);
  if (spec.cell() == sd::Cell::lstm) last.add(sd::final_cell(cell));
  return {c.fetch(builder.weights(weights).build(*c.gpu)(c.device("x"), last)), c.fetch(hidden),
          c.fetch(cell)};
}

Results convert(const Case& c) {
  const sd::DataType to = c.stored_type("like");
  const auto builder = sd::conversion(c.type, to).input(c.shape("x"));
  if (c.gpu != nullptr) return {c.fetch(builder.build(*c.gpu)(c.device("x")))};
  return {sd::with_float_type(to, [&](auto zero) {
    return ref::forward<decltype(zero)>(builder.spec(), c.host("x")).template as<double>();
  })};
}

Results sample(const Case& c) {
  const auto builder = sd::grid_sample(c.type)
                           .input(c.shape("x"))
                           .grid(c.shape("grid"))
                           .padding(static_cast<sd::GridPadding>(c.number("padding")))
                           .align_corners(c.has("aligned"));
  return {c.gpu != nullptr ? c.fetch(builder.build(*c.gpu)(c.device("x"), c.device("grid")))
                           : ref::forward(builder.spec(), c.host("x"), c.host("grid"))};
}

Results run(const Case& c) {
  const sd::DataType t = c.type;
  const std::map<std::string, std::function<Results()>> operations{
      {"convolution", [&] { return convolve(c, sd::convolution(t)); }},
      {"transposed_convolution",
       [&] {
         return convolve(c,
                         sd::transposed_convolution(t).output_padding(c.numbers("output_padding")));
       }},
      {"max_pooling", [&] { return pool(c, sd::max_pooling(t)); }},
      {"average_pooling",
       [&] { return pool(c, sd::average_pooling(t).count_padding(c.has("count_padding"))); }},
      {"batch_norm", [&] { return normalize(c, sd::batch_norm(t).frozen()); }},
      {"instance_norm", [&] { return normalize(c, sd::instance_norm(t)); }},
      {"group_norm", [&] { return normalize(c, sd::group_norm(t).groups(c.number("groups"))); }},
      {"layer_norm",
       [&] { return normalize(c, sd::layer_norm(t).last_axes(c.number("last_axes"))); }},
      {"rms_norm", [&] { return normalize(c, sd::rms_norm(t).last_axes(c.number("last_axes"))); }},
      {"local_response_norm",
       [&] {
         return unary(c, sd::local_response_norm(t)
                             .size(c.number("size"))
                             .alpha(c.real("alpha"))
                             .beta(c.real("beta"))
                             .offset(c.real("offset")));
       }},
      {"softmax",
       [&] {
         return unary(c,
                      (c.has("log") ? sd::log_softmax(t) : sd::softmax(t)).axis(c.number("axis")));
       }},
      {"activation", [&] { return activate(c); }},
      {"matmul", [&] { return binary(c, sd::matmul(t)); }},
      {"linear", [&] { return fused(c, sd::linear(t).weight(c.shape("w"))); }},
      {"arithmetic",
       [&] { return binary(c, sd::arithmetic(t, static_cast<sd::Operator>(c.number("kind")))); }},
      {"reduction",
       [&] {
         return unary(c, sd::reduction(t, static_cast<sd::Reducer>(c.number("kind")))
                             .axes(c.numbers("axes"))
                             .keep_axes(c.has("keep")));
       }},
      {"argmax", [&] { return locate(c); }},
      {"cross_entropy", [&] { return cross_entropy(c); }},
      {"attention", [&] { return attend(c); }},
      {"rnn", [&] { return recur(c); }},
      {"affine_grid",
       [&] {
         return unary(c,
                      sd::affine_grid(t).size(c.numbers("size")).align_corners(c.has("aligned")));
       }},
      {"grid_sample", [&] { return sample(c); }},
      {"dropout", [&] { return unary(c, sd::dropout(t).probability(0)); }},
      {"conversion", [&] { return convert(c); }}};
  return operations.at(c.operation)();
}

}  // namespace

int main(int argc, char** argv) try {
  std::optional<sd::Context> gpu;
  if (argc > 1 && argv[1] == std::string("gpu")) gpu.emplace();
  for (int i = 2; i < argc; ++i) {
    const std::filesystem::path folder = argv[i];
    try {
      int number = 0;
      for (const Host& result : run(Case(folder, gpu ? &*gpu : nullptr)))
        sd::save_npy(folder / ("out" + std::to_string(number++) + ".npy"), result);
    } catch (const sd::Error& error) {
      std::ofstream(folder / "error.txt") << error.what();
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
