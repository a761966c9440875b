"""Load a KernelBench problem, resize it, and draw its inputs from recipes."""
