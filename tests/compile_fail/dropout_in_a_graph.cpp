// expect: a Graph takes no operation that has state

#include <safednn/safednn.hpp>

namespace sd = safednn;

sd::Symbol node(sd::Graph& g, const sd::Symbol& x) {
#ifdef MISTAKE
  return g.apply(sd::dropout<float>(), x);
#else
  return g.apply(sd::softmax<float>(), x);
#endif
}
