#pragma once

#include <cstddef>
#include <gsl/assert>
#include <gsl/span>
#include <string_view>

#include "safednn/cuda/any_view.hpp"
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

  void add(std::string_view name, const AnyView& view) {
    const AnyView*& slot = name == "workspace" ? workspace_ : named(name);
    require(slot == nullptr,
            [&] { return message("sd::", name, " is given twice. Give it once."); });
    slot = &view;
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
};

}  // namespace safednn::detail
