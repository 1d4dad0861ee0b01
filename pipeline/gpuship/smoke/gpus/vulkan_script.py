"""Prints each Vulkan adapter's type, driver version and name. A process of its own, since drivers can crash."""

import ctypes
import struct
import sys

_MOST_ADAPTERS = 16


def main() -> None:
    print("starting", flush=True)
    loader = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
    create_info = ctypes.create_string_buffer(struct.pack("<I60x", 1))  # VkInstanceCreateInfo, all defaults
    instance = ctypes.c_void_p()
    if loader.vkCreateInstance(create_info, None, ctypes.byref(instance)):
        return
    count = ctypes.c_uint32(_MOST_ADAPTERS)
    adapters = (ctypes.c_void_p * _MOST_ADAPTERS)()
    if loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), adapters) < 0:
        return
    for adapter in adapters[: count.value]:
        properties = ctypes.create_string_buffer(1024)
        loader.vkGetPhysicalDeviceProperties(ctypes.c_void_p(adapter), properties)
        driver, kind, name = struct.unpack_from("<4xI8xI256s", properties)
        version = f"{driver >> 22}.{driver >> 12 & 1023}.{driver & 4095}"
        print("adapter", kind, version, name.partition(b"\0")[0].decode(), sep="\t")


if __name__ == "__main__":
    main()
