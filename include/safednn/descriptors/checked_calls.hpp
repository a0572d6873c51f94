#pragma once

// cuDNN's descriptor calls, with every operand checked and no alpha or beta to get wrong.
// Operands come in the order that the built operations take them: inputs, then the result.

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "safednn/cuda/extras.hpp"
#include "safednn/cuda/operand_check.hpp"
#include "safednn/descriptors/algorithms.hpp"
#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/descriptors/pooling_descriptor.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS
namespace safednn {

/// `{descriptor, memory}`: one operand of a checked call. The memory is a `DeviceBuffer` or a flat
/// view that is long enough, or a tensor or view with the descriptor's layout.
class Described {
 public:
  template <class Descriptor, class Memory>
  Described(const Descriptor& descriptor, Memory&& memory)
      : type_(descriptor.type()), layout_(descriptor.layout()), memory_(memory) {
    using Element = detail::ElementOf<Memory>;
    if constexpr (!std::is_void_v<Element> && !std::is_same_v<Descriptor, AnyTensorDescriptor>) {
      static_assert(Descriptor::element_type == data_type_of<Element>,
                    "safednn: this memory has another element type than its descriptor.");
    }
    static_cast<void>(descriptor.get());  // Throws if it was moved from.
  }

  /// The memory in the descriptor's layout, once the descriptor is found to be what is `expected`.
  [[nodiscard]] AnyView view(const detail::Parameter& expected) const {
    detail::require(type_ == expected.type && layout_ == expected.layout, [&] {
      return detail::message("the descriptor of ", expected.name, " is ", type_, ' ', layout_,
                             ", but this problem has ", expected.type, ' ', expected.layout,
                             ". Pass the descriptors that it was built from, or its own.");
    });
    if (memory_.layout().rank() != 1 || !memory_.layout().is_packed()) return memory_;
    detail::require(memory_.shape()[0] >= layout_.span(), [&] {
      return detail::message("the buffer of ", expected.name, " holds ", memory_.shape()[0],
                             " elements, but its descriptor ", layout_, " needs ", layout_.span(),
                             ". Allocate layout().span() elements.");
    });
    return memory_.as(layout_);
  }

