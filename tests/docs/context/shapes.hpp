#pragma once

namespace manual::shapes_md {

extern sd::ConvolutionBuilder<sd::half> builder;
extern sd::Tensor<sd::half> x, w, b, dy, dw;
extern sd::Dynamic<sd::Convolution<sd::half>> conv;

}  // namespace manual::shapes_md
