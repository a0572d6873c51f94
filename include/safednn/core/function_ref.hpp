#pragma once

namespace safednn::detail {

template <class Signature>
class FunctionRef;

/// A parameter that borrows a callable for the length of a call. It compiles to a fraction of what
/// a `std::function` does, which matters in a header-only library.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable) noexcept : callable_(&callable), call_(&call<Callable>) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

 private:
  template <class Callable>
  static Result call(const void* callable, Arguments... arguments) {
    return (*static_cast<const Callable*>(callable))(arguments...);
  }

  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace safednn::detail
