"""Runs a kernel through NVIDIA's driver, so that GPU code from a Windows file can run on Linux."""

import ctypes


def kernel_in(fatbin, name):
    _call("cuInit", 0)
    _call("cuCtxSetCurrent", _made("cuDevicePrimaryCtxRetain", 0))
    return _made("cuModuleGetFunction", _made("cuModuleLoadData", fatbin), name.encode())


def upload(data):
    address = _made("cuMemAlloc_v2", ctypes.c_size_t(len(data)))
    _call("cuMemcpyHtoD_v2", address, data, ctypes.c_size_t(len(data)))
    return address


def download(address, size):
    data = ctypes.create_string_buffer(size)
    _call("cuMemcpyDtoH_v2", data, address, ctypes.c_size_t(size))
    return data.raw


def launch(kernel, grid, block, arguments):
    addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    _call("cuLaunchKernel", kernel, *grid, 1, *block, 1, 0, None, addresses, None)


def _call(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


def _made(name, *arguments):
    handle = ctypes.c_void_p()
    _call(name, ctypes.byref(handle), *arguments)
    return handle
