#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: this memory has another element type than its descriptor
#ifdef MISTAKE
using Element = double;
#else
using Element = float;
#endif

void run(const sd::Handle& handle, const sd::PoolingDescriptor& pooling,
         const sd::TensorDescriptor<float>& input, const sd::DeviceBuffer<Element>& x,
         const sd::TensorDescriptor<float>& output, sd::DeviceBuffer<float>& y) {
  sd::pooling_forward(handle, pooling, {input, x}, {output, y});
}
