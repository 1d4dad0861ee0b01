"""Starts CUDA's driver on Linux, and prints a line for each GPU. A process of its own, since drivers can crash."""

import ctypes


def main() -> None:
    print("starting", flush=True)
    driver = ctypes.CDLL("libcuda.so.1")
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return
    for index in range(count.value):
        print("adapter", index, sep="\t")


if __name__ == "__main__":
    main()
