"""Inline PTX as C++ for the emulator. What each instruction computes is in native/simt/ptx."""
