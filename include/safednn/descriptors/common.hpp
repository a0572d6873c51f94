#pragma once

// What the descriptors share: ownership, and cuDNN's spelling of the library's values.

#include <array>
#include <cstddef>
#include <cstdint>
#include <gsl/narrow>
#include <limits>
#include <string>
#include <type_traits>

#include "safednn/core/data_type.hpp"
#include "safednn/core/integers.hpp"
#include "safednn/cuda/owned.hpp"
#include "safednn/descriptors/error.hpp"
#include "safednn/specs/policy.hpp"
#include "safednn/specs/window.hpp"

namespace safednn::detail {

SAFEDNN_BEGIN_DEPRECATED_CALLS
/// The sub-library that a kind of descriptor, and the calls that take it, are in.
template <class Raw>
constexpr const char* part_of() noexcept {
  if (std::is_same_v<Raw, cudnnConvolutionDescriptor_t>) return "cnn";
  const bool is_advanced =
      std::is_same_v<Raw, cudnnAttnDescriptor_t> || std::is_same_v<Raw, cudnnSeqDataDescriptor_t> ||
      std::is_same_v<Raw, cudnnRNNDescriptor_t> || std::is_same_v<Raw, cudnnRNNDataDescriptor_t>;
  return is_advanced ? "adv" : "ops";
}

/// The only owner of one cuDNN descriptor. Every call outside the graph API takes one, so this is
/// what keeps those calls from a cuDNN that lacks them.
template <class Raw, cudnnStatus_t (*create)(Raw*), cudnnStatus_t (*destroy)(Raw)>
class Descriptor {
 public:
  Descriptor() {
    require_cudnn_part(part_of<Raw>());
    Raw raw = nullptr;
    safednn::check(create(&raw), "creating a descriptor");
    raw_.reset(raw);
  }

  /// For raw cuDNN calls. Throws `InvalidArgument` if this object was moved from.
  [[nodiscard]] Raw get() const { return alive(raw_, "descriptor").get(); }

 private:
  static void release(Raw raw) noexcept { destroy(raw); }  // Here, where no warning is given.

  Owned<Raw, release> raw_;
};

// The graph API still takes these, too.
inline constexpr cudnnNanPropagation_t propagate_nan = CUDNN_PROPAGATE_NAN;
inline constexpr cudnnBackendAttributeType_t nan_propagation_type = CUDNN_TYPE_NAN_PROPOGATION;
inline constexpr auto pointwise_nan_attribute = CUDNN_ATTR_POINTWISE_NAN_PROPAGATION;
inline constexpr auto graph_handle_attribute = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
inline constexpr auto plan_handle_attribute = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
inline constexpr std::int64_t texture_knob = CUDNN_KNOB_TYPE_USE_TEX;
SAFEDNN_END_DEPRECATED_CALLS

inline cudnnDataType_t to_cudnn(DataType type) noexcept {
  return static_cast<cudnnDataType_t>(facts_of(type).in_cudnn);
}

inline cudnnConvolutionMode_t convolution_mode(bool flips_filter) noexcept {
  return flips_filter ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION;
}

/// cuDNN's default lets float products use TF32 unasked.
inline cudnnMathType_t math_type(DataType type, const Policy& policy) noexcept {
  if (is_16_bit_float(type)) return CUDNN_TENSOR_OP_MATH;
  return type == DataType::float32 && !policy.allows_tf32() ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

inline constexpr std::int64_t int_limit = std::numeric_limits<int>::max();

/// For values that a rule has already bounded.
inline std::array<int, max_rank> to_ints(const Integers& values) {
  std::array<int, max_rank> ints{};
  for (std::size_t i = 0; i < values.size(); ++i) ints[i] = gsl::narrow<int>(values[i]);
  return ints;
}

/// `layout`, with the strides that cuDNN looks for on axes of extent 1. They address nothing, but
/// it recognises NCHW and NHWC by them.
inline Layout with_tidy_strides(const Layout& layout, bool channels_last) {
  Integers strides = layout.strides();
  std::int64_t next = 1;
  const auto visit = [&](std::size_t axis) {
    if (layout.shape()[axis] == 1) strides[axis] = next;
    next = strides[axis] * layout.shape()[axis];
  };
  if (channels_last) visit(1);
  for (std::size_t axis = layout.rank(); axis-- > 0;) {
    if (!channels_last || axis != 1) visit(axis);
  }
  return Layout::strided(layout.shape(), strides);
}

/// Descriptors have no 1-D windows, so one gets a trivial last axis, as its tensors do.
inline Window at_least_2d(Window window) {
  if (window.size() == 1) window.push_back({});
  return window;
}

/// Whether padding both sides with `before` would give the same windows.
inline bool pads_symmetrically(const WindowAxis& axis) noexcept {
  const std::int64_t travel = axis.input + 2 * axis.before - axis.reach();
  return travel >= 0 && travel / axis.stride + 1 == axis.output;
}

}  // namespace safednn::detail

namespace safednn {

/// A cast will not do: the two number their types differently. Throws `Unsupported` for a type that
/// the library does not have.
[[nodiscard]] inline DataType from_cudnn(cudnnDataType_t given) {
  std::string names;
  for (const detail::TypeFacts& facts : detail::type_table) {
    if (detail::to_cudnn(facts.type) == given) return facts.type;
    names += detail::message(names.empty() ? "" : ", ", facts.name);
  }
  throw Unsupported(detail::message("from_cudnn: the library has no type for cuDNN's number ",
                                    static_cast<int>(given), ". Use one of ", names, '.'));
}

}  // namespace safednn
