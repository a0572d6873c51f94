#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: an operation takes float, double, sd::half or sd::bfloat16
auto describe() {
#ifdef MISTAKE
  return sd::convolution<int>();
#else
  return sd::convolution<float>();
#endif
}
