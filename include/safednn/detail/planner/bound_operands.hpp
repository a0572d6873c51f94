#pragma once

#include <cstddef>
#include <gsl/assert>
#include <gsl/span>
#include <string_view>

#include "safednn/cuda/extras.hpp"
#include "safednn/detail/cuda/parameter.hpp"

namespace safednn::detail {

/// Matches what one call was given with its parameters: first by position, then by name.
class BoundOperands {
 public:
  /// The first `positional` of `views` are set. It has room for one for each parameter.
  BoundOperands(gsl::span<const Parameter> parameters, gsl::span<const AnyView*> views,
                std::size_t positional)
      : parameters_(parameters), positional_(positional), views_(views.first(parameters.size())) {
    Expects(positional <= parameters.size());
    for (std::size_t i = positional; i < parameters.size(); ++i) views_[i] = nullptr;
  }

  /// `own_number` names the one number that the call takes.
  void add(const NamedValue& given, std::string_view own_number) {
    const std::string_view name = given.name();
    if (given.stream() != nullptr) return given.put(stream_, given.stream());
    if (given.view() != nullptr)
      return given.put(name == "workspace" ? workspace_ : named(name), given.view());
    require(name == own_number, [&] {
      return message("this call takes no sd::", name, ". ",
                     name == "momentum"
                         ? "It is for the forward call of a batch norm that is built with "
                           "training(), and has running statistics to update."
                         : "It is for the checked calls on descriptors. To add to a gradient, "
                           "pass sd::accumulate(gradient).");
    });
    given.put(number_, given.number());
  }

  /// One view per parameter.
  [[nodiscard]] gsl::span<const AnyView* const> operands() const {
    for (std::size_t i = positional_; i < parameters_.size(); ++i) {
      require(views_[i] != nullptr, [&] {
        const char* const name = parameters_[i].name;
        return message("the operation needs sd::", name, ", but the call has none. Pass ",
                       "{sd::", name, "(tensor)} as its last argument.");
      });
    }
    return views_;
  }

  [[nodiscard]] const AnyView* workspace() const noexcept { return workspace_; }
  [[nodiscard]] const double* number() const noexcept { return number_; }
  [[nodiscard]] const cudaStream_t* stream() const noexcept { return stream_; }

 private:
  const AnyView*& named(std::string_view name) {
    for (std::size_t i = positional_; i < parameters_.size(); ++i) {
      if (name == parameters_[i].name) return views_[i];
    }
    throw InvalidArgument(message("this call takes no sd::", name, ". Leave it out, or, for a ",
                                  "forward call, build with .", name, "()."));
  }

  gsl::span<const Parameter> parameters_;
  std::size_t positional_;
  gsl::span<const AnyView*> views_;
  const AnyView* workspace_ = nullptr;
  const double* number_ = nullptr;
  const cudaStream_t* stream_ = nullptr;
};

}  // namespace safednn::detail
