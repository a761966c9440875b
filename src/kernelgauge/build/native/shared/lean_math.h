// Before <math.h>. Leaves out C++17's Bessel functions and their kin: g++ would instantiate them anew in each file
// that uses the precompiled header, which is a fifth of a small file's time.
#pragma once

#include <cstddef>
#undef _GLIBCXX_USE_STD_SPEC_FUNCS
