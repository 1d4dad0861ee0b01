"""The name of a toolkit is its vendor's word for it, and then its version if it has one: cuda-12.8, vulkan."""


def toolkit_version(toolkit: str) -> str:
    """Empty for a toolkit that has none."""
    return toolkit.partition("-")[2]
