#pragma once

// The one place that includes cuDNN.

#include <cudnn.h>

#include "safednn/core/config.hpp"

#if !defined(CUDNN_MAJOR) || CUDNN_MAJOR * 100 + CUDNN_MINOR < 908
#error "safednn needs cuDNN 9.8 or later: install a newer one, or point CUDNN_ROOT at it."
#define SAFEDNN_CUDNN_TOO_OLD
#endif
