#include <safednn/safednn.hpp>

namespace sd = safednn;

// expect: Saved<(safednn::)?Attention<float>
#ifdef MISTAKE
using Operation = sd::Attention<float>;
#else
using Operation = sd::Dropout<float>;
#endif

void run(const sd::Dropout<float>& dropout, const sd::Tensor<float>& dy,
         const sd::Saved<Operation>& saved, sd::Tensor<float>& dx) {
  dropout.backward(dy, saved, dx);
}
