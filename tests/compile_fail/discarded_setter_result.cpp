#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: ignoring return value.*nodiscard
void pad(sd::ConvolutionBuilder<float>& builder) {
#ifdef MISTAKE
  builder.padding(1);
#else
  builder = builder.padding(1);
#endif
}
