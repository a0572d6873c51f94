#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: deleted.*Operand
#ifdef MISTAKE
using Result = sd::View<const float>;
#else
using Result = sd::View<float>;
#endif

void run(const sd::Pooling<float>& pooling, const sd::View<const float>& x, const Result& y) {
  pooling.forward(x, y);
}
