#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/narrow>
#include <optional>
#include <utility>

#include "safednn/descriptors/attention_setup.hpp"
#include "safednn/detail/cudnn/errata.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

SAFEDNN_INLINE void require_cudnn_multi_head(const MultiHeadAttentionSpec& spec) {
  require_cudnn_part("adv", "the multi-head API");
  constexpr const char* fix = "Use the layer's own routes through build().";
  const Scores& scores = spec.scores();
  require_sequence_type(spec.type());
  require<Unsupported>(spec.key_heads() == spec.heads(), [&] {
    return message("cuDNN's multi-head API has a key head for each head, but there are ",
                   spec.key_heads(), " for ", spec.heads(), ". ", fix);
  });
  require<Unsupported>(!scores.bias() && !scores.mask(), [&] {
    return message("cuDNN's multi-head API takes no bias or mask for the scores. ", fix);
  });
  require<Unsupported>(scores.scale() >= 0, [&] {
    return message("cuDNN's multi-head API takes no negative scale, but it is ", scores.scale(),
                   ". ", fix);
  });
  require<Unsupported>(scores.shape()[0] <= 65535 / spec.heads(), [&] {
    return message(
        "cuDNN's multi-head API takes up to 65,535 heads in the whole batch, but there are ",
        scores.shape()[0], " sequences of ", spec.heads(), ". ", fix);
  });
  require_countable("query", spec.query().shape());
  require_countable("key", spec.key().shape());
  require_countable("value", spec.value().shape());
  require_countable("output", spec.output().shape());
  require_countable("the tensor of scores", scores.shape());
  for (const Projection projection : projections) {
    require_countable("a weight", spec.weight(projection));
    require_countable("a tensor of heads", spec.heads_of(projection));
  }
  const std::int64_t queries = scores.shape()[2];
  for (const std::int64_t row : {std::int64_t{0}, queries - 1}) {  // The window only moves on.
    const Scores::Range keys = scores.visible(row, queries, scores.shape()[3]);
    require<Unsupported>(keys.first < keys.end, [&] {
      return message("query ", row,
                     " sees no key, for which cuDNN's multi-head API defines no result. ", fix);
    });
  }
}

/// Throws `Unsupported` if an erratum forbids one of the projections on the current GPU.
inline void require_sound_projections(const MultiHeadAttentionSpec& spec,
                                      const SequenceLayouts& layouts, bool trains) {
  const Platform on = Platform::of_device(current_device());
  const auto require_sound_sum = [&](const char* over, const InnerProductJob& job) {
    if (const Erratum* const erratum = find_erratum(on, job)) {
      throw Unsupported(message("at ", over, job.terms, ", cuDNN's multi-head API ", erratum->fault,
                                ". Use the layer's own routes through build()."));
    }
  };
  for (const Projection projection : projections) {
    const Shape weight = spec.weight(projection), rows = layouts.at(index_of(projection)).shape();
    require_sound_sum("a width of ", {spec.type(), weight[1]});
    if (!trains) continue;
    require_sound_sum("a width of ", {spec.type(), weight[0]});
    require_sound_sum("a number of tokens of ",
                      {spec.type(), rows.with(rows.rank() - 1, 1).element_count(),
                       weight.element_count() / spec.heads(),
                       /*over_features=*/false});
  }
}

