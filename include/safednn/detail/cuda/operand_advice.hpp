#pragma once

// Why an operand was refused, and the fix. That often depends on the call's other operands.

#include <cstddef>
#include <gsl/span>
#include <string>
#include <string_view>

#include "safednn/core/message.hpp"
#include "safednn/cuda/any_view.hpp"
#include "safednn/detail/cuda/parameter.hpp"
#include "safednn/detail/cuda/storage.hpp"

namespace safednn::detail {

/// The call's order, if operand number `i` and another would each fit the other's place.
inline std::string advice_if_swapped(gsl::span<const Parameter> parameters,
                                     gsl::span<const AnyView* const> views, std::size_t i) {
  const auto fits = [&](std::size_t view, std::size_t place) {
    return views[view]->type() == parameters[place].type &&
           views[view]->layout() == parameters[place].layout;
  };
  for (std::size_t other = i + 1; other < views.size(); ++other) {
    if (fits(i, other) && fits(other, i)) {
      return message("Swap ", parameters[i].name, " and ", parameters[other].name,
                     ": this call's order is ", parameters[i].name, ", then ",
                     parameters[other].name, '.');
    }
  }
  return {};
}

inline std::string describe_wrong_type(gsl::span<const Parameter> parameters,
                                       gsl::span<const AnyView* const> views, std::size_t i) {
  const Parameter& expected = parameters[i];
  const DataType type = views[i]->type();
  const std::string fact =
      message(expected.name, " holds ", type, ", but ", expected.type, " is expected. ");
  if (const std::string swap = advice_if_swapped(parameters, views, i); !swap.empty())
    return fact + swap;

  const std::string_view setter = expected.setter != nullptr ? expected.setter : "";
  if ((setter == "labels" || setter == "indices") && !is_floating_point(type) &&
      (type != DataType::int8 || setter == "indices")) {
    return message(fact, "Convert it, or build with .", setter, '<', type, ">(layout).");
  }
  // Another type for the operation would not suit the operands that are right as they are.
  bool may_rebuild =
      views.size() > 1 && is_floating_point(type) && is_floating_point(expected.type);
  for (std::size_t other = 0; other < views.size(); ++other) {
    const bool is_right = views[other]->type() == parameters[other].type;
    if (is_right && is_floating_point(parameters[other].type) && other < i) may_rebuild = false;
  }
  return may_rebuild ? message(fact, "Convert it, or build the operation for ", type, '.')
                     : message(fact, "Convert it, or pass a tensor of ", expected.type, '.');
}

inline std::string describe_wrong_layout(gsl::span<const Parameter> parameters,
                                         gsl::span<const AnyView* const> views, std::size_t i) {
  const Parameter& expected = parameters[i];
  const Layout& layout = views[i]->layout();
  const bool same_shape = layout.shape() == expected.layout.shape();
  const auto packed = [&](const Layout& one) {
    return same_shape && one.is_packed() ? " packed" : "";
  };
  const std::string fact = message(expected.name, " is ", layout, packed(layout), ", but ",
                                   expected.layout, packed(expected.layout), " is expected. ");
  if (const std::string swap = advice_if_swapped(parameters, views, i); !swap.empty())
    return fact + swap;
  if (expected.layout.rank() == 0) return fact + "Pass a scalar, whose shape is sd::Shape().";

  // These setters choose only strides: the shape follows from the inputs.
  const std::string_view setter = expected.setter != nullptr ? expected.setter : "";
  const bool follows = setter == "output" || setter.find("_gradient") != std::string_view::npos;
  std::string fix = "Pass a tensor with that layout";
  if (!setter.empty() && (same_shape || !follows))
    fix += message(", or build with .", setter, "(layout)");
  const bool may_vary = !same_shape && layout.rank() == expected.layout.rank() &&
                        expected.access == Access::read && !setter.empty() && (i == 0 || !follows);
  return message(fact, fix, '.',
                 may_vary ? " For a batch size or a length that changes, use sd::dynamic()." : "");
}

/// Of a view that has a `storage`.
inline std::string describe_unwritten(const char* name, const AnyView& view) {
  Storage& storage = *ViewAccess::storage(view);
  const bool partly = storage.contents().is_written(ViewAccess::place(view), Use::read_part);
  return message(
      name, ' ', view.shape(), " is read, but nothing has written ",
      partly ? "all of it. " : "it. ",
      storage.has_recorded_write ? "What a CudaGraph writes counts from its first replay(). " : "",
      partly ? "Fill the rest, or start from zeros(). If that is unused, or your own code wrote it,"
             : "Fill it first (upload(), zeros(), another operation), or write through "
               "mutable_data(). If your own code wrote it,",
      " call mark_written().");
}

}  // namespace safednn::detail
