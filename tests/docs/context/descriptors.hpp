#pragma once

namespace manual::descriptors_md {

extern cudnnConvolutionFwdAlgo_t algo;
extern std::size_t bytes;
extern sd::Handle handle;
extern sd::TensorDescriptor<float> xd;
extern sd::FilterDescriptor<float> wd;
extern sd::ConvolutionDescriptor<float> cd;

}  // namespace manual::descriptors_md
