#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/changed.hpp"
#include "safednn/detail/kernels/row_reduction_kernel.hpp"
#include "safednn/detail/planner/call_definition.hpp"

namespace safednn::detail {

/// One kernel, in which each row is cut into `parts`.
inline SharedStep row_reduction_step(std::string name, const RowReduction& reduction,
                                     std::int64_t parts = 1) {
  const auto make = [=](const Sequel& sequel) {
    return RowReductionKernel(reduction.followed_by(sequel)).call(parts);
  };
  const RowReduction::Result* const outcome = reduction.outcome();
  return outcome != nullptr ? kernel_step(std::move(name), outcome->tensor, make)
                            : kernel_step(std::move(name), make({}));
}

/// A `Tally` has no unit. A channel that needs one is read again, in as many shares as it has
/// parts.
inline constexpr const char* moments_of_share_source = R"cuda(
  template <class T>
  Moments moments_of_share(const T* x, int64_t pixels, int64_t channels, int64_t shares,
                           int64_t channel, int64_t share, Real unit) {
    constexpr int64_t STRETCH = 1024;
    Moments all;
    if (channel >= channels) return all;
    for (int64_t pixel = share; pixel < pixels;) {
      Running<Moments> some;
      for (int k = 0; k < STRETCH && pixel < pixels; ++k, pixel += shares)
        some.add(widen(x[pixel * channels + channel]) * unit, 0);
      all.merge(some.total());
    }
    return all;
  }
)cuda";

/// A row reduction of few, long rows as three: the totals of each part of a row, the totals of
/// those, and the elements.
class RowReductionInParts {
 public:
  static void write(Route& route, const RowReduction& whole, std::int64_t parts) {
    const std::size_t part_axis = part_axis_of(whole);
    RowReduction first = without_results(whole);
    RowReduction second = on_parts(whole, whole.rows.with(part_axis, parts));

    Integers strides = Layout(whole.rows).strides();  // A row's parts are neighbours.
    for (std::int64_t& stride : strides) stride *= parts;
    strides[part_axis] = 1;
    // Has the first store `formula` for the second, which knows it by the name that is returned.
    const auto hand_on = [&](const std::string& formula, DataType type) {
      const TensorRef partial = route.scratch(type, Layout::strided(second.shape, strides));
      first.result(partial.narrowed(part_axis, 0, 1), formula);
      return second.input(message("of_part", second.inputs.size()), partial).inputs.back().name;
    };
    for (const RowReduction::Total& total : whole.totals) {
      std::string part = message(total.kind.name, '{');
      for (const char* const field : total.kind.fields) {
        if (field == nullptr) break;
        const DataType type =
            field == std::string_view("at") ? DataType::int64 : whole.arithmetic();
        part += hand_on(message(total.name, '.', field), type) + ", ";
      }
      part += '}';
      if (whole.scaling != RowReduction::Scaling::none)
        part += message(".times(unit / ", hand_on("unit", whole.arithmetic()), ')');
      second.total(total.name, total.kind, part);
    }
    route.add(row_reduction_step("reduce in parts", first, parts));

    RowReduction third = without_results(whole);
    third.totals.clear();
    third.scaling = RowReduction::Scaling::none;
    third.elements = whole.elements;
    for (std::size_t i = 0; whole.elements && i < whole.values.size(); ++i) {
      const TensorRef kept = route.scratch(whole.arithmetic(), whole.rows);
      second.result(kept, whole.values[i].name);
      third.input(whole.values[i].name, kept);
    }
    route.add(row_reduction_step("combine them", second));
    if (!whole.elements) return;
    route.add(
        row_reduction_step("write the elements", third,
                           RowReductionKernel(third).useful_parts(route.platform().capacity)));
  }

