"""Verified kernels, and grafting them into any PyTorch model. See docs/library.md."""
