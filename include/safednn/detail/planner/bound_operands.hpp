#pragma once

#include <array>
#include <cstddef>
#include <gsl/span>
#include <initializer_list>
#include <string_view>

#include "safednn/detail/cuda/operand_check.hpp"

namespace safednn::detail {

inline constexpr std::size_t most_operands = 32;

/// The operands that a call passes by position.
class Positional {
 public:
  Positional(std::initializer_list<const AnyView*> views = {}) {
    for (const AnyView* view : views) add(*view);
  }

  Positional& add(const AnyView& view) {
    views_.at(size_++) = &view;
    return *this;
  }

  [[nodiscard]] gsl::span<const AnyView* const> views() const noexcept {
    return {views_.data(), size_};
  }

 private:
  std::array<const AnyView*, most_operands> views_;  // Too long to clear in every call.
  std::size_t size_ = 0;
};

/// Matches what one call was given with its parameters: first by position, then by name.
class BoundOperands {
 public:
  BoundOperands(gsl::span<const Parameter> parameters, gsl::span<const AnyView* const> positional)
      : parameters_(parameters), positional_(positional.size()) {
    for (std::size_t i = 0; i < parameters.size(); ++i)
      views_[i] = i < positional_ ? positional[i] : nullptr;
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
    return {views_.data(), parameters_.size()};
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
  std::array<const AnyView*, most_operands> views_;
  const AnyView* workspace_ = nullptr;
};

}  // namespace safednn::detail
