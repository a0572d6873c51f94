#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: this descriptor has another element type than the builder
#ifdef MISTAKE
using Element = sd::half;
#else
using Element = float;
#endif

auto describe(const sd::TensorDescriptor<Element>& x) { return sd::convolution<float>().input(x); }
