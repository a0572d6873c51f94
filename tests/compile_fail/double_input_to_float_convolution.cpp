#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: deleted.*Operand
#ifdef MISTAKE
using Element = double;
#else
using Element = float;
#endif

auto run(const sd::Convolution<float>& convolution, const sd::Tensor<Element>& x,
         const sd::Tensor<float>& w) {
  return convolution(x, w);
}
