"""A pytest process whose kernels all go through us: on the emulator, or on a GPU."""
