#pragma once

// What is named at the call: `conv.forward(x, w, y, {sd::bias(b), sd::on_stream(s)})`.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "safednn/cuda/any_view.hpp"
#include "safednn/cuda/stream.hpp"
#include "safednn/cuda/view.hpp"

namespace safednn {

namespace detail {

/// An `Extra` of any element type: a tensor, a number or a stream.
class NamedValue {
 public:
  /// `values` owns the memory of a view on the host.
  NamedValue(const char* name, AnyView view, std::shared_ptr<const void> values = nullptr) noexcept
      : name_(name), value_(std::move(view)), values_(std::move(values)) {}
  NamedValue(const char* name, double number) noexcept : name_(name), value_(number) {}
  explicit NamedValue(cudaStream_t stream) noexcept : name_("on_stream"), value_(stream) {}

  [[nodiscard]] const char* name() const noexcept { return name_; }

  /// Each is null unless it is that.
  [[nodiscard]] const AnyView* view() const noexcept { return std::get_if<AnyView>(&value_); }
  [[nodiscard]] const double* number() const noexcept { return std::get_if<double>(&value_); }
  [[nodiscard]] const cudaStream_t* stream() const noexcept {
    return std::get_if<cudaStream_t>(&value_);
  }

  /// Puts one of those into its `slot`, which must be empty.
  template <class Value>
  void put(const Value*& slot, const Value* value) const {
    require(slot == nullptr,
            [&] { return message("sd::", name_, " is given twice. Give it once."); });
    slot = value;
  }

 private:
  const char* name_;
  std::variant<AnyView, double, cudaStream_t> value_;
  std::shared_ptr<const void> values_;
};

/// `Extras` of any element type.
class NamedValues {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): `{}` would then zero all the storage.
  NamedValues() noexcept {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] const NamedValue& operator[](std::size_t i) const { return *slots_[i].value; }

 protected:
  void add(const NamedValue& value) {
    require(size_ < slots_.size(), [&] {
      return message("a call has more than ", slots_.size(), " named operands. Give each once.");
    });
    slots_[size_++].value = value;
  }

 private:
  struct Slot {
    Slot() noexcept {}  // NOLINT(modernize-use-equals-default): as above, in every call.
    std::optional<NamedValue> value;
  };

  std::array<Slot, 10> slots_;
  std::size_t size_ = 0;
};

}  // namespace detail

/// A named operand of an operation on `T`. `Extra<void>` suits any, and is checked at the call.
template <class T>
class Extra : public detail::NamedValue {
 public:
  using NamedValue::NamedValue;

  template <class U, std::enable_if_t<detail::types_may_agree<T, U>, int> = 0>
  Extra(const Extra<U>& extra) noexcept : NamedValue(extra) {}
};

/// The named operands of one call: a braced list, a single one, or collected with `add()`.
template <class T>
class Extras : public detail::NamedValues {
 public:
  Extras() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` would zero all the storage.
  Extras(std::initializer_list<Extra<T>> extras) {
    for (const Extra<T>& extra : extras) add(extra);
  }
  template <class U, std::enable_if_t<std::is_convertible_v<Extra<U>, Extra<T>>, int> = 0>
  Extras(const Extra<U>& extra) {
    NamedValues::add(extra);
  }
  // clang-format off
  template <class U, std::enable_if_t<!std::is_convertible_v<Extra<U>, Extra<T>>, long> = 0>
  Extras(const Extra<U>&) = delete;  // Wrong element type: build for this type, or convert.
  // clang-format on

  void add(const Extra<T>& extra) { NamedValues::add(extra); }
};

class Symbol;
struct NamedSymbol;

namespace detail {

/// What giving `Tensor` a name makes of it: an operand for a call, or for `Graph::apply`.
template <class Tensor, class Element = ElementOf<Tensor>>
using Named =
    std::conditional_t<std::is_same_v<std::decay_t<Tensor>, Symbol>, NamedSymbol, Extra<Element>>;

}  // namespace detail

/// The caller's scratch memory for one call, used instead of the context's. It needs
/// `workspace_bytes()` bytes, aligned to 256.
[[nodiscard]] inline Extra<void> workspace(AnyView memory) {
  return {"workspace", std::move(memory)};
}

[[nodiscard]] inline Extra<void> workspace(void* memory, Integer bytes) {
  return workspace(AnyView(memory, DataType::uint8, {bytes}));
}

/// Enqueues one call on `stream`, which belongs to the context's GPU. The context's workspace
/// serves only its own stream, so a call that needs any must also have an `sd::workspace(...)`.
[[nodiscard]] inline Extra<void> on_stream(cudaStream_t stream) { return Extra<void>(stream); }
[[nodiscard]] inline Extra<void> on_stream(const Stream& stream) {
  return Extra<void>(stream.get());
}

}  // namespace safednn
