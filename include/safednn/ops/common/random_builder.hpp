#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "safednn/cuda/generator.hpp"
#include "safednn/ops/common/builder.hpp"

namespace safednn::detail {

/// A spec's `Arguments`, with the generator that only the built operation needs.
template <class SpecArguments>
struct WithGenerator : SpecArguments {
  using ForSpec = SpecArguments;

  std::optional<Generator> generator;

  /// The one that was given, or a new one from the seed; none if nothing `draws`.
  [[nodiscard]] std::optional<Generator> generator_on(const Context& gpu, bool draws) const {
    if (!draws) return std::nullopt;
    if (!generator) return Generator(gpu, detail::next_seed(gpu, this->seed.value_or(0)));
    require(generator->stream().get() == gpu.stream().get(), [] {
      return "the generator belongs to another stream, whose calls would race with these. Make a "
             "Generator for each context.";
    });
    return generator;
  }
};

/// The setters of operations that draw random numbers.
template <class Derived, class Built, class Base = Builder<Derived, Built>>
class RandomBuilder : public Base {
 public:
  using Arguments = typename Built::Arguments;
  using Base::Base;

  /// The operation gets a generator of its own. The n-th that is built from `seed` on a context
  /// draws the n-th sequence: no two draw alike, and a run still repeats.
  [[nodiscard]] Derived seed(std::uint64_t seed) const { return source(seed, std::nullopt); }

  /// It draws from `shared`, in turn with whatever else does.
  [[nodiscard]] Derived generator(const Generator& shared) const {
    return source(std::nullopt, shared);
  }

 private:
  [[nodiscard]] Derived source(std::optional<std::uint64_t> seed,
                               const std::optional<Generator>& shared) const {
    return this->with(&Arguments::seed, seed)
        .with(&Arguments::generator, shared)
        .with(&Arguments::has_generator, shared.has_value());
  }
};

/// A built operation that may draw random numbers.
template <class T, class Spec>
class RandomOperation : public TypedOperation<T, Spec> {
 public:
  /// Throws `InvalidArgument` if the operation has no dropout.
  [[nodiscard]] const Generator& generator() const {
    require(generator_.has_value(),
            [&] { return message(this->name(), ": there is no dropout, and so no generator."); });
    return *generator_;
  }

  /// With a generator each, the shapes of a `Dynamic` would repeat each other's numbers.
  template <class Arguments>
  void share_state_with(Arguments& arguments) const {
    if (!arguments.generator) arguments.generator = generator_;
  }

 protected:
  RandomOperation(const Context& gpu, const Spec& spec, const BuildRequest& request,
                  std::optional<Generator> generator)
      : TypedOperation<T, Spec>(gpu, spec, request), generator_(std::move(generator)) {}

  /// As an operand, if there is one.
  [[nodiscard]] Operands held_generator() const noexcept {
    return Operands::if_any(generator_ ? &generator_->view() : nullptr);
  }

 private:
  std::optional<Generator> generator_;
};

}  // namespace safednn::detail
