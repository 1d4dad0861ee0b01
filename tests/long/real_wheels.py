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
    """It writes sm_100f as sm_100, and gives some Maxwell and Pascal cubins an `a`, which began with sm_90."""
    listed = set()
    with tempfile.TemporaryDirectory() as folder:
        unpack(wheel, Path(folder))
        for name, binary in folder_tree(Path(folder)).binaries.items():
            if binary.kind != "program":
                said = run(cuobjdump(), "--list-elf", "--list-ptx", Path(folder, name), status=None).stdout
                found = re.findall(r"sm_(\d+a?)\.(cubin|ptx)", re.sub(r"(sm_[56]\d)a", r"\1", said))
                listed |= {f"{'sm' if kind == 'cubin' else 'compute'}_{arch}" for arch, kind in found}
    return listed


def faults_of(wheel, os):
    report = check(wheel, [promised_machine(wheel, os)])
    errors = [each.message for each in report.findings if each.severity == "error"]
    # This one is true: CuPy needs the Visual C++ runtime, and does not bring it.
    faults = [each for each in errors if not (wheel.name.startswith("cupy") and "needs MSVCP140.dll" in each)]
    print(f"{wheel.name}: {len(errors)} errors, {len(faults)} of them false", flush=True)
    if os == "linux":
        our_glibc, their_glibc = floors(wheel, report)
        ours = (our_glibc, {name.removesuffix("f") for name in report.needs.gpu_code})
        theirs = (their_glibc, listed_by_cuobjdump(wheel))
        faults += [] if ours == theirs else [f"we say {ours}, they say {theirs}"]
    return faults


sys.exit("\n".join(fault for os in WHEELS for wheel in download(os) for fault in faults_of(wheel, os)) or None)
