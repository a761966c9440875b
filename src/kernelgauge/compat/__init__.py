"""Every patch of torch, Triton and Ray, and all that leans on their private parts. Each file names its versions."""
