#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/detail/kernels/epilogue.hpp"
#include "safednn/detail/kernels/totals.hpp"

namespace safednn::detail {

/// Work on the rows of a shape, which one kernel does: it gathers totals over each row, derives
/// values from them, stores results for the row, and `then` writes each of the row's elements.
/// Reductions, softmax, the norms and their gradients are all row reductions.
///
/// Formulas are CUDA C++ over the names given so far, in the type `Real`. They also have `n`, the
/// length of a row, and after `index_terms()` `i`, the row-major index within it.
/// `row_number` tells the rows apart, in order only along a single axis. Those for a whole row may
/// use only inputs that are constant along it.
struct RowReduction {
  struct Input {
    std::string name;
    TensorRef tensor;
  };
  struct Total {
    std::string name;
    TotalKind kind;
    std::string term;
  };
  struct Value {
    std::string name;
    std::string formula;
  };
  struct Result {
    TensorRef tensor;
    std::string formula;
    bool accumulates;
  };

  enum class Scaling : std::uint8_t { none, down, either_way };

  /// A row runs along the axes on which `its_rows`, of the same rank, has extent 1.
  RowReduction(const Shape& its_shape, const Shape& its_rows) : shape(its_shape), rows(its_rows) {
    real("n", rows.empty() ? 0
                           : static_cast<double>(shape.element_count()) /
                                 static_cast<double>(rows.element_count()));
  }

  /// Tensors are broadcast to the shape. One may also be a result.
  RowReduction& input(std::string name, const TensorRef& tensor) {
    inputs.push_back({std::move(name), tensor.broadcast_to(shape)});
    return *this;
  }
  RowReduction& input_or(std::string name, const std::optional<TensorRef>& tensor,
                         double otherwise) {
    return tensor ? input(std::move(name), *tensor) : real(std::move(name), otherwise);
  }
  RowReduction& real(std::string name, double constant) {
    reals.emplace_back(std::move(name), constant);
    return *this;
  }
  /// As in `KernelCall`.
  RowReduction& real_at_call(std::string name, double otherwise) {
    number = name;
    return real(std::move(name), otherwise);
  }
  /// Functions for the formulas.
  RowReduction& define(const std::string& code) {
    definitions += code;
    return *this;
  }
  RowReduction& index_terms() {
    is_indexed = true;
    return *this;
  }
  /// Formulas then have `KernelCall::checks_values()`'s `in_range`.
  RowReduction& checks_values() {
    is_checked = true;
    return *this;
  }
  RowReduction& total(std::string name, const TotalKind& kind, std::string term) {
    totals.push_back({std::move(name), kind, std::move(term)});
    return *this;
  }
  /// The only total: the `sum`, `squares` or `moments` of the first input times `unit`. That is 1,
  /// or else a power of two for a row whose total would overflow, or underflow although a mean
  /// square as small as `least` matters. `unscaled(value, unit)` takes it out again.
  RowReduction& scaled_total(std::string name, const TotalKind& kind, double least = 1) {
    if (inputs.at(0).tensor.type != DataType::float16)
      scaling = least < 0x1p-60 ? Scaling::either_way : Scaling::down;
    return total(std::move(name), kind, inputs.at(0).name + " * unit");
  }
  /// Writes the first input's mean to `tensor`, even where the sum would overflow.
  RowReduction& mean(const TensorRef& tensor) {
    return scaled_total("all", totals::sum).result(tensor, "unscaled(all.value / n, unit)");
  }
  RowReduction& value(std::string name, std::string formula) {
    values.push_back({std::move(name), std::move(formula)});
    return *this;
  }
  RowReduction& result(const TensorRef& tensor, std::string formula, bool accumulates = false) {
    results.push_back({tensor, std::move(formula), accumulates});
    return *this;
  }

  /// A `result` that is `sum` after an `epilogue`. That is for `narrow`, which is `tensor` without
  /// its `axis`.
  RowReduction& finish(const TensorRef& tensor, const std::string& sum, const Epilogue& epilogue,
                       const TensorRef& narrow, std::size_t axis) {
    std::vector<TensorRef> extras = epilogue.inputs(narrow);
    for (TensorRef& extra : extras) extra.layout = extra.layout.unsqueezed(axis);
    return result(tensor, epilogue.formula(sum, extra_inputs(extras)));
  }

  /// `formula` has the values, but not the totals.
  RowReduction& then(const TensorRef& tensor, std::string formula, bool accumulates = false) {
    elements = {tensor, std::move(formula), accumulates};
    return *this;
  }

  /// What a sequel would work on: the elements, or else the only result. Null if there is none.
  [[nodiscard]] const Result* outcome() const {
    const Result* const last = elements              ? &*elements
                               : results.size() == 1 ? results.data()
                                                     : nullptr;
    return last != nullptr && !last->accumulates && is_floating_point(last->tensor.type) ? last
                                                                                         : nullptr;
  }

  [[nodiscard]] RowReduction followed_by(const Sequel& sequel) const {
    RowReduction both = *this;
    if (sequel.empty()) return both;
    std::string& formula = (elements ? *both.elements : both.results.at(0)).formula;
    formula = sequel.applied(message("Real(", formula, ')'), both.extra_inputs(sequel.inputs));
    return both;
  }

  /// What `Real` is.
  [[nodiscard]] DataType arithmetic() const {
    bool wide = false;
    for (const Input& one : inputs) wide = wide || one.tensor.type == DataType::float64;
    for (const Result& one : results) wide = wide || one.tensor.type == DataType::float64;
    return wide ? DataType::float64 : DataType::float32;
  }

  Shape shape;
  Shape rows;
  Scaling scaling = Scaling::none;
  bool is_indexed = false;
  bool is_checked = false;
  std::int64_t teams_abreast = 16;  ///< In a block, at least, where rows lie side by side.
  std::string definitions;
  std::vector<Input> inputs;
  std::vector<std::pair<std::string, double>> reals;
  std::string number;  ///< The one of those that a call may replace.
  std::vector<Total> totals;
  std::vector<Value> values;
  std::vector<Result> results;
  std::optional<Result> elements;

 private:
  /// Returns their names.
  std::vector<std::string> extra_inputs(const std::vector<TensorRef>& tensors) {
    std::vector<std::string> names;
    for (const TensorRef& tensor : tensors) {
      names.push_back(message("extra", inputs.size()));
      input(names.back(), tensor);
    }
    return names;
  }
};

/// `y = x`, summed over the axes on which `y` has extent 1.
inline RowReduction sum_into(const TensorRef& y, const TensorRef& x, bool accumulates = false) {
  return RowReduction(x.shape(), y.shape())
      .input("x", x)
      .total("all", totals::sum, "x")
      .result(y, "all.value", accumulates);
}

}  // namespace safednn::detail
