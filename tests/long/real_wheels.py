"""Real wheels must get no false error, and agree with auditwheel and cuobjdump: real_wheels.py AUDITWHEEL"""

import re
import sys
import tempfile
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.audit.check import check
from gpuship.binaries.tree import folder_tree
from gpuship.compat.machines import parse_machine
from gpuship.compat.tables import numbers
from gpuship.host.files import cache_home
from kit.tools import cuobjdump, run

BOTH = [
    "numpy==2.2.6",
    "pillow==11.3.0",
    "nvidia-cublas-cu12==12.8.4.1",
    "cupy-cuda12x==13.6.0",
    "pydantic-core==2.33.2",
]
WHEELS = {
    "linux": [*BOTH, "scipy==1.15.3", "xgboost==3.0.2", "bitsandbytes==0.46.1"],
    "windows": [*BOTH, "scipy==1.15.3"],
}
PLATFORMS = {
    "linux": [f"manylinux{tag}_x86_64" for tag in ("2014", "_2_24", "_2_27", "_2_28")],
    "windows": ["win_amd64"],
}


def download(os):
    folder = cache_home() / "wheels" / os
    flags = [
        "--no-deps",
        "--only-binary",
        ":all:",
        "--python-version",
        "3.12",
        *(f"--platform={p}" for p in PLATFORMS[os]),
    ]
    run(sys.executable, "-m", "pip", "download", "--dest", folder, *flags, *WHEELS[os])
    return sorted(folder.glob("*.whl"))


def promised_machine(wheel, os):
    glibcs = re.findall(r"manylinux_2_(\d+)", wheel.name.replace("manylinux2014", "manylinux_2_17"))
    return parse_machine(f"os={os},arch=x86_64" + (f",glibc=2.{min(map(int, glibcs))}" if glibcs else ""))


def floors(wheel, report):
    """auditwheel gives the oldest policy that fits, so ours is rounded up to one."""
    said = " ".join(run(sys.argv[1], "show", wheel).stdout.split())
    theirs = re.search(r'(?:constrains the platform tag to|following platform tag:) "manylinux_2_(\d+)', said)[1]
    ours = numbers(report.needs.glibc)[1]
    return min(policy for policy in (5, 12, 17, 24, 26, 27, 28, 31, 34) if policy >= ours), int(theirs)


def listed_by_cuobjdump(wheel):
    listed = set()
    with tempfile.TemporaryDirectory() as folder:
        unpack(wheel, Path(folder))
        for name, binary in folder_tree(Path(folder)).binaries.items():
            if binary.kind != "program":
                said = run(cuobjdump(), "--list-elf", "--list-ptx", Path(folder, name), status=None).stdout
                found = re.findall(r"sm_(\d+a?)\.(cubin|ptx)", said)
                listed |= {f"{'sm' if kind == 'cubin' else 'compute'}_{arch}" for arch, kind in found}
    return listed


faults = []
for os in WHEELS:
    for wheel in download(os):
        report = check(wheel, [promised_machine(wheel, os)])
        faults += [f"{wheel.name}: {each.message}" for each in report.findings if each.severity == "error"]
        line = f"{wheel.name}: {len(report.findings)} findings"
        if os == "linux":
            (ours, theirs), code = floors(wheel, report), listed_by_cuobjdump(wheel)
            line += f", glibc 2.{ours} (auditwheel 2.{theirs}), {len(code)} kinds of GPU code"
            faults += [line] if ours != theirs else []
            faults += (
                [f"{wheel.name}: {code ^ set(report.needs.gpu_code)}"] if code != set(report.needs.gpu_code) else []
            )
        print(line, flush=True)
sys.exit("\n".join(faults) or None)
