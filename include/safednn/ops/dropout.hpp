#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "safednn/descriptors/dropout_descriptor.hpp"
#include "safednn/detail/kernels/dropout.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/common/saved.hpp"
#include "safednn/ops/dropout/spec.hpp"

namespace safednn {
namespace detail {

/// Only the generator's state is saved: backward draws the mask again.
inline constexpr std::size_t dropout_saved_bytes = sizeof(RandomState);

/// Forward; forward, saving; backward.
inline std::vector<CallDefinition> dropout_calls(const DropoutSpec& spec) {
  std::vector<CallDefinition> calls;
  const auto add_route = [&](CallDefinition& call, const TensorRef& from, const TensorRef& to,
                             const TensorRef& random, const std::optional<KernelCall>& then) {
    call.route("elementwise", [=](Route& route) {
      if (!to.shape().empty())
        route.add(kernel_step(
            "drop", dropout_kernel({spec.probability(), random, spec.output()}, from, to)));
      if (then) route.add(kernel_step("move the generator on", *then));
    });
  };
  for (const bool saving : {false, true}) {
    CallDefinition& call =
        calls.emplace_back(saving ? "forward (saving)" : "forward", spec.type(), spec.alignment());
    const TensorRef x = call.input_or_result("x", spec.input(), "input");
    const TensorRef y = call.result("y", spec.output(), "output");
    std::optional<TensorRef> saved;
    if (saving)
      saved = declare_saved(call, Access::write, dropout_saved_bytes).take(DataType::int64, {2});
    const TensorRef generator = declare_generator(call);
    add_route(call, x, y, generator,
              advance_kernel(generator, saved, draws_for(y.layout.element_count())));
  }
  CallDefinition& call = calls.emplace_back("backward", spec.type(), spec.alignment());
  const TensorRef dy = call.input_or_result("dy", spec.output_gradient(), "output_gradient");
  const TensorRef saved =
      declare_saved(call, Access::read, dropout_saved_bytes).take(DataType::int64, {2});
  add_route(call, dy, call.result("dx", spec.input_gradient()), saved, std::nullopt);
  return calls;
}

}  // namespace detail

/// A planned dropout. Each forward call draws a new mask, and may work in place.
template <class T>
class Dropout : public detail::RandomOperation<T, DropoutSpec> {
 public:
  using Arguments = detail::WithGenerator<detail::DropoutArguments>;
  static constexpr auto calls_of = detail::dropout_calls;

  Dropout(const Context& gpu, const DropoutSpec& spec, const detail::Request& request,
          const Arguments& arguments)
      : detail::RandomOperation<T, DropoutSpec>(gpu, spec, request,
                                                arguments.generator_on(gpu, true)) {}

  [[nodiscard]] std::size_t saved_bytes() const noexcept { return detail::dropout_saved_bytes; }

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x) const {
    Tensor<T> y = this->new_output();
    forward(x, y);
    return y;
  }

  void forward(Input<T> x, Output<T> y) const {
    this->template run<T>(0, this->with_generator({&x.get(), &y.get()}), {});
  }

  void forward(Input<T> x, Output<T> y, Saved<Dropout>& saved) const {
    this->template run<T>(1, this->with_generator({&x.get(), &y.get(), &saved.for_forward(*this)}),
                          {});
    saved.filled_ = true;
  }

  /// Applies the mask of the forward call that filled `saved`.
  void backward(Input<T> dy, const Saved<Dropout>& saved, Output<T> dx) const {
    this->template run<T>(2, {&dy.get(), &saved.for_backward(*this), &dx.get()}, {});
  }
};

template <class T>
class DropoutBuilder : public detail::RandomBuilder<DropoutBuilder<T>, Dropout<T>> {
  using Arguments = typename Dropout<T>::Arguments;

 public:
  using detail::RandomBuilder<DropoutBuilder, Dropout<T>>::RandomBuilder;

  [[nodiscard]] DropoutBuilder input(const Layout& layout) const {
    return this->with(&Arguments::input, layout);
  }
  [[nodiscard]] DropoutBuilder output(const Layout& layout) const {
    return this->with(&Arguments::output, layout);
  }

  /// Needed only if it is not laid out as the output is. It may be a broadcast.
  [[nodiscard]] DropoutBuilder output_gradient(const Layout& layout) const {
    return this->with(&Arguments::output_gradient, layout);
  }

  /// Of dropping an element.
  [[nodiscard]] DropoutBuilder probability(double value) const {
    return this->with(&Arguments::probability, value);
  }

  /// For raw cuDNN calls. It needs `probability()` and `seed()`, but no input.
  [[nodiscard]] DropoutDescriptor descriptor(
      const Context& gpu, SourceLocation where = SourceLocation::current()) const {
    const Arguments& given = this->arguments();
    return detail::with_error_location(given.name(), where, [&] {
      const double chance = detail::given(given.probability, "probability");
      return DropoutDescriptor(gpu.handle(), gpu, chance,
                               gpu.state()->next_seed(detail::given(given.seed, "seed")));
    });
  }
};

/// Starts a dropout. It needs `input()`, `probability()`, and `seed()` or `generator()`.
template <class T>
[[nodiscard]] DropoutBuilder<T> dropout() {
  return DropoutBuilder<T>();
}

/// With the element type chosen at run time, and checked at each call.
using AnyDropout = Dropout<void>;

[[nodiscard]] inline auto dropout(DataType type) { return DropoutBuilder<void>(type); }

}  // namespace safednn
