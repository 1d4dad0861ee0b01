"""The `nvcc` and `nvlink` of the Windows kit. They take NVIDIA's command lines, and run clang and MinGW.

The kit holds a copy of this package, which starts once for each file. So it imports nothing else of gpuship.
"""