SAFEDNN_INLINE AttentionSetup::AttentionSetup(cudnnHandle_t handle,
                                              const MultiHeadAttentionSpec& spec,
                                              const SequenceLayouts& layouts, const Policy& policy,
                                              bool trains, Dropouts dropouts)
    : spec_(spec), layouts_(layouts), dropouts_(std::move(dropouts)) {
  require_sound_projections(spec, layouts, trains);
  describe(policy);
  for (const bool reserves : {false, trains || spec.has_dropout()}) {
    std::size_t work = 0;
    safednn::check(cudnnGetMultiHeadAttnBuffers(handle, get(), &weight_bytes_, &work,
                                                reserves ? &reserve_bytes_ : nullptr),
                   "cudnnGetMultiHeadAttnBuffers");
    work_bytes_ = std::max(work_bytes_, work);
  }
  work_bytes_ = round_up(work_bytes_, allocation_alignment);
  for (const Projection projection : projections) packing_.push_back(locate(handle, projection));
  const Shape& scores = spec.scores().shape();
  for (std::int64_t row = 0; row < scores[2]; ++row) {
    const Scores::Range keys = spec.scores().visible(row, scores[2], scores[3]);
    window_first_.push_back(gsl::narrow<int>(keys.first));
    window_end_.push_back(gsl::narrow<int>(keys.end));
  }
}

SAFEDNN_INLINE void AttentionSetup::forward(cudnnHandle_t handle,
                                            const AttentionOperands& on) const {
  constexpr int all_queries = -1;
  void* const reserve = on.reserve != nullptr || !spec_.has_dropout()
                            ? on.reserve
                            : static_cast<std::byte*>(on.workspace) + work_bytes_;
  safednn::check(
      cudnnMultiHeadAttnForward(handle, get(), all_queries, window_first_.data(),
                                window_end_.data(), static_cast<const int*>(on.query_lengths),
                                static_cast<const int*>(on.key_lengths), on.query.descriptor.get(),
                                on.query.memory, spec_.has_residual() ? on.query.memory : nullptr,
                                on.key.descriptor.get(), on.key.memory, on.value.descriptor.get(),
                                on.value.memory, on.output.descriptor.get(), on.output.memory,
                                weight_bytes_, on.weights, work_bytes_, on.workspace,
                                reserve != nullptr ? reserve_bytes_ : 0, reserve),
      "cudnnMultiHeadAttnForward");
}

SAFEDNN_INLINE void AttentionSetup::backward_data(cudnnHandle_t handle, const AttentionOperands& on,
                                                  const std::array<void*, 3>& gradients) const {
  safednn::check(
      cudnnMultiHeadAttnBackwardData(
          handle, get(), window_first_.data(), window_end_.data(),
          static_cast<const int*>(on.query_lengths), static_cast<const int*>(on.key_lengths),
          on.output.descriptor.get(), on.output.memory, on.query.descriptor.get(), gradients[0],
          on.query.memory, on.key.descriptor.get(), gradients[1], on.key.memory,
          on.value.descriptor.get(), gradients[2], on.value.memory, weight_bytes_, on.weights,
          work_bytes_, on.workspace, reserve_bytes_, on.reserve),
      "cudnnMultiHeadAttnBackwardData");
}

SAFEDNN_INLINE void AttentionSetup::backward_weights(cudnnHandle_t handle,
                                                     const AttentionOperands& on, void* gradients,
                                                     bool adds) const {
  safednn::check(cudnnMultiHeadAttnBackwardWeights(
                     handle, get(), adds ? CUDNN_WGRAD_MODE_ADD : CUDNN_WGRAD_MODE_SET,
                     on.query.descriptor.get(), on.query.memory, on.key.descriptor.get(),
                     on.key.memory, on.value.descriptor.get(), on.value.memory,
                     on.output.descriptor.get(), on.output.memory, weight_bytes_, on.weights,
                     gradients, work_bytes_, on.workspace, reserve_bytes_, on.reserve),
                 "cudnnMultiHeadAttnBackwardWeights");
}

