// The mistakes that a type trait can show. Those that need a compiler's message are snippets in
// tests/compile_fail.

#include <type_traits>

#include "safednn/safednn.hpp"

namespace ownership_test {

namespace sd = safednn;

template <class T>
constexpr bool is_move_only =
    std::is_nothrow_move_constructible_v<T>&& std::is_nothrow_move_assignable_v<T> &&
    !std::is_copy_constructible_v<T> && !std::is_copy_assignable_v<T>;

/// No two objects free one resource, and none is half made.
template <class T>
constexpr bool is_owner = is_move_only<T> && !std::is_default_constructible_v<T>;

static_assert(is_owner<sd::Tensor<float>>);
static_assert(is_owner<sd::DeviceBuffer<float>>);
static_assert(is_owner<sd::Event>);
static_assert(is_owner<sd::TensorDescriptor<float>>);
static_assert(is_owner<sd::AnyTensorDescriptor>);
static_assert(is_owner<sd::FilterDescriptor<float>>);
static_assert(is_owner<sd::ConvolutionDescriptor<float>>);
static_assert(is_owner<sd::PoolingDescriptor>);
static_assert(is_owner<sd::Convolution<float>>);
static_assert(is_owner<sd::Pooling<float>>);

// With no arguments, these two are whole: they take the current device.
static_assert(is_move_only<sd::Handle>);
static_assert(is_move_only<sd::Context>);

}  // namespace ownership_test
