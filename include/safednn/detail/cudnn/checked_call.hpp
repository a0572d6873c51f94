#pragma once

// What the checked calls share: cuDNN's descriptor calls, with every operand checked. Operands come
// in the order that the built operations take them: inputs, then results.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <gsl/assert>
#include <gsl/span>
#include <limits>
#include <memory>
#include <string_view>

#include "safednn/core/function_ref.hpp"
#include "safednn/cuda/extras.hpp"
#include "safednn/descriptors/described.hpp"
#include "safednn/detail/core/blend.hpp"
#include "safednn/detail/cuda/operand_check.hpp"
#include "safednn/detail/cudnn/stream_scope.hpp"

namespace safednn::detail {

struct CheckedOperand {
  const char* name;
  const Layout& expected;
  const Described& given;
};

/// One call: what was named at it, and the way to run it.
class CheckedCall {
 public:
  static constexpr std::size_t most_operands = 16;

  /// Which of `sd::alpha` and `sd::beta` a call takes.
  enum class Factors : std::uint8_t { none, beta, both };

  /// What `enqueue` gets. The handle is on the stream of `work`.
  struct Launch {
    const Work& work;
    gsl::span<void* const> memory;  ///< Of each operand.
    void* workspace;
  };
  using Enqueue = FunctionRef<void(const Launch&)>;

  CheckedCall(const Handle& handle, DataType type, const NamedValues& extras, Factors factors)
      : handle_(handle), type_(type) {
    for (std::size_t i = 0; i < extras.size(); ++i) add(extras[i], factors);
  }

  [[nodiscard]] const Handle& handle() const noexcept { return handle_; }
  [[nodiscard]] Blend blend() const noexcept {
    return {alpha_ != nullptr ? *alpha_ : 1, beta_ != nullptr ? *beta_ : 0};
  }
  [[nodiscard]] Factor alpha() const noexcept { return {blend().alpha, type_}; }
  [[nodiscard]] Factor beta() const noexcept { return {blend().beta, type_}; }

  /// How a result that has those factors is used.
  [[nodiscard]] Access result_access() const noexcept {
    return blend().beta != 0 ? Access::accumulate : Access::write;
  }

  /// Checks the operands and the workspace, and calls `enqueue`.
  void run(gsl::span<const Parameter> parameters, gsl::span<const AnyView> operands,
           std::size_t workspace_bytes, Enqueue enqueue) const {
    Expects(operands.size() <= most_operands);
    std::array<const AnyView*, most_operands> pointers{};
    for (std::size_t i = 0; i < operands.size(); ++i) pointers.at(i) = &operands[i];
    const gsl::span<const AnyView* const> views(pointers.data(), operands.size());
    std::array<Reach, most_operands> reaches{};
    check_operands(parameters, views, handle_.device(), reaches);
    require(workspace_ != nullptr || workspace_bytes == 0, [&] {
      return message("the call needs ", workspace_bytes, " bytes of workspace, but none was ",
                     "given. Pass sd::workspace(buffer).");
    });
    if (workspace_ != nullptr)
      check_workspace(*workspace_, workspace_bytes, parameters, views, handle_.device());

    const auto scope = handle_.stream().scope();
    const StreamScope redirected(handle_, stream_);
    const Work work(handle_.current_stream());
    if (work.is_captured()) work.keep(std::make_shared<const Handle>(handle_.share()));
    before_call(work, parameters, views, workspace_);
    std::array<void*, most_operands> memory{};
    for (std::size_t i = 0; i < operands.size(); ++i)
      memory.at(i) = ViewAccess::address(operands[i]);
    enqueue({work, memory, workspace_ != nullptr ? ViewAccess::address(*workspace_) : nullptr});
    after_call(work, parameters, views, workspace_);
  }

  /// The same for operands of the call's type, of which the last is the result.
  template <class... Operands>
  void run(std::size_t workspace_bytes, Enqueue enqueue, const Operands&... operands) const {
    std::array parameters{
        Parameter{operands.name, Access::read, type_, operands.expected, size_of(type_)}...};
    parameters.back().access = result_access();
    const Parameter* next = parameters.data();
    const std::array views{operands.given.view(*next++)...};
    run(parameters, views, workspace_bytes, enqueue);
  }

 private:
  void add(const NamedValue& given, Factors factors) {
    const std::string_view name = given.name();
    if (given.stream() != nullptr) return given.put(stream_, given.stream());
    if (name == "workspace") return given.put(workspace_, given.view());
    require((name == "alpha" && factors == Factors::both) ||
                (name == "beta" && factors != Factors::none),
            [&] {
              return message("this call takes no sd::", name, ". Leave it out",
                             given.view() != nullptr ? ", or use the builder's build()." : ".");
            });
    const double size = std::abs(*given.number());
    using Limits = std::numeric_limits<float>;
    require(
        type_ == DataType::float64 || size == 0 || (size >= Limits::min() && size <= Limits::max()),
        [&] {
          return message("cuDNN takes ", name, " as a float for ", type_, ", and ", *given.number(),
                         " is out of its range. Give one within it.");
        });
    given.put(name == "alpha" ? alpha_ : beta_, given.number());
  }

  const Handle& handle_;
  DataType type_;
  const AnyView* workspace_ = nullptr;
  const cudaStream_t* stream_ = nullptr;
  const double *alpha_ = nullptr, *beta_ = nullptr;
};

}  // namespace safednn::detail
