#pragma once

// What the checked calls share: cuDNN's descriptor calls, with every operand checked and no alpha
// or beta to get wrong. Operands come in the order that the built operations take them: inputs,
// then the result.

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "safednn/cuda/extras.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/descriptors/tensor_descriptor.hpp"
#include "safednn/detail/cuda/operand_check.hpp"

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
  bool read_in_part = false;  ///< As in `Parameter`.

  [[nodiscard]] Parameter parameter(Access access, DataType type) const {
    Parameter result{name, access, type, expected, size_of(type)};
    result.read_in_part = read_in_part;
    return result;
  }
};

/// Checks the operands, of which the last is written, and calls `enqueue(addresses, workspace)`.
template <std::size_t... i, class Enqueue>
void checked_call(const Handle& handle, DataType type, std::index_sequence<i...> /*indices*/,
                  const std::array<CheckedOperand, sizeof...(i)>& operands,
                  const std::optional<Extra<void>>& workspace, std::size_t workspace_bytes,
                  const Enqueue& enqueue) {
  const std::array parameters{
      operands[i].parameter(i + 1 == sizeof...(i) ? Access::write : Access::read, type)...};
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
  const AnyView* const scratch = workspace ? &workspace->view() : nullptr;
  const auto scope = handle.stream().scope();
  const Work work(handle.current_stream());
  if (work.is_captured()) work.keep(std::make_shared<const Handle>(handle.share()));
  before_call(work, parameters, pointers, scratch);
  enqueue(std::array{ViewAccess::address(views[i])...},
          workspace ? ViewAccess::address(*scratch) : nullptr);
  after_call(work, parameters, pointers, scratch);
}

}  // namespace detail
}  // namespace safednn
