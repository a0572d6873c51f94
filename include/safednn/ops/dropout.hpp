#pragma once

#include <cstddef>

#include "safednn/descriptors/dropout_descriptor.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/common/random_builder.hpp"
#include "safednn/ops/common/saved.hpp"
#include "safednn/ops/dropout/spec.hpp"

namespace safednn {
namespace detail {

/// Only the generator's state is saved: backward draws the mask again.
inline constexpr std::size_t dropout_saved_bytes = sizeof(RandomState);

void describe_calls(const DropoutSpec& spec, CallList& calls);

void bind_operands(DropoutArguments& arguments, const GivenOperands& given);

HostResults on_host(const DropoutSpec& spec, const HostOperands& given);

}  // namespace detail

/// A planned dropout. Each forward call draws a new mask, and may work in place.
template <class T>
class Dropout : public detail::RandomOperation<T, DropoutSpec> {
 public:
  using Arguments = detail::WithGenerator<detail::DropoutArguments>;

  Dropout(const Context& gpu, const DropoutSpec& spec, const detail::BuildRequest& request,
          const Arguments& arguments)
      : detail::RandomOperation<T, DropoutSpec>(gpu, spec, request,
                                                arguments.generator_on(gpu, true)) {}

  [[nodiscard]] std::size_t saved_bytes() const noexcept { return detail::dropout_saved_bytes; }

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<T> operator()(Input<T> x, const Extras<T>& extras = {}) const {
    return this->new_output([&](Tensor<T>& y) { forward(x, y, extras); });
  }

  void forward(Input<T> x, Output<T> y, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward, {x, y, this->held_generator()}, extras);
  }

  void forward(Input<T> x, Output<T> y, Saved<Dropout>& saved, const Extras<T>& extras = {}) const {
    this->run(detail::Call::forward_saving, {x, y, saved, this->held_generator()}, extras);
  }

  /// Applies the mask of the forward call that filled `saved`.
  void backward(Input<T> dy, const Saved<Dropout>& saved, Gradient<T> dx,
                const Extras<T>& extras = {}) const {
    this->run(detail::Call::backward, {dy, saved, dx}, extras);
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

  /// Backward may then add to gradients that are marked with `sd::accumulate`. That takes workspace
  /// for them.
  [[nodiscard]] DropoutBuilder accumulated_gradients(bool on = true) const {
    return this->with(&Arguments::accumulated_gradients, on);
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
                               detail::next_seed(gpu, detail::given(given.seed, "seed")));
    });
  }
};

/// Starts a dropout. It needs `input()`, `probability()`, and `seed()` or `generator()`.
template <class T = void>
[[nodiscard]] DropoutBuilder<T> dropout(DataType type = data_type_of<T>) {
  return DropoutBuilder<T>(type);
}

/// With the element type chosen at run time, and checked at each call.
using AnyDropout = Dropout<void>;

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/dropout/calls-inl.hpp"
#endif
