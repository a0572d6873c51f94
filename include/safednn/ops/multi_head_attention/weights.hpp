#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/ops/common/weight_values.hpp"
#include "safednn/ops/multi_head_attention/weights_spec.hpp"

namespace safednn {
namespace detail {

/// What the host keeps values in for tensors of `T`.
template <class T>
using HostElement = std::conditional_t<std::is_void_v<T>, double, T>;

}  // namespace detail

/// Views of an attention layer's weights, or of their gradients. Each weight is a packed (outputs,
/// inputs), as in PyTorch. The layer reads them on every call, so an update to them takes effect.
template <class T>
class AttentionWeights {
  using Host = HostAttentionWeights<detail::HostElement<T>>;

 public:
  using value_type = T;

  template <class Q, class K, class V, class O>
  [[nodiscard]] static AttentionWeights separate(Q&& query, K&& key, V&& value, O&& output) {
    return AttentionWeights(views(query, key, value, output), {});
  }

  /// PyTorch's `in_proj_weight`, which stacks the query's, the key's and the value's, and
  /// `out_proj.weight`. Self attention then projects with one matrix product.
  template <class In, class Out>
  [[nodiscard]] static AttentionWeights packed(In&& in_projection, Out&& out_projection) {
    return AttentionWeights(views(in_projection, out_projection), {});
  }

  /// One bias for each weight tensor, in the same order.
  template <class... Biases>
  [[nodiscard]] AttentionWeights with_biases(Biases&&... biases) const {
    detail::require(sizeof...(biases) == weights_.size(), [&] {
      return detail::message("AttentionWeights: there are ", weights_.size(),
                             " weight tensors, but ", sizeof...(biases),
                             " biases. Give one for each.");
    });
    return AttentionWeights(weights_, views(biases...));
  }

  /// New, unwritten tensors for `spec`, of its own type unless another is given.
  [[nodiscard]] static AttentionWeights allocate(const Allocator& allocator,
                                                 const MultiHeadAttentionSpec& spec,
                                                 std::optional<DataType> chosen = std::nullopt) {
    const DataType type = chosen.value_or(spec.type());
    AttentionWeights result({}, {});
    for (const Shape& shape : spec.stored_weights()) {
      result.weights_.push_back(Tensor<T>(allocator, type, shape).view());
      if (spec.has_projection_bias())
        result.biases_.push_back(Tensor<T>(allocator, type, {shape[0]}).view());
    }
    return result;
  }

  /// Throws `InvalidArgument`, naming the projection, for a wrong shape.
  [[nodiscard]] static AttentionWeights upload(const Context& gpu,
                                               const MultiHeadAttentionSpec& spec,
                                               const Host& host) {
    AttentionWeights result = allocate(gpu, spec);
    for (const Projection projection : projections) {
      detail::check_projection(spec, projection, host[projection]);
      write(gpu, host[projection].weight, result.weight(spec, projection));
      if (const auto bias = result.bias(spec, projection))
        write(gpu, *host[projection].bias, *bias);
    }
    return result;
  }

  /// In double, if `T` is `void`.
  [[nodiscard]] Host download(const Context& gpu, const MultiHeadAttentionSpec& spec) const {
    Host host;
    for (const Projection projection : projections) {
      host[projection].weight = read(gpu, weight(spec, projection));
      if (const auto part = bias(spec, projection)) host[projection].bias = read(gpu, *part);
    }
    return host;
  }

  [[nodiscard]] bool is_packed() const noexcept { return weights_.size() == 2; }

  /// The tensors as they were given, for an optimiser to loop over.
  [[nodiscard]] const std::vector<AnyView>& weights() const noexcept { return weights_; }
  [[nodiscard]] const std::vector<AnyView>& biases() const noexcept { return biases_; }

  /// One projection's part.
  [[nodiscard]] AnyView weight(const MultiHeadAttentionSpec& spec, Projection projection) const {
    return part_of(weights_, spec, projection);
  }
  [[nodiscard]] std::optional<AnyView> bias(const MultiHeadAttentionSpec& spec,
                                            Projection projection) const {
    return biases_.empty() ? std::nullopt : std::optional(part_of(biases_, spec, projection));
  }

