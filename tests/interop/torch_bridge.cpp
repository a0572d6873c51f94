// What an extension module would be, for torch_test.py: a convolution on DLPack tensors.

#include <string>

#include "safednn/interop/dlpack.hpp"
#include "safednn/ops/convolution.hpp"

namespace sd = safednn;

namespace {

thread_local std::string last_error;
thread_local std::array<const void*, 3> last_addresses;

/// Takes `x` and `w` over. Works on a stream of its own, which waits for the caller's; and the
/// caller's waits for it.
template <class Managed, class Export>
void* convolve(cudaStream_t callers, void* x, void* w, const Export& exported) {
  sd::DLPackOwner<Managed> owned_x(static_cast<Managed*>(x)), owned_w(static_cast<Managed*>(w));
  try {
    const sd::Context gpu = sd::Context::on_stream(sd::Stream::create(0, cudaStreamNonBlocking));
    const sd::Stream theirs = sd::Stream::wrap(callers);
    const sd::AnyView input = sd::from_dlpack(gpu, owned_x.release());
    const sd::AnyView filter = sd::from_dlpack(gpu, owned_w.release());
    const auto conv = sd::convolution(input.type())
                          .input(input.layout())
                          .filter(filter.layout())
                          .padding(1)
                          .alignment(sd::size_of(input.type()))
                          .build(gpu);
    sd::Event(theirs).precede(gpu.stream());
    sd::AnyTensor y = conv(input, filter);
    last_addresses = {input.data(), filter.data(), y.data()};
    return exported(y, theirs).release();
  } catch (const std::exception& error) {
    last_error = error.what();
    return nullptr;
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* bridge_error() { return last_error.c_str(); }
const void* bridge_address(std::size_t operand) { return last_addresses.at(operand); }

void* convolve_dltensor(cudaStream_t stream, void* x, void* w) {
  return convolve<DLManagedTensor>(stream, x, w, sd::to_dlpack);
}

#ifdef DLPACK_MAJOR_VERSION
void* convolve_dltensor_versioned(cudaStream_t stream, void* x, void* w) {
  return convolve<DLManagedTensorVersioned>(stream, x, w, sd::to_dlpack_versioned);
}
#endif
}
#pragma GCC visibility pop
