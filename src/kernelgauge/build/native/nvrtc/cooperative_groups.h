#pragma once
#include "cccl.h"

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
