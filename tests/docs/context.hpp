#pragma once

// The names that any fragment of the manual may use. A page adds to them, or hides them, in
// context/<page>.hpp. Nothing is linked, so declarations are enough.

#include <algorithm>
#include <iostream>
#include <safednn/safednn.hpp>
#include <stdexcept>

namespace sd = safednn;

namespace manual {

extern sd::Context gpu;
extern sd::Tensor<float> x, w, y, dx, dw, dy;
extern sd::ConvolutionBuilder<float> builder;
extern sd::Convolution<float> conv;

}  // namespace manual

#ifdef __clang__
#pragma clang diagnostic ignored "-Wshadow"  // A fragment may declare any of these for itself.
#endif
