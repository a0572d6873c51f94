#pragma once

#include <array>
#include <cstddef>
#include <gsl/narrow>
#include <memory>
#include <optional>
#include <vector>

#include "safednn/descriptors/seq_data_descriptor.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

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

SAFEDNN_INLINE SeqData::SeqData(DataType type, const Shape& shape, bool time_major,
                                const std::optional<std::vector<int>>& lengths)
    : type_(type),
      layout_(sequence_layout(valid(shape), time_major)),
      shared_(std::make_shared<const State>(State{{}, valid_lengths(shape, lengths)})),
      time_major_(time_major) {
  require_sequence_type(type);
  std::array<int, CUDNN_SEQDATA_DIM_COUNT> extents{};
  extents[CUDNN_SEQDATA_BATCH_DIM] = gsl::narrow<int>(shape[0]);
  extents[CUDNN_SEQDATA_BEAM_DIM] = 1;
  extents[CUDNN_SEQDATA_TIME_DIM] = gsl::narrow<int>(shape[1]);
  extents[CUDNN_SEQDATA_VECT_DIM] = gsl::narrow<int>(shape[2]);
  constexpr std::array batch_first{CUDNN_SEQDATA_BATCH_DIM, CUDNN_SEQDATA_BEAM_DIM,
                                   CUDNN_SEQDATA_TIME_DIM, CUDNN_SEQDATA_VECT_DIM};
  constexpr std::array time_first{CUDNN_SEQDATA_TIME_DIM, CUDNN_SEQDATA_BATCH_DIM,
                                  CUDNN_SEQDATA_BEAM_DIM, CUDNN_SEQDATA_VECT_DIM};
  safednn::check(cudnnSetSeqDataDescriptor(
                     get(), to_cudnn(type), CUDNN_SEQDATA_DIM_COUNT, extents.data(),
                     (time_major ? time_first : batch_first).data(), shared_->lengths.size(),
                     shared_->lengths.data(), /*paddingFill=*/nullptr),
                 "cudnnSetSeqDataDescriptor");
}

SAFEDNN_INLINE const Shape& SeqData::valid(const Shape& shape) {
  require(shape.rank() == 3, [&] {
    return message("shape ", shape, " has rank ", shape.rank(), ", but must be (B,S,E). Give ",
                   "that order, and call .time_major() if memory holds (S,B,E).");
  });
  require_countable("shape", shape);
  return shape;
}

SAFEDNN_INLINE std::vector<int> SeqData::valid_lengths(
    const Shape& shape, const std::optional<std::vector<int>>& chosen) {
  const auto batch = static_cast<std::size_t>(shape[0]);
  std::vector<int> lengths = chosen.value_or(std::vector<int>(batch, gsl::narrow<int>(shape[1])));
  require(lengths.size() == batch, [&] {
    return message("there are ", lengths.size(), " lengths, but shape ", shape, " has ", batch,
                   " sequences. Give one per sequence.");
  });
  for (std::size_t i = 0; i < batch; ++i) {
    require(lengths[i] >= 1 && lengths[i] <= shape[1], [&] {
      return message("sequence ", i, " has length ", lengths[i], ", but shape ", shape,
                     " (B,S,E) allows 1 to ", shape[1], ". Give a length in that range.");
    });
  }
  return lengths;
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
