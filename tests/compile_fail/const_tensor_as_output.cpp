#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: deleted.*Operand
#ifdef MISTAKE
using Result = const sd::Tensor<float>;
#else
using Result = sd::Tensor<float>;
#endif

void run(const sd::Pooling<float>& pooling, const sd::Tensor<float>& x, Result& y) {
  pooling.forward(x, y);
}