  /// `whole`, which has no elements, from the `parts` of a `Tally` of its one total.
  static RowReduction from_tally(const RowReduction& whole, const TensorRef& parts) {
    const std::size_t part_axis = part_axis_of(whole);
    RowReduction all = on_parts(whole, whole.rows.with(part_axis, parts.shape()[1]));
    Integers strides = Layout(whole.rows).strides();
    strides[part_axis] = parts.shape()[2];
    std::vector<std::string> fields;
    for (std::int64_t i = 0; i < parts.shape()[0]; ++i) {
      fields.push_back(message("of_part", i));
      all.input(fields.back(), parts.narrowed(0, i, 1).as(Layout::strided(all.shape, strides)));
    }
    const TensorRef first_pixel = all.inputs[0].tensor;
    all.inputs[0].tensor = all.inputs.back().tensor;  // The threads follow the first.
    const RowReduction::Total& total = whole.totals.at(0);
    std::string part = message(total.kind.name, '{', join(fields, ", "), '}');
    if (fields.size() > 1 && whole.scaling != RowReduction::Scaling::none) {
      all.input("tallied", first_pixel).index_terms().define(moments_of_share_source);
      all.real("parts", counted(parts.shape()[1])).real("channels", counted(parts.shape()[2]));
      part = "unit == 1 ? " + part +
             " : moments_of_share(a.tallied, a.n, a.channels, a.parts, row_number, i, unit)";
    }
    return all.total(total.name, total.kind, part);
  }

  static std::size_t scratch_bytes(const RowReduction& whole, std::int64_t parts) {
    Route trial{Policy()};
    write(trial, whole, parts);
    return trial.scratch_bytes();
  }

 private:
  static std::size_t part_axis_of(const RowReduction& whole) {
    std::size_t axis = 0;
    while (whole.rows[axis] == whole.shape[axis]) ++axis;
    return axis;
  }

  static RowReduction without_results(RowReduction reduction) {
    reduction.values.clear();
    reduction.results.clear();
    reduction.elements.reset();
    return reduction;
  }

  /// Only the inputs that are constant along a row keep their meaning.
  static RowReduction on_parts(RowReduction reduction, const Shape& parts) {
    for (RowReduction::Input& input : reduction.inputs) {
      input.tensor = input.tensor.as(Layout::strided(reduction.rows, input.tensor.layout.strides()))
                         .broadcast_to(parts);
    }
    reduction.shape = parts;
    reduction.is_indexed = false;
    reduction.totals.clear();
    reduction.elements.reset();
    return reduction;
  }
};

/// In parts, if that fills the GPU better and there is room for them. The results of empty rows
/// are 0.
inline void write_row_reduction(Route& route, const RowReduction& reduction) {
  if (reduction.shape.empty()) {
    for (const RowReduction::Result& result : reduction.results) {
      if (!result.tensor.shape().empty() && !result.accumulates)
        route.add(kernel_step("clear", zero_kernel(result.tensor)));
    }
    return;
  }
  const RowReductionKernel kernel(reduction);
  const std::int64_t parts = kernel.useful_parts(route.platform().capacity);
  if (reduction.totals.empty()) return route.add(row_reduction_step("reduce", reduction, parts));
  if (const std::int64_t teams = kernel.narrow_teams(route.platform().capacity);
      teams > 0 && parts > 1 && reduction.elements)
    return route.add(
        row_reduction_step("reduce", changed(reduction, &RowReduction::teams_abreast, teams)));
  if (parts > 1 &&
      RowReductionInParts::scratch_bytes(reduction, parts) + allocation_alignment <= route.room())
    return RowReductionInParts::write(route, reduction, parts);
  route.add(row_reduction_step("reduce", reduction));
}

/// For the `CallDefinition::totals` of what the route has just written.
inline void write_totals_of_result(Route& route, const RowReduction& whole) {
  const TensorRef& x = whole.inputs.at(0).tensor;
  const std::int64_t channels = whole.rows.element_count();
  bool is_innermost = false;
  for (std::size_t axis = 0; axis < x.shape().rank(); ++axis)
    is_innermost = is_innermost || (whole.rows[axis] == channels && x.layout.strides()[axis] == 1);
  std::optional<TensorRef> parts;
  if (is_innermost && channels > 1 && x.layout.is_dense())
    parts = route.add_tally(whole.totals.at(0).kind.name == std::string_view(totals::moments.name),
                            channels, x);
  if (!parts) return write_row_reduction(route, whole);
  RowReduction combined = RowReductionInParts::from_tally(whole, *parts);
  combined.teams_abreast = 2;
  route.add(row_reduction_step("combine the totals", combined));
}

inline void add_row_reduction_route(CallDefinition& call, const RowReduction& reduction) {
  call.route(reduction.shape.empty() ? empty_route : "reduction",
             [=](Route& route) { write_row_reduction(route, reduction); });
}

}  // namespace safednn::detail
