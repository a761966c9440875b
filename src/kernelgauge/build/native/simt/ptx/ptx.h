// What inline PTX is translated to, by build/ptx. The functions have the instructions' names.
#pragma once

#include "registers.h"
#include "arithmetic.h"
#include "bits.h"
#include "conversions.h"
#include "memory.h"
#include "warps.h"
#include "matrices.h"
