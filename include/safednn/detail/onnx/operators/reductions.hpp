#pragma once

// Reductions, softmax and the losses.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "safednn/detail/onnx/operators/shapes.hpp"
#include "safednn/ops/gather.hpp"
#include "safednn/ops/pooling.hpp"
#include "safednn/ops/reduction.hpp"
#include "safednn/ops/softmax.hpp"

namespace safednn::detail::onnx {

/// In ascending order, from 0.
inline Integers sorted_axes(const Shape& shape, const std::vector<std::int64_t>& axes) {
  const std::vector<bool> marks = marked(shape, axes);
  Integers sorted;
  for (std::size_t axis = 0; axis < marks.size(); ++axis) {
    if (marks[axis]) sorted.push_back(Integer(axis));
  }
  return sorted;
}

inline Integers reduced_axes(const Call& c) {
  const std::vector<std::int64_t> axes = c.list(1, "axes");
  if (axes.empty() && !c.node.flag("noop_with_empty_axes")) return counting(0, c.shape().rank());
  return sorted_axes(c.shape(), axes);
}

/// It keeps the axes, and gives a floating-point type.
inline Symbol reduced(const Call& c, Reducer kind, const Symbol& given, const Integers& axes) {
  const Symbol x = floating(given);
  const std::size_t rank = x.shape().rank();
  if (x.shape().empty()) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    Shape shape = x.shape();
    for (const std::int64_t axis : axes) shape = shape.with(static_cast<std::size_t>(axis), 1);
    return c
        .scalar(kind == Reducer::minimum   ? infinity
                : kind == Reducer::maximum ? -infinity
                : kind == Reducer::mean    ? std::numeric_limits<double>::quiet_NaN()
                : kind == Reducer::product ? 1
                                           : 0,
                x.type())
        .broadcast_to(shape);
  }
  if (kind == Reducer::mean && rank == 4 && axes == counting(2, rank))
    return c.graph.apply(average_pooling(x.type()).global(), x);
  return c.graph.apply(reduction(x.type(), kind).axes(axes).keep_axes(), x);
}

/// From a result that has kept the axes.
inline Tensor as_asked(const Call& c, const Symbol& y, const Integers& axes) {
  Integers extents;
  for (std::size_t axis = 0; axis < y.shape().rank(); ++axis) {
    if (c.node.flag("keepdims", true) || std::count(axes.begin(), axes.end(), Integer(axis)) == 0)
      extents.push_back(y.shape()[axis]);
  }
  return reshaped(Tensor{y}, Shape(extents));
}

template <class Reduce>
Results reduce_with(const Call& c, const Reduce& reduce) {
  const Symbol x = c[0];
  const Integers axes = reduced_axes(c);
  const Symbol y = reduce(floating(x), axes);
  return as_asked(c, c.tensor(0).is_bool ? y > 0 : y.to(x.type()), axes);
}

template <Reducer kind>
Results reduce(const Call& c) {
  return reduce_with(
      c, [&](const Symbol& x, const Integers& axes) { return reduced(c, kind, x, axes); });
}

inline Results log_sum_exp(const Call& c) {
  return reduce_with(c, [&](const Symbol& x, const Integers& axes) {
    const Symbol most = reduced(c, Reducer::maximum, x, axes);
    const Symbol shift = where(evaluate(Function::is_infinite, most), 0, most);
    return log(reduced(c, Reducer::sum, exp(x - shift), axes)) + shift;
  });
}

inline Symbol located(const Call& c, bool largest, const Symbol& x, std::size_t axis) {
  return c.graph.apply((largest ? argmax(x.type()) : argmin(x.type())).axes({axis}).keep_axes(), x);
}

template <bool largest>
Results locate(const Call& c) {
  const Symbol x = floating(c[0]);
  const std::size_t axis = c.axis(0);
  if (!c.node.flag("select_last_index")) return as_asked(c, located(c, largest, x, axis), {axis});
  const Symbol reversed = c.graph.apply(slice(x.type()).range(axis, -1, INT64_MIN, -1), x);
  return as_asked(c, x.shape()[axis] - 1 - located(c, largest, reversed, axis), {axis});
}

/// Before opset 13, a row is all the axes from `axis` on. A softmax that was recognised, and so has
/// no named outputs, is not that old.
template <class Function>
Results along_rows(const Call& c, const Function& function) {
  const std::size_t axis = c.axis(c.opset < 13 ? 1 : -1);
  if (c.opset >= 13 || c.node.outputs.empty() || axis + 1 == c.shape().rank())
    return function(c[0], axis);
  return reshaped(function(reshaped(c[0], as_matrix(c.shape(), Integer(axis))), 1), c.shape());
}

template <bool is_log>
Results softmax_of(const Call& c) {
  return along_rows(c, [&](const Symbol& x, std::size_t axis) {
    return c.graph.apply((is_log ? log_softmax(x.type()) : softmax(x.type())).axis(axis), x);
  });
}

