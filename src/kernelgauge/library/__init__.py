"""Verified kernels, and grafting them into any PyTorch model. See docs/audit.md."""
