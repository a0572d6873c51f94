#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "safednn/detail/kernels/row_reduction_kernel.hpp"
#include "safednn/detail/planner/call_definition.hpp"

namespace safednn::detail {

/// A fold of few, long rows as three: the totals of each part of a row, the totals of those, and
/// the elements.
class FoldInParts {
 public:
  static void write(Route& route, const Fold& whole, std::int64_t parts) {
    std::size_t part_axis = 0;
    while (whole.rows[part_axis] == whole.shape[part_axis]) ++part_axis;
    Fold first = without_results(whole);
    Fold second = on_parts(whole, whole.rows.with(part_axis, parts));

    Integers strides = Layout(whole.rows).strides();  // A row's parts are neighbours.
    for (std::int64_t& stride : strides) stride *= parts;
    strides[part_axis] = 1;
    // Has the first store `formula` for the second, which knows it by the name that is returned.
    const auto hand_on = [&](const std::string& formula, DataType type) {
      const TensorRef partial = route.scratch(type, Layout::strided(second.shape, strides));
      first.result(partial.narrowed(part_axis, 0, 1), formula);
      return second.input(message("of_part", second.inputs.size()), partial).inputs.back().name;
    };
    for (const Fold::Total& total : whole.totals) {
      std::string part = message(total.kind.name, '{');
      for (const char* const field : total.kind.fields) {
        if (field == nullptr) break;
        const DataType type =
            field == std::string_view("at") ? DataType::int64 : whole.arithmetic();
        part += hand_on(message(total.name, '.', field), type) + ", ";
      }
      part += '}';
      if (whole.scaling != Fold::Scaling::none)
        part += message(".times(unit / ", hand_on("unit", whole.arithmetic()), ')');
      second.total(total.name, total.kind, part);
    }
    route.add(kernel_step("fold in parts", FoldKernel(first).call(parts)));

    Fold third = without_results(whole);
    third.totals.clear();
    third.scaling = Fold::Scaling::none;
    third.elements = whole.elements;
    for (std::size_t i = 0; whole.elements && i < whole.values.size(); ++i) {
      const TensorRef kept = route.scratch(whole.arithmetic(), whole.rows);
      second.result(kept, whole.values[i].name);
      third.input(whole.values[i].name, kept);
    }
    route.add(kernel_step("combine them", FoldKernel(second).call()));
    if (!whole.elements) return;
    const FoldKernel elements(third);
    route.add(kernel_step("write the elements", elements.call(elements.useful_parts())));
  }

  static std::size_t scratch_bytes(const Fold& whole, std::int64_t parts) {
    Route trial{Policy()};
    write(trial, whole, parts);
    return trial.scratch_bytes();
  }

 private:
  static Fold without_results(Fold fold) {
    fold.values.clear();
    fold.results.clear();
    fold.elements.reset();
    return fold;
  }

  /// Only the inputs that are constant along a row keep their meaning.
  static Fold on_parts(Fold fold, const Shape& parts) {
    for (Fold::Input& input : fold.inputs) {
      input.tensor = input.tensor.as(Layout::strided(fold.rows, input.tensor.layout.strides()))
                         .broadcast_to(parts);
    }
    fold.shape = parts;
    fold.is_indexed = false;
    fold.totals.clear();
    fold.elements.reset();
    return fold;
  }
};

/// In parts, if that fills the GPU better and there is room for them. The results of empty rows
/// are 0.
inline void write_fold(Route& route, const Fold& fold) {
  if (fold.shape.empty()) {
    for (const Fold::Result& result : fold.results) {
      if (!result.tensor.shape().empty() && !result.accumulates)
        route.add(kernel_step("clear", zero_kernel(result.tensor)));
    }
    return;
  }
  const FoldKernel kernel(fold);
  const std::int64_t parts = kernel.useful_parts();
  if (fold.totals.empty()) return route.add(kernel_step("fold", kernel.call(parts)));
  if (parts > 1 && FoldInParts::scratch_bytes(fold, parts) + allocation_alignment <= route.room())
    return FoldInParts::write(route, fold, parts);
  route.add(kernel_step("fold", kernel.call()));
}

inline void add_fold_route(Problem& problem, const Fold& fold) {
  problem.route(fold.shape.empty() ? empty_route : "reduction",
                [=](Route& route) { write_fold(route, fold); });
}

}  // namespace safednn::detail
