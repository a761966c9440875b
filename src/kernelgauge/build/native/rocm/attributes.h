// A device's attributes: CUDA's name, HIP's name and number, and the field of cudaDeviceProp.
#pragma once

#define KG_ATTRIBUTES(ROW) \
  ROW(ComputeCapabilityMajor, ComputeCapabilityMajor, 23, major) \
  ROW(ComputeCapabilityMinor, ComputeCapabilityMinor, 61, minor) \
  ROW(MultiProcessorCount, MultiprocessorCount, 63, multiProcessorCount) \
  ROW(MaxThreadsPerBlock, MaxThreadsPerBlock, 56, maxThreadsPerBlock) \
  ROW(MaxBlockDimX, MaxBlockDimX, 26, maxThreadsDim[0]) \
  ROW(MaxBlockDimY, MaxBlockDimY, 27, maxThreadsDim[1]) \
  ROW(MaxBlockDimZ, MaxBlockDimZ, 28, maxThreadsDim[2]) \
  ROW(MaxGridDimX, MaxGridDimX, 29, maxGridSize[0]) \
  ROW(MaxGridDimY, MaxGridDimY, 30, maxGridSize[1]) \
  ROW(MaxGridDimZ, MaxGridDimZ, 31, maxGridSize[2]) \
  ROW(MaxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 57, maxThreadsPerMultiProcessor) \
  ROW(MaxSharedMemoryPerBlock, MaxSharedMemoryPerBlock, 74, sharedMemPerBlock) \
  ROW(MaxSharedMemoryPerBlockOptin, MaxSharedMemoryPerBlock, 74, sharedMemPerBlockOptin) \
  ROW(L2CacheSize, L2CacheSize, 19, l2CacheSize)
