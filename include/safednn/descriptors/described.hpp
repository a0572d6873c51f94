#pragma once

#include <type_traits>

#include "safednn/cuda/extras.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/descriptors/tensor_descriptor.hpp"

namespace safednn {
namespace detail {
struct Parameter;
}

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
  [[nodiscard]] AnyView view(const detail::Parameter& expected) const;

 private:
  DataType type_;
  Layout layout_;
  AnyView memory_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/described-inl.hpp"
#endif
