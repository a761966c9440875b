"""CUDA and the emulator behind one interface, and solutions loaded onto them."""
