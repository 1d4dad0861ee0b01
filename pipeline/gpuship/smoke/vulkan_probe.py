"""Prints each Vulkan adapter's type, driver version and name. A process of its own, since drivers can crash."""

import ctypes
import struct
import sys


def main() -> None:
    loader = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
    create_info = ctypes.create_string_buffer(struct.pack("<I60x", 1))  # VkInstanceCreateInfo, all defaults
    instance, count, adapters = ctypes.c_void_p(), ctypes.c_uint32(16), (ctypes.c_void_p * 16)()
    if loader.vkCreateInstance(create_info, None, ctypes.byref(instance)):
        return
    if loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), adapters) < 0:
        return
    for adapter in adapters[: count.value]:
        properties = ctypes.create_string_buffer(1024)
        loader.vkGetPhysicalDeviceProperties(ctypes.c_void_p(adapter), properties)
        driver, kind, name = struct.unpack_from("<4xI8xI256s", properties)
        version = f"{driver >> 22}.{driver >> 12 & 1023}.{driver & 4095}"
        sys.stdout.write("\t".join(["adapter", str(kind), version, name.partition(b"\0")[0].decode()]) + "\n")


if __name__ == "__main__":
    main()
