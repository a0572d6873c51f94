#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: only transposed_convolution has output_padding
auto describe() {
#ifdef MISTAKE
  return sd::convolution<float>().output_padding(1);
#else
  return sd::transposed_convolution<float>().output_padding(1);
#endif
}
