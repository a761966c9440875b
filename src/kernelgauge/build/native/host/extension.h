// Stands in for <torch/extension.h>. A tensor holds the Python object, and operations go to PyTorch by name,
// so this compiles in a hundredth of the time.
#pragma once

#include "../shared/lean_math.h"

#include <cuda_runtime.h>
#include <math.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <unordered_map>
#include <utility>
#include <vector>

#undef __forceinline__
#define __forceinline__ inline
#undef __launch_bounds__
#define __launch_bounds__(...)
#define KG_CUDACC 1  // the solution's __CUDACC__, in the host's share of a CUDA source

#include "../shared/aten_types.h"
#include "../shared/min_max.h"
#include "python.h"
#include "checks.h"
#include "options.h"
#include "tensor.h"
#include "functions.h"
#include "dispatch.h"
#include "bindings.h"
#include "launch.h"
#include "streams.h"

inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
inline double rsqrt(double x) { return 1.0 / sqrt(x); }
