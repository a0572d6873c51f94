#pragma once

// Every definition of the library, with the optional headers.

#include <safednn/interop/dlpack.hpp>
#include <safednn/interop/mdspan.hpp>
#include <safednn/io/npz.hpp>
#include <safednn/io/safetensors.hpp>
#include <safednn/onnx.hpp>
#include <safednn/safednn.hpp>
#include <safednn/training/checkpoint.hpp>
#include <safednn/training/gradients.hpp>
#include <safednn/training/trainer.hpp>
