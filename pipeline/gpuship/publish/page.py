"""A version's static download page."""

from gpuship.compat.grid import gpu_driver_grid
from gpuship.compat.names import gpu_label
from gpuship.compat.toolkits import family
from gpuship.records.manifest import Manifest
from gpuship.records.text import human_size


def download_page(manifest: Manifest, url: str | None, *, signed: bool) -> str:
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gpuship.publish"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"size": human_size, "gpu": gpu_label, "family": family}
    grids = {
        target.id: gpu_driver_grid(target.gpu_code, target.os, target.supports.driver)
        for target in manifest.targets
        if target.gpu_code.groups
    }
    address = f"{url.rstrip('/')}/{manifest.name}" if url else None
    return pages.get_template("index.html").render(manifest=manifest, grids=grids, address=address, signed=signed)
