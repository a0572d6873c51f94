#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>

#include "safednn/core/function_ref.hpp"
#include "safednn/cuda/extras.hpp"
#include "safednn/descriptors/gpu_profile.hpp"
#include "safednn/planning/call.hpp"
#include "safednn/planning/context.hpp"
#include "safednn/planning/operands.hpp"
#include "safednn/planning/report.hpp"

namespace safednn {

template <class Op>
class Saved;

namespace detail {

class CallList;
class OperationState;
template <class Key>
class ShapeCache;
struct DynamicHints;
struct Request;

/// What a builder asks for. It borrows all of that, for the length of one `build()` or `check()`.
struct BuildRequest {
  const char* operation;
  Printable spec;
  FunctionRef<void(CallList&)> describe_calls;
  const Policy& policy;
  const DynamicHints* hints = nullptr;
};

/// Plans as a build would, and keeps only the report.
Report try_planning(const Context& gpu, const BuildRequest& request);
Report try_planning(const GpuProfile& profile, const BuildRequest& request);

/// What a `check()` returns: the report that `plan` gives, or else its error.
Report report_of(const char* operation, SourceLocation where, FunctionRef<Report()> plan);

/// The base of every built operation. Move-only.
class Operation {
 public:
  Operation(Operation&&) noexcept = default;
  Operation& operator=(Operation&&) noexcept = default;

  /// Each call's route, engines and workspace, who chose them, and what was rejected and why.
  [[nodiscard]] Report explain() const;

  /// What an `sd::workspace(...)` must hold to serve any call of this operation.
  [[nodiscard]] std::size_t workspace_bytes() const;

 protected:
  Operation(const Context& gpu, const BuildRequest& request);
  explicit Operation(std::shared_ptr<OperationState> state) noexcept : state_(std::move(state)) {}
  ~Operation() = default;

  [[nodiscard]] OperationState& state() const { return *alive(state_, "operation"); }
  [[nodiscard]] const char* name() const;
  void require_alive() const { alive(state_, "operation"); }
  [[nodiscard]] const Allocator& allocator() const;

  /// `describe_calls` gives those that it was built from.
  [[nodiscard]] Report verify_calls(FunctionRef<void(CallList&)> describe_calls) const;

  /// Unwritten memory on the operation's context.
  [[nodiscard]] Allocation allocate(DataType type, const Layout& layout) const;

  /// Of a `Saved`, for an operation that has one.
  [[nodiscard]] std::size_t bytes_to_save() const;

  /// Throws `InvalidArgument` unless a forward call of this operation has filled `saved`.
  [[nodiscard]] const SavedParts& filled_parts(const SavedMemory& saved) const;

  /// Checks the operands, and enqueues the plan for `call` and their marks. The call's parameters
  /// past `positional` are looked up in `named`.
  void run(Call call, std::initializer_list<Operands> positional,
           const NamedValues& named = {}) const;

 private:
  template <class>
  friend class safednn::Saved;
  template <class>
  friend class ShapeCache;

  /// Throws `InvalidArgument` unless `memory` suits a `Saved`.
  [[nodiscard]] SavedParts saved_parts_in(std::initializer_list<AnyView> memory) const;

  std::shared_ptr<OperationState> state_;
};

}  // namespace detail

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/planning/operation-inl.hpp"
#endif
