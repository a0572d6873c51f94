#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: only average_pooling has count_padding
auto describe() {
#ifdef MISTAKE
  return sd::max_pooling<float>().count_padding();
#else
  return sd::average_pooling<float>().count_padding();
#endif
}
