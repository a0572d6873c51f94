#pragma once

// What the checked calls share: cuDNN's descriptor calls, with every operand checked and no alpha
// or beta to get wrong. Operands come in the order that the built operations take them: inputs,
// then the result.

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "safednn/cuda/extras.hpp"
#include "safednn/descriptors/described.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cuda/operand_check.hpp"

namespace safednn::detail {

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
  std::array<Reach, sizeof...(i)> scratch_for_check;
  check_operands(parameters, pointers, handle.device(), scratch_for_check);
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

}  // namespace safednn::detail
