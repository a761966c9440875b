"""The ways of writing a kernel: find a solution's kernels, build them, and run them on a device."""
