#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: conver.*'int'.*Integers
auto describe() {
#ifdef MISTAKE
  return sd::max_pooling<float>().window(2);
#else
  return sd::max_pooling<float>().window({2});
#endif
}
