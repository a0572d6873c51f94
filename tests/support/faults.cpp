// tests/CMakeLists.txt has the linker wrap each function that a WRAP line of this file names.

#include "support/faults.hpp"

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <atomic>
#include <cstddef>
#include <new>

namespace test {
namespace {

thread_local FailingCall* failing = nullptr;
thread_local std::size_t pretended_version = 0;
std::atomic<std::int64_t> objects = 0;

template <class Status, class Create>
Status created(Status failure, const Create& create) {
  const Status status = FailingCall::strikes(Fault::object_creation) ? failure : create();
  if (status == Status{}) ++objects;
  return status;
}

}  // namespace

FailingCall::FailingCall(Fault kind, std::int64_t index) noexcept
    : kind_(kind), calls_to_go_(index) {
  failing = this;
}

FailingCall::~FailingCall() { failing = nullptr; }

bool FailingCall::strikes(Fault kind) noexcept {
  return failing != nullptr && failing->kind_ == kind && failing->calls_to_go_-- == 0;
}

PretendedCudnn::PretendedCudnn(std::size_t version) noexcept { pretended_version = version; }

PretendedCudnn::~PretendedCudnn() { pretended_version = 0; }

std::int64_t live_objects() noexcept { return objects; }

}  // namespace test

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
#define WRAP_CREATE(name, failure, parameters, arguments)                 \
  extern "C" decltype(failure) __real_##name parameters;                  \
  extern "C" decltype(failure) __wrap_##name parameters {                 \
    return test::created(failure, [&] { return __real_##name arguments; }); \
  }
#define WRAP_CUDNN(name) \
  WRAP_CREATE(name, CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, (void** object), (object))
#define WRAP_DESTROY(name)                     \
  extern "C" int __real_##name(void* object);  \
  extern "C" int __wrap_##name(void* object) { \
    --test::objects;                           \
    return __real_##name(object);              \
  }
#define WRAP_NEW(name)                                                                    \
  extern "C" void* __real_##name(std::size_t bytes);                                      \
  extern "C" void* __wrap_##name(std::size_t bytes) {                                     \
    if (test::FailingCall::strikes(test::Fault::host_allocation)) throw std::bad_alloc(); \
    return __real_##name(bytes);                                                          \
  }
#define WRAP_VERSION(name)                                                           \
  extern "C" std::size_t __real_##name();                                            \
  extern "C" std::size_t __wrap_##name() {                                           \
    return test::pretended_version != 0 ? test::pretended_version : __real_##name(); \
  }

#ifdef _WIN32
WRAP_NEW(_Znwy)
#else
WRAP_NEW(_Znwm)
#endif
WRAP_VERSION(cudnnGetVersion)
WRAP_CUDNN(cudnnCreate)
WRAP_DESTROY(cudnnDestroy)
WRAP_CUDNN(cudnnCreateTensorDescriptor)
WRAP_DESTROY(cudnnDestroyTensorDescriptor)
WRAP_CUDNN(cudnnCreateFilterDescriptor)
WRAP_DESTROY(cudnnDestroyFilterDescriptor)
WRAP_CUDNN(cudnnCreateConvolutionDescriptor)
WRAP_DESTROY(cudnnDestroyConvolutionDescriptor)
WRAP_CUDNN(cudnnCreatePoolingDescriptor)
WRAP_DESTROY(cudnnDestroyPoolingDescriptor)
WRAP_CUDNN(cudnnCreateDropoutDescriptor)
WRAP_DESTROY(cudnnDestroyDropoutDescriptor)
WRAP_CUDNN(cudnnCreateAttnDescriptor)
WRAP_DESTROY(cudnnDestroyAttnDescriptor)
WRAP_CUDNN(cudnnCreateSeqDataDescriptor)
WRAP_DESTROY(cudnnDestroySeqDataDescriptor)
WRAP_CREATE(cudnnBackendCreateDescriptor, CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, (cudnnBackendDescriptorType_t type, void** object), (type, object))
WRAP_DESTROY(cudnnBackendDestroyDescriptor)
WRAP_CREATE(cudaStreamCreateWithFlags, cudaErrorMemoryAllocation, (void** object, unsigned flags), (object, flags))
WRAP_DESTROY(cudaStreamDestroy)
WRAP_CREATE(cudaEventCreate, cudaErrorMemoryAllocation, (void** object), (object))
WRAP_CREATE(cudaEventCreateWithFlags, cudaErrorMemoryAllocation, (void** object, unsigned flags), (object, flags))
WRAP_DESTROY(cudaEventDestroy)
WRAP_CREATE(cudaMemPoolCreate, cudaErrorMemoryAllocation, (void** object, const void* properties), (object, properties))
WRAP_DESTROY(cudaMemPoolDestroy)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
