// This declares two types for itself too: see pipeline.h.
#pragma once
#include "cooperative_groups.h"

#define uint64_t kg_pipeline_uint64_t
#define uintptr_t kg_pipeline_uintptr_t
#include <cooperative_groups/memcpy_async.h>
#undef uint64_t
#undef uintptr_t
