#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: deleted.*Operand
void run(const sd::Softmax<float>& softmax, float* x) {
#ifdef MISTAKE
  softmax.forward(x, x);
#else
  softmax.forward(sd::view(x, {8}), sd::view(x, {8}));
#endif
}
