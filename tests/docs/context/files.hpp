#pragma once

#include <safednn/io/safetensors.hpp>