  /// Throws `InvalidArgument`, naming the projection, unless these have the type and the layouts
  /// for `spec`.
  void check_layouts(const MultiHeadAttentionSpec& spec) const {
    using detail::message;
    detail::require(is_packed() == spec.packs_weights(), [] {
      return "the inputs differ in width, so their weights cannot be packed. Use "
             "AttentionWeights::separate().";
    });
    if (is_packed()) {
      const Shape expected = spec.stored_weights()[0];
      detail::require(weights_[0].shape() == expected &&
                          (biases_.empty() || biases_[0].shape() == Shape{expected[0]}),
                      [&] {
                        return message(
                            "the packed query, key and value projections are ", weights_[0].shape(),
                            biases_.empty() ? "" : message(" with a bias of ", biases_[0].shape()),
                            ", but must be ", expected,
                            ", with one bias per row. Check heads() and head_size().");
                      });
    }
    for (const Projection projection : projections) {
      const AnyView its_weight = weight(spec, projection);
      const std::optional<AnyView> its_bias = bias(spec, projection);
      detail::check_projection(spec, projection, its_weight.shape(),
                               its_bias ? std::optional(its_bias->shape()) : std::nullopt);
      detail::check_weight_layout(name_of(projection, "weight"), its_weight, spec.type(),
                                  its_weight.shape());
      if (its_bias) {
        detail::check_weight_layout(name_of(projection, "bias"), *its_bias, spec.type(),
                                    its_bias->shape());
      }
    }
  }

  /// After that, throws for one that is unwritten or not finite, or a value projection of zeros.
  /// The others may start at zero, and still learn. Waits for the stream.
  void check_values(const Context& gpu, const MultiHeadAttentionSpec& spec) const {
    using detail::Zeros;
    for (const Projection projection : projections) {
      detail::check_weight(gpu, name_of(projection, "weight"), weight(spec, projection),
                           projection == Projection::value ? Zeros::refused : Zeros::allowed);
      if (const auto part = bias(spec, projection))
        detail::check_weight(gpu, name_of(projection, "bias"), *part, Zeros::allowed);
    }
  }

  /// For the library: the same views.
  template <class U>
  [[nodiscard]] AttentionWeights<U> retyped() const {
    return {weights_, biases_};
  }

 private:
  template <class>
  friend class AttentionWeights;

  static std::string name_of(Projection projection, const char* kind) {
    return detail::message("the ", projection, " projection's ", kind);
  }

  AttentionWeights(std::vector<AnyView> weights, std::vector<AnyView> biases) noexcept
      : weights_(std::move(weights)), biases_(std::move(biases)) {}

  template <class... Tensors>
  static std::vector<AnyView> views(Tensors&... tensors) {
    static_assert((detail::types_may_agree<detail::ElementOf<Tensors>, T> && ...),
                  "safednn: these weights have another element type than the layer.");
    return {AnyView(tensors)...};
  }

  static void write(const Context& gpu, const HostTensor<detail::HostElement<T>>& values,
                    const AnyView& to) {
    if constexpr (std::is_void_v<T>) {
      with_float_type(
          to.type(), [&](auto zero) { gpu.upload_into(values.template as<decltype(zero)>(), to); });
    } else {
      gpu.upload_into(values, to);
    }
  }

  static auto read(const Context& gpu, const AnyView& from) {
    if constexpr (std::is_void_v<T>) {
      return gpu.download_as<double>(from);
    } else {
      return gpu.download<T>(from);
    }
  }

  [[nodiscard]] AnyView part_of(const std::vector<AnyView>& tensors,
                                const MultiHeadAttentionSpec& spec, Projection projection) const {
    detail::alive(!tensors.empty(), "AttentionWeights");
    if (!is_packed()) return tensors[detail::index_of(projection)];
    if (projection == Projection::output) return tensors[1];
    const std::int64_t row = spec.packed_row(projection);
    return tensors[0].slice(0, row, row + spec.weight(projection)[0]);
  }

  std::vector<AnyView> weights_;
  std::vector<AnyView> biases_;
};

}  // namespace safednn
