#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <gsl/narrow>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "safednn/descriptors/seq_data_descriptor.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

SAFEDNN_INLINE std::string name_of(const SeqOrder& order) {
  if (order == batch_major) return "batch major";
  if (order == time_major) return "time major";
  const auto name = [&](std::size_t i) {
    return order.at(i) == SeqAxis::batch ? "batch" : order.at(i) == SeqAxis::beam ? "beam" : "time";
  };
  return message("in the order ", name(0), ", ", name(1), ", ", name(2));
}

SAFEDNN_INLINE Layout sequence_layout(const Shape& shape, const SeqOrder& order) {
  const std::size_t time = shape.rank() - 2;
  Integers strides = Layout(shape).strides();
  std::int64_t step = shape[time + 1];
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (*axis == SeqAxis::beam && shape.rank() == 3) continue;
    const std::size_t place = *axis == SeqAxis::time ? time : static_cast<std::size_t>(*axis);
    strides[place] = step;
    step *= shape[place];
  }
  return Layout::strided(shape, strides);
}

SAFEDNN_INLINE void require_sequence_type(DataType type) {
  require<Unsupported>(floating_point(type) != DataType::bfloat16, [] {
    return "cuDNN's multi-head API has no bfloat16. Use half or float, or the layer's own routes "
           "through build().";
  });
}

SAFEDNN_INLINE void require_countable(const char* name, const Shape& shape) {
  require<Unsupported>(!shape.empty() && shape.element_count() <= int_limit, [&] {
    return message("cuDNN's multi-head API takes 1 to ", int_limit, " elements, but ", name, ' ',
                   shape, " has ", shape.element_count(),
                   ". Use the layer's own routes through build().");
  });
}

SAFEDNN_INLINE SeqData::SeqData(DataType type, const Shape& shape, const SeqOrder& order,
                                const std::optional<std::vector<int>>& lengths)
    : type_(type),
      layout_(sequence_layout(valid(shape), valid(order))),
      shared_(std::make_shared<const State>(State{{}, valid_lengths(shape, lengths)})),
      order_(order) {
  require_sequence_type(type);
  std::array<int, CUDNN_SEQDATA_DIM_COUNT> extents{};
  extents[CUDNN_SEQDATA_BATCH_DIM] = gsl::narrow<int>(shape[0]);
  extents[CUDNN_SEQDATA_BEAM_DIM] = gsl::narrow<int>(beam_of(shape));
  extents[CUDNN_SEQDATA_TIME_DIM] = gsl::narrow<int>(shape[shape.rank() - 2]);
  extents[CUDNN_SEQDATA_VECT_DIM] = gsl::narrow<int>(shape[shape.rank() - 1]);
  const auto axis = [&](std::size_t i) {
    constexpr std::array names{CUDNN_SEQDATA_BATCH_DIM, CUDNN_SEQDATA_BEAM_DIM,
                               CUDNN_SEQDATA_TIME_DIM};
    return names.at(static_cast<std::size_t>(order.at(i)));
  };
  const std::array axes{axis(0), axis(1), axis(2), CUDNN_SEQDATA_VECT_DIM};
  safednn::check(cudnnSetSeqDataDescriptor(get(), to_cudnn(type), CUDNN_SEQDATA_DIM_COUNT,
                                           extents.data(), axes.data(), shared_->lengths.size(),
                                           shared_->lengths.data(), /*paddingFill=*/nullptr),
                 "cudnnSetSeqDataDescriptor");
}

SAFEDNN_INLINE const Shape& SeqData::valid(const Shape& shape) {
  require(shape.rank() == 3 || shape.rank() == 4, [&] {
    return message("shape ", shape, " has rank ", shape.rank(), ", but must be (B,S,E) or ",
                   "(B,beam,S,E). Give that order, and call .order(...) or .time_major() if ",
                   "memory holds another.");
  });
  require_countable("shape", shape);
  return shape;
}

SAFEDNN_INLINE const SeqOrder& SeqData::valid(const SeqOrder& order) {
  require(std::is_permutation(order.begin(), order.end(), batch_major.begin()), [] {
    return "the order repeats an axis, or leaves one out. Name batch, beam and time once each, "
           "outermost first, even if there is no beam.";
  });
  return order;
}

SAFEDNN_INLINE std::vector<int> SeqData::valid_lengths(
    const Shape& shape, const std::optional<std::vector<int>>& chosen) {
  const auto count = static_cast<std::size_t>(shape[0] * beam_of(shape));
  const int steps = gsl::narrow<int>(shape[shape.rank() - 2]);
  std::vector<int> lengths = chosen.value_or(std::vector<int>(count, steps));
  require(lengths.size() == count, [&] {
    return message("there are ", lengths.size(), " lengths, but shape ", shape, " has ", count,
                   " sequences. Give one per sequence.");
  });
  for (std::size_t i = 0; i < count; ++i) {
    require(lengths[i] >= 1 && lengths[i] <= steps, [&] {
      return message("sequence ", i, " has length ", lengths[i], ", but shape ", shape,
                     shape.rank() == 3 ? " (B,S,E)" : " (B,beam,S,E)", " allows 1 to ", steps,
                     ". Give a length in that range.");
    });
  }
  return lengths;
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
