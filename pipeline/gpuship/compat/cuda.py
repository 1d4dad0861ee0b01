"""The one rule that says whether GPU code runs on a GPU and driver, as the driver itself decides it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpuship.compat.names import gpu_label, sm
from gpuship.compat.tables import numbers, table
from gpuship.records.audit import GpuCode, GpuImage

_ORDER = ("none", "native", "jit", "unknown", "fails")


@dataclass(frozen=True)
class Verdict:
    gpu_code: str  # "native", "jit", "fails", "unknown", "none"
    cuda_error: int = 0
    code: str = ""  # of the finding
    reason: str = ""  # follows the name of a file or target
    remedy: str = ""

    @property
    def runs(self) -> bool:
        return self.gpu_code in ("native", "jit")


def judge(code: GpuCode, gpu: str | None, driver: str | None, os: str) -> Verdict:
    """A `gpu` or `driver` of None is not judged."""
    verdict = _judge_runtime(code.runtime, driver, os)
    if verdict.gpu_code == "fails":
        return verdict
    verdict = worst([verdict, *(judge_group(group, gpu, driver, os) for group in code.groups)])
    return worst([verdict, _judge_pairing(gpu, driver)]) if code.groups else verdict


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda v: (_ORDER.index(v.gpu_code), bool(v.code)), default=Verdict("none"))


def judge_group(images: Sequence[GpuImage], gpu: str | None, driver: str | None, os: str) -> Verdict:
    if gpu is not None and gpu not in table("gpus")["gpus"]:
        return _unknown(f"cannot be judged for compute capability {gpu}, which is not in the tables")
    fitting = [image for image in images if gpu is None or fits(image, gpu)]
    for kind in ("sass", "unknown", "ptx"):
        if candidates := [image for image in fitting if image.kind == kind]:
            verdicts = [_judge_image(image, gpu, driver, os) for image in candidates]
            best = min(verdicts, key=lambda verdict: _ORDER.index(verdict.gpu_code))
            return Verdict("unknown") if gpu is None and best.runs else best
    reason = f"has no code for {gpu_label(gpu or '')}: it holds {describe(images)}"
    return Verdict("fails", 209, "gpu-not-covered", reason, add_sass(gpu))


def fits(image: GpuImage, gpu: str) -> bool:
    if image.kind == "unknown":
        return True
    built, actual = numbers(image.arch), numbers(gpu)
    if image.suffix == "a":
        return built == actual
    same_family = built[0] == actual[0]
    return built <= actual and (same_family or (image.kind == "ptx" and not image.suffix))


def at_least(driver: str, needed: dict[str, str] | str, os: str) -> bool:
    """A bare branch, such as 550, stands for any driver of that branch, on either OS."""
    drivers = needed if isinstance(needed, dict) else {"linux": needed, "windows": needed}
    have = numbers(driver)
    return have >= numbers(drivers["linux" if len(have) == 1 else os])[: len(have)]


def branch(driver: str) -> str:
    return driver.partition(".")[0]


def runtime_floor(version: str) -> dict[str, str] | None:
    """The oldest driver that runs a toolkit's native code."""
    floor: dict[str, str] | None = table("cuda")["runtime_floor"].get(version.partition(".")[0])
    return floor


def known_branches() -> list[str]:
    return [branch(row["driver"]["linux"]) for row in table("cuda")["toolkits"].values()]


def driver_for(gpu: str, promised: str | None) -> str | None:
    """The oldest driver that a machine with this GPU can have, at or above the promise."""
    first: str | None = table("gpus")["gpus"].get(gpu, {}).get("first_driver")
    return first if first and promised and not at_least(promised, first, "linux") else promised


def can_pair(gpu: str, driver: str) -> bool:
    return _judge_pairing(gpu, driver).gpu_code != "fails"


def describe(images: Iterable[GpuImage]) -> str:
    ordered = sorted(images, key=lambda image: (image.kind != "sass", numbers(image.arch)))
    return ", ".join(dict.fromkeys(image_name(image) for image in ordered))


def image_name(image: GpuImage) -> str:
    if image.kind == "unknown":
        return "unreadable code"
    return f"{'sm' if image.kind == 'sass' else 'compute'}_{sm(image.arch)}{image.suffix}"


def add_sass(gpu: str | None) -> str:
    if gpu is None:
        return "Build native code (-gencode arch=compute_XY,code=sm_XY) for each GPU."
    return f"Add -gencode arch=compute_{sm(gpu)},code=sm_{sm(gpu)}, or {sm(gpu)}-real to CMAKE_CUDA_ARCHITECTURES."


def _judge_image(image: GpuImage, gpu: str | None, driver: str | None, os: str) -> Verdict:
    if image.kind == "unknown":
        return _unknown("holds GPU code of a kind that cannot be read, such as nvcc's --concat makes")
    if image.kind == "ptx":
        rows = table("cuda")["toolkits"].items()
        knowing = [(v, row) for v, row in rows if numbers(row["ptx"]) >= numbers(image.ptx_version or "")]
        if not knowing:
            return _unknown(f"holds PTX {image.ptx_version}, which is newer than the tables")
        version, row = knowing[0]
        if driver and not at_least(driver, row["driver"], os):
            reason = (
                f"has only PTX for {gpu_label(gpu) if gpu else 'some kernels'}, and driver {driver} cannot compile "
                f"PTX {image.ptx_version} (CUDA {version}), which needs driver {row['driver'][os]}"
            )
            return Verdict("fails", 222, "ptx-too-new", reason, add_sass(gpu))
    zstd = table("cuda")["zstd_driver"]
    if image.compression == "zstd" and driver and not at_least(driver, zstd, os):
        reason = f"is compressed with zstd, which needs driver {zstd}; driver {driver} cannot read it"
        remedy = f"Compile with --compress-mode=speed, or require driver {zstd}."
        return Verdict("fails", 200, "compression-too-new", reason, remedy)
    return Verdict("native" if image.kind == "sass" else "jit")


def _judge_runtime(runtime: str | None, driver: str | None, os: str) -> Verdict:
    if runtime is None:
        return Verdict("none")
    floor = runtime_floor(runtime)
    if floor is None and numbers(runtime) > max(map(numbers, table("cuda")["runtime_floor"])):
        return _unknown(f"uses CUDA {runtime}, which is newer than the tables")
    if floor and driver and not at_least(driver, floor, os):
        reason = f"uses the CUDA {runtime} runtime, which needs driver {floor[os]}, not {driver}"
        return Verdict("fails", 35, "driver-too-old", reason, f"Use an older CUDA, or require driver {floor[os]}.")
    return Verdict("none")


def _judge_pairing(gpu: str | None, driver: str | None) -> Verdict:
    row = table("gpus")["gpus"].get(gpu, {})
    first, last = int(row.get("first_driver", 0)), int(row.get("last_driver", 9999))
    # Windows numbers run up to a few past their branch's.
    if gpu is None or driver is None or first <= int(branch(driver)) < last + 5:
        return Verdict("none")
    remedy = f"Use driver {first} or newer." if int(branch(driver)) < first else f"Use driver {last} or older."
    reason = f"cannot run, since driver {driver} does not support {gpu_label(gpu)}"
    return Verdict("fails", 100, "driver-lacks-gpu", reason, remedy)


def _unknown(reason: str) -> Verdict:
    return Verdict("unknown", 0, "gpu-code-unknown", reason, "Upgrade gpuship, or try it on the GPU itself.")
