"""Compilers and tools: how they are fetched, and the environment and CMake arguments that use them."""