SAFEDNN_INLINE void AttentionSetup::describe(const Policy& policy) const {
  const auto size = [](std::int64_t value) { return gsl::narrow<int>(value); };
  const auto raw = [](const std::optional<DropoutDescriptor>& dropout) {
    return dropout ? dropout->get() : nullptr;
  };
  const DataType type = spec_.type();
  const Shape& scores = spec_.scores().shape();
  const Shape& query = layouts_[0].shape();
  const unsigned mode =
      spec_.has_projection_bias() ? CUDNN_ATTN_ENABLE_PROJ_BIASES : CUDNN_ATTN_DISABLE_PROJ_BIASES;
  safednn::check(
      cudnnSetAttnDescriptor(
          get(), mode, size(spec_.heads()), spec_.scores().scale(), to_cudnn(type),
          to_cudnn(accumulator_of(type)), math_type(type, policy), raw(dropouts_.scores),
          raw(dropouts_.output), size(spec_.query().shape()[2]), size(spec_.key().shape()[2]),
          size(spec_.value().shape()[2]), size(spec_.head_size()), size(spec_.head_size()),
          size(spec_.value_head_size()), size(spec_.output().shape()[2]), size(scores[2]),
          size(scores[3]), size(query[0]), size(beam_of(query))),
      "cudnnSetAttnDescriptor");
}

SAFEDNN_INLINE PackedLinear AttentionSetup::locate(cudnnHandle_t handle,
                                                   Projection projection) const {
  constexpr std::array weights{CUDNN_MH_ATTN_Q_WEIGHTS, CUDNN_MH_ATTN_K_WEIGHTS,
                               CUDNN_MH_ATTN_V_WEIGHTS, CUDNN_MH_ATTN_O_WEIGHTS};
  constexpr std::array biases{CUDNN_MH_ATTN_Q_BIASES, CUDNN_MH_ATTN_K_BIASES,
                              CUDNN_MH_ATTN_V_BIASES, CUDNN_MH_ATTN_O_BIASES};
  // cuDNN's parts are (heads, outputs, inputs). The last projection's heads split its inputs.
  const bool last = projection == Projection::output;
  const std::int64_t heads = spec_.heads();
  const Shape matrix = spec_.weight(projection);
  const Shape split = last ? Shape{heads, matrix[0], matrix[1] / heads}
                           : Shape{heads, matrix[0] / heads, matrix[1]};
  PackedLinear linear{locate(handle, weights.at(index_of(projection)), split), std::nullopt};
  if (last) linear.weight.layout = linear.weight.layout.permuted({1, 0, 2});
  if (spec_.has_projection_bias()) {
    linear.bias = locate(handle, biases.at(index_of(projection)), {last ? 1 : heads, split[1], 1});
  }
  return linear;
}

SAFEDNN_INLINE PackedPart AttentionSetup::locate(cudnnHandle_t handle,
                                                 cudnnMultiHeadAttnWeightKind_t kind,
                                                 const Shape& expected) const {
  alignas(allocation_alignment) const std::byte base{};  // cuDNN only adds to its address.
  const Descriptor<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor,
                   cudnnDestroyTensorDescriptor>
      tensor;
  void* address = nullptr;
  safednn::check(cudnnGetMultiHeadAttnWeights(handle, get(), kind, weight_bytes_, &base,
                                              tensor.get(), &address),
                 "cudnnGetMultiHeadAttnWeights");
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 3> extents{};
  std::array<int, 3> strides{};
  safednn::check(
      cudnnGetTensorNdDescriptor(tensor.get(), 3, &type, &rank, extents.data(), strides.data()),
      "cudnnGetTensorNdDescriptor");
  const Layout layout =
      Layout::strided({extents[0], extents[1], extents[2]}, {strides[0], strides[1], strides[2]});
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(&base);
  const bool inside =
      offset <= weight_bytes_ && span_bytes(spec_.type(), layout) <= weight_bytes_ - offset;
  require<Unsupported>(layout.shape() == expected && inside, [&] {
    return message("cuDNN keeps weights of kind ", static_cast<int>(kind), " as ", layout,
                   " at byte ", offset, " of ", weight_bytes_, ", but ", expected,
                   " is expected. Use the layer's own routes through build().");
  });
  return {layout, gsl::narrow<std::int64_t>(offset / size_of(spec_.type()))};
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