inline Results hardmax(const Call& c) {
  return along_rows(c, [&](const Symbol& x, std::size_t axis) {
    return equal(located(c, true, x, axis), c.positions(x.shape(), axis)).to(x.type());
  });
}

inline Results unit_length(const Call& c) {
  const Symbol x = c[0];
  const Symbol length =
      reduced(c, c.node.integer("p", 2) == 1 ? Reducer::norm1 : Reducer::norm2, x, {c.axis(-1)});
  return where(equal(length, 0), 0, x / length);
}

inline Results standardized(const Call& c) {
  const Symbol x = c[0];
  const Integers axes =
      c.node.find("axes") != nullptr ? Integers(c.node.list("axes")) : Integers{0, 2, 3};
  const Symbol centred = x - reduced(c, Reducer::mean, x, axes);
  return centred /
         (sqrt(reduced(c, Reducer::mean, centred * centred, axes)) + c.node.real("epsilon", 1e-9));
}

/// Of the labels in operand 1, with the classes' weights in operand 2.
inline Symbol negative_likelihood(const Call& c, const Symbol& logs) {
  const Symbol given = c.as(1, DataType::int64);
  const std::int64_t ignored = c.node.integer("ignore_index", INT64_MIN);
  const Symbol counts = not_equal(given, c.scalar(static_cast<double>(ignored), DataType::int64));
  const Symbol labels = where(counts, given, 0);
  const Symbol picked = c.graph.apply(gather_elements(logs.type()).axis(1), logs,
                                      labels.reshaped(logs.shape().with(1, 1)));
  const Symbol weights =
      c.has(2) ? where(counts, c.graph.apply(gather(logs.type()).axis(0), c[2], labels), 0)
               : counts.to(logs.type());
  const Symbol losses = where(counts, -picked.reshaped(given.shape()) * weights, 0);

  const std::string total = c.node.text("reduction", "mean");
  const auto sum = [&](const Symbol& x) {
    return reduced(c, Reducer::sum, x, counting(0, x.shape().rank())).reshaped({});
  };
  return total == "none" ? losses : total == "sum" ? sum(losses) : sum(losses) / sum(weights);
}

inline std::vector<Rule> reduction_rules() {
  using C = const Call&;
  using R = Results;
  constexpr const char* axes = "axes keepdims noop_with_empty_axes";
  constexpr const char* loss = "ignore_index reduction=none|sum|mean";
  return {
      {"ReduceSum", reduce<Reducer::sum>, "xh", axes, Range::grown},
      {"ReduceMean", reduce<Reducer::mean>, "xh", axes},
      {"ReduceMin", reduce<Reducer::minimum>, "xh", axes},
      {"ReduceMax", reduce<Reducer::maximum>, "xh", axes},
      {"ReduceProd", reduce<Reducer::product>, "xh", axes, Range::grown},
      {"ReduceL1", reduce<Reducer::norm1>, "xh", axes, Range::grown},
      {"ReduceL2", reduce<Reducer::norm2>, "xh", axes, Range::grown},
      {"ReduceSumSquare",
       [](C c) {
         return reduce_with(c, [&](const Symbol& x, const Integers& along) {
           return reduced(c, Reducer::sum, x * x, along);
         });
       },
       "xh", axes, Range::grown},
      {"ReduceLogSum",
       [](C c) {
         return reduce_with(c, [&](const Symbol& x, const Integers& along) {
           return log(reduced(c, Reducer::sum, x, along));
         });
       },
       "xh", axes, Range::grown},
      {"ReduceLogSumExp", log_sum_exp, "xh", axes, Range::grown},
      {"GlobalAveragePool",
       [](C c) -> R { return reduced(c, Reducer::mean, c[0], counting(2, c.shape().rank())); },
       "x"},
      {"GlobalMaxPool",
       [](C c) -> R { return reduced(c, Reducer::maximum, c[0], counting(2, c.shape().rank())); },
       "x"},
      {"ArgMax", locate<true>, "x", "axis keepdims select_last_index"},
      {"ArgMin", locate<false>, "x", "axis keepdims select_last_index"},
      {"Softmax", softmax_of<false>, "x", "axis", Range::bounded},
      {"LogSoftmax", softmax_of<true>, "x", "axis"},
      {"Hardmax", hardmax, "x", "axis", Range::bounded},
      {"LpNormalization", unit_length, "x", "axis p=1|2", Range::grown},
      {"MeanVarianceNormalization", standardized, "x", "axes epsilon", Range::grown},
      {"NegativeLogLikelihoodLoss", [](C c) -> R { return negative_likelihood(c, c[0]); }, "xxx",
       loss, Range::grown},
      {"SoftmaxCrossEntropyLoss",
       [](C c) -> R {
         const Symbol logs = c.graph.apply(log_softmax(c[0].type()).axis(1), c[0]);
         return std::vector{negative_likelihood(c, logs), logs};
       },
       "xxx", loss, Range::grown, 2},
  };
}

}  // namespace safednn::detail::onnx
