#pragma once

// The attention layer's forward pass as one call of cuDNN's multi-head API.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "safednn/descriptors/attention_setup.hpp"
#include "safednn/detail/kernels/map.hpp"
#include "safednn/detail/planner/route.hpp"

namespace safednn::detail {

/// Packs the weights and calls cuDNN. Its workspace is those weights, then cuDNN's.
class CudnnMultiHead final : public Executable {
 public:
  /// All packed.
  struct Tensors {
    TensorRef query, key, value, output, query_lengths, key_lengths;
    std::array<TensorRef, 4> weights;
    std::array<std::optional<TensorRef>, 4> biases;
  };

  CudnnMultiHead(const Target& target, const MultiHeadAttentionSpec& spec, const Policy& policy,
                 const Tensors& tensors)
      : attention_(target.handle, spec, layouts_of(spec), policy, /*trains=*/false),
        tensors_(tensors),
        query_(spec.type(), spec.query().shape()),
        key_(spec.type(), spec.key().shape()),
        value_(spec.type(), spec.value().shape()),
        output_(spec.type(), spec.output().shape()) {
    for (std::size_t i = 0; i < projections.size(); ++i) {
      const PackedLinear& place = attention_.packing()[i];
      const std::optional<TensorRef>& bias = tensors.biases[i];
      add_copy(*target.kernels, tensors.weights[i], place.weight);
      if (bias && place.bias) add_copy(*target.kernels, *bias, *place.bias);
    }
    workspace_bytes = weight_room() + attention_.workspace_bytes();
  }

  void enqueue(const Launch& on) const override {
    for (const Copy& copy : copies_) {
      const std::array<void*, 2> ends{on.addresses.of(copy.source), on.workspace};
      copy.kernel->launch(copy.call, {ends}, on.stream);
    }
    const Addresses& at = on.addresses;
    attention_.forward(on.handle, {{query_, at.of(tensors_.query)},
                                   {key_, at.of(tensors_.key)},
                                   {value_, at.of(tensors_.value)},
                                   {output_, at.of(tensors_.output)},
                                   at.of(tensors_.query_lengths),
                                   at.of(tensors_.key_lengths),
                                   on.workspace,
                                   static_cast<std::byte*>(on.workspace) + weight_room()});
  }

 private:
  /// Its kernel has two buffers of its own: the source, and the packed weights.
  struct Copy {
    TensorRef source;
    KernelCall call;
    std::shared_ptr<const Kernel> kernel;
  };

  void add_copy(KernelCache& kernels, const TensorRef& source, const PackedPart& part) {
    const TensorRef from{0, source.type, part.layout.shape(), source.alignment};
    const std::int64_t span = part.layout.span();
    const TensorRef packed{1, source.type, {part.offset + span}, allocation_alignment};
    const KernelCall call =
        copy_kernel(from, packed.narrowed(0, part.offset, span).as(part.layout));
    copies_.push_back({source, call, kernels.get(call)});
  }

  [[nodiscard]] std::size_t weight_room() const noexcept {
    return round_up(attention_.weight_bytes(), allocation_alignment);
  }

  AttentionSetup attention_;
  Tensors tensors_;
  SeqData query_;
  SeqData key_;
  SeqData value_;
  SeqData output_;
  std::vector<Copy> copies_;
};

class CudnnMultiHeadStep final : public SingleStep {
 public:
  CudnnMultiHeadStep(const MultiHeadAttentionSpec& spec, Policy policy,
                     const CudnnMultiHead::Tensors& tensors)
      : SingleStep("multi-head attention", "cudnnMultiHeadAttnForward", StepStatus::needs_device),
        spec_(spec),
        policy_(std::move(policy)),
        tensors_(tensors) {}

 private:
  [[nodiscard]] SharedExecutable prepare(const Target& target) const override {
    return Executable::make<CudnnMultiHead>(target, spec_, policy_, tensors_);
  }

  MultiHeadAttentionSpec spec_;
  Policy policy_;
  CudnnMultiHead::Tensors tensors_;
};

/// Adds the steps of `y = layer(qkv)`. The weights are packed (outputs, inputs). Throws
/// `Unsupported` if cuDNN's multi-head API cannot compute `spec`.
inline void write_cudnn_multi_head(Route& route, const MultiHeadAttentionSpec& spec,
                                   const std::array<TensorRef, 3>& qkv,
                                   const std::array<TensorRef, 4>& weights,
                                   const std::array<std::optional<TensorRef>, 4>& biases,
                                   const TensorRef& y) {
  require_cudnn_multi_head(spec);
  require<Unsupported>(!spec.scores().has_lengths(), [] {
    return "cuDNN's multi-head API needs the lengths on the host, but a call has them on the "
           "device";
  });
  require<Unsupported>(spec.scores().dropout() == 0 && spec.output_dropout() == 0, [] {
    return "cuDNN's multi-head API cannot draw its dropout from the layer's generator";
  });

  const auto packed = [](const TensorRef& tensor) {
    return Placement{tensor.shape(), default_alignment};
  };
  std::array<TensorRef, 3> inputs = qkv;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::size_t source = spec.source_of(projections[i]);
    inputs[i] = source < i ? inputs[source] : route.gathered(qkv[i], packed(qkv[i]));
  }
  const auto full_lengths = [&](const char* what, const Shape& shape) {
    const TensorRef lengths = route.scratch(DataType::int32, {shape[0]});
    route.add(kernel_step(what, map_kernel(lengths, message(shape[1]), {})));
    return lengths;
  };
  route.write_through(y, packed(y), [&](const TensorRef& output) {
    const CudnnMultiHead::Tensors tensors{
        inputs[0],
        inputs[1],
        inputs[2],
        output,
        full_lengths("fill the query lengths", spec.query().shape()),
        full_lengths("fill the key lengths", spec.key().shape()),
        weights,
        biases};
    route.add(Step::make<CudnnMultiHeadStep>(spec, route.policy(), tensors));
  });
}

}  // namespace safednn::detail
