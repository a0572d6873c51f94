#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include "safednn/ops/common/builder.hpp"
#include "safednn/ops/common/definition.hpp"
#include "safednn/ops/conversion/spec.hpp"

namespace safednn {
namespace detail {

void describe_calls(const ConversionSpec& spec, CallList& calls);

void bind_operands(ConversionArguments& arguments, const GivenOperands& given);

HostResults on_host(const ConversionSpec& spec, const HostOperands& given);

void describe_pointwise(const ConversionSpec& spec, Pointwise& into);

}  // namespace detail

/// A planned copy from one layout and element type into another.
template <class From, class To = From>
class Conversion : public detail::OperationOn<ConversionSpec> {
 public:
  using Arguments = detail::ConversionArguments;
  using OperationOn::OperationOn;
  using value_type = From;

  /// Allocates the result, and nothing else.
  [[nodiscard]] Tensor<To> operator()(Input<From> x, const Extras<void>& extras = {}) const {
    return new_output<To>(spec().output_type(), [&](Tensor<To>& y) { forward(x, y, extras); });
  }

  /// Allocates nothing.
  void forward(Input<From> x, Output<To> y, const Extras<void>& extras = {}) const {
    run(detail::Call::forward, {x, y}, extras);
  }
};

template <class From, class To>
class ConversionBuilder
    : public detail::Builder<ConversionBuilder<From, To>, Conversion<From, To>> {
  using Arguments = detail::ConversionArguments;

 public:
  ConversionBuilder() : ConversionBuilder(data_type_of<From>, data_type_of<To>) {}
  ConversionBuilder(DataType from, DataType to)
      : detail::Builder<ConversionBuilder, Conversion<From, To>>(
            from, detail::changed(Arguments(), &Arguments::output_type,
                                  detail::agreed_type<To>("the builder", to))) {}

  [[nodiscard]] ConversionBuilder input(const Layout& layout) const {
    return this->with(&Arguments::input, layout);
  }
  [[nodiscard]] ConversionBuilder output(const Layout& layout) const {
    return this->with(&Arguments::output, layout);
  }
};

/// Starts a conversion between any two element types. It needs `input()`.
template <class From, class To = From>
[[nodiscard]] ConversionBuilder<From, To> conversion() {
  return {};
}

/// With the element types chosen at run time, and checked at each call.
using AnyConversion = Conversion<void>;

[[nodiscard]] inline auto conversion(DataType from, DataType to) {
  return ConversionBuilder<void, void>(from, to);
}

/// A copy of `source`, as `To` in `layout`. Builds a `conversion` and runs it once.
template <class To>
[[nodiscard]] Tensor<To> convert(const Context& gpu, const AnyView& source, const Layout& layout,
                                 SourceLocation where = SourceLocation::current()) {
  const auto alignment =
      std::min<std::size_t>(detail::alignment_of(source.data()), detail::default_alignment);
  const ConversionBuilder<void, To> builder(source.type(), data_type_of<To>);
  return builder.input(source.layout())
      .output(layout)
      .alignment(alignment)
      .build(gpu, where)(source);
}

/// The same, keeping the order of the axes in memory.
template <class To>
[[nodiscard]] Tensor<To> convert(const Context& gpu, const AnyView& source,
                                 SourceLocation where = SourceLocation::current()) {
  return convert<To>(gpu, source, source.layout().dense(), where);
}

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/conversion/calls-inl.hpp"
#endif
