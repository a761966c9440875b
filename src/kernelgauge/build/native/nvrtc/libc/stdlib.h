// CUDA's <cuda.h> includes this, and needs nothing from it that NVRTC lacks.