 private:
  DataType type_;
  Layout layout_;
  AnyView memory_;
};

namespace detail {

struct CheckedOperand {
  const char* name;
  const Layout& expected;
  const Described& given;
};

/// Checks the operands, of which the last is written, and calls `enqueue(addresses, workspace)`.
template <std::size_t... i, class Enqueue>
void checked_call(const Handle& handle, DataType type, std::index_sequence<i...> /*indices*/,
                  const std::array<CheckedOperand, sizeof...(i)>& operands,
                  const std::optional<Extra<void>>& workspace, std::size_t workspace_bytes,
                  const Enqueue& enqueue) {
  const std::array parameters{Parameter{operands[i].name,
                                        i + 1 == sizeof...(i) ? Access::write : Access::read, type,
                                        operands[i].expected, size_of(type)}...};
  const std::array views{operands[i].given.view(parameters[i])...};
  const std::array pointers{&views[i]...};
  check_operands(parameters, pointers, handle.device());
  require(!workspace || std::string_view(workspace->name()) == "workspace", [&] {
    return message("this call takes no sd::", workspace->name(),
                   ". Leave it out, or use the builder's build().");
  });
  require(workspace || workspace_bytes == 0, [&] {
    return message("the call needs ", workspace_bytes, " bytes of workspace, but none was given. ",
                   "Pass sd::workspace(buffer).");
  });
  if (workspace) {
    check_workspace(workspace->view(), workspace_bytes, parameters, pointers, handle.device());
  }
  const DeviceScope scope(handle.device());
  enqueue(std::array{ViewAccess::address(views[i])...},
          workspace ? ViewAccess::address(workspace->view()) : nullptr);
  (note_use(views[i], parameters[i].access, handle.current_stream()), ...);
  if (workspace) note_use(workspace->view(), Access::read, handle.current_stream());
}

/// `operands` are in cuDNN's order.
template <class Id, class T>
void checked_convolution(const char* call, const Handle& handle,
                         const ConvolutionDescriptor<T>& convolution, Id algorithm,
                         const std::array<CheckedOperand, 3>& operands,
                         const std::optional<Extra<void>>& workspace) {
  in_call(call, [&] {
    require_sound(PassCalls<Id>::pass, convolution.spec());
    // Asked again, because the algorithm may have been selected for another problem.
    const std::optional<std::size_t> bytes = workspace_of(handle, convolution, algorithm);
    require<Unsupported>(bytes.has_value(), [&] {
      return message("algorithm ", static_cast<int>(algorithm), " cannot run this problem. Select ",
                     "one for it with ", pass_name(PassCalls<Id>::pass), "_algorithm().");
    });
    constexpr DataType type = data_type_of<T>;
    checked_call(handle, type, std::make_index_sequence<3>(), operands, workspace, *bytes,
                 [&](const auto& memory, void* scratch) {
                   PassCalls<Id>::with(convolution, [&](auto a, auto b, auto c, auto result) {
                     safednn::check(
                         PassCalls<Id>::run(handle.get(), scaling(true, type), a, memory[0], b,
                                            memory[1], c, algorithm, scratch, *bytes,
                                            scaling(false, type), result, memory[2]),
                         "cuDNN");
                   });
                 });
  });
}

}  // namespace detail

/// `cudnnConvolutionForward`. Throws `InvalidArgument` for a descriptor that is not this
/// problem's, and for memory that is short, unwritten, overlapping or on another device.
template <class T>
void convolution_forward(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                         const ForwardAlgorithm& algorithm, const Described& x, const Described& w,
                         const Described& y, const std::optional<Extra<void>>& workspace = {}) {
  const ConvolutionSpec& spec = convolution.spec();
  detail::checked_convolution(
      "convolution_forward", handle, convolution, algorithm.id,
      {{{"x", spec.input(), x}, {"w", spec.filter(), w}, {"y", spec.output(), y}}}, workspace);
}

/// `cudnnConvolutionBackwardData`, checked likewise.
template <class T>
void convolution_backward_data(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                               const BackwardDataAlgorithm& algorithm, const Described& dy,
                               const Described& w, const Described& dx,
                               const std::optional<Extra<void>>& workspace = {}) {
  const ConvolutionSpec& spec = convolution.spec();
  detail::checked_convolution(
      "convolution_backward_data", handle, convolution, algorithm.id,
      {{{"w", spec.filter(), w}, {"dy", spec.output(), dy}, {"dx", spec.input(), dx}}}, workspace);
}

/// `cudnnConvolutionBackwardFilter`, checked likewise.
template <class T>
void convolution_backward_filter(const Handle& handle, const ConvolutionDescriptor<T>& convolution,
                                 const BackwardFilterAlgorithm& algorithm, const Described& x,
                                 const Described& dy, const Described& dw,
                                 const std::optional<Extra<void>>& workspace = {}) {
  const ConvolutionSpec& spec = convolution.spec();
  detail::checked_convolution(
      "convolution_backward_filter", handle, convolution, algorithm.id,
      {{{"x", spec.input(), x}, {"dy", spec.output(), dy}, {"dw", spec.filter(), dw}}}, workspace);
}

/// `cudnnPoolingForward`, checked likewise.
inline void pooling_forward(const Handle& handle, const PoolingDescriptor& pooling,
                            const Described& x, const Described& y) {
  const PoolingSpec& spec = pooling.spec();
  detail::in_call("pooling_forward", [&] {
    detail::checked_call(handle, spec.type(), std::make_index_sequence<2>(),
                         {{{"x", spec.input(), x}, {"y", spec.output(), y}}}, std::nullopt, 0,
                         [&](const auto& memory, void*) {
                           safednn::check(
                               detail::enqueue_pooling(handle.get(), pooling, memory[0], memory[1]),
                               "cudnnPoolingForward");
                         });
  });
}

/// `cudnnPoolingBackward`, checked likewise. `y` is what `pooling_forward` made of `x`.
inline void pooling_backward(const Handle& handle, const PoolingDescriptor& pooling,
                             const Described& x, const Described& y, const Described& dy,
                             const Described& dx) {
  const PoolingSpec& spec = pooling.spec();
  const auto enqueue = [&](const auto& memory, void*) {
    auto* const in = pooling.input().get();
    auto* const out = pooling.output().get();
    safednn::check(
        cudnnPoolingBackward(handle.get(), pooling.get(), detail::scaling(true, spec.type()), out,
                             memory[1], out, memory[2], in, memory[0],
                             detail::scaling(false, spec.type()), in, memory[3]),
        "cudnnPoolingBackward");
  };
  detail::in_call("pooling_backward", [&] {
    detail::checked_call(handle, spec.type(), std::make_index_sequence<4>(),
                         {{{"x", spec.input(), x},
                           {"y", spec.output(), y},
                           {"dy", spec.output(), dy},
                           {"dx", spec.input(), dx}}},
                         std::nullopt, 0, enqueue);
  });
}

}  // namespace safednn
SAFEDNN_END_DEPRECATED_CALLS
