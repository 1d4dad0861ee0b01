"""The many spellings of an OS, architecture, CPU level, toolkit or GPU, each brought to one."""

import re

from gpuship.compat.tables import nearest, table
from gpuship.errors import InputError

_OS = {"linux": "linux", "windows": "windows", "win": "windows", "win32": "windows", "win64": "windows"}
_ARCH = {"x86_64": "x86_64", "amd64": "x86_64", "x64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_BRANDS = {"nvidia", "geforce", "tesla"}


def os_name(text: str) -> str:
    return _choose("OS", text, text.lower(), _OS)


def arch_name(text: str) -> str:
    return _choose("architecture", text, text.lower().replace("-", "_"), _ARCH)


def cpu_name(text: str) -> str:
    levels = {level: level for row in table("machines")["cpus"].values() for level in row}
    levels |= {"x86-64-v1": "x86-64"} | {f"v{n}": f"x86-64-v{n}" for n in (2, 3, 4)}
    return _choose("CPU level", text, text.lower().replace("_", "-"), levels)


def toolkit_name(text: str) -> str:
    """A toolkit with its version, such as cuda-12.8, or only its family."""
    known = [*table("toolkits")["families"], *(f"cuda-{version}" for version in table("cuda")["toolkits"])]
    key = re.sub(r"^([a-z]+)[ _]?(?=\d)", r"\1-", text.lower())
    if key not in known:
        hint = nearest(f"cuda-{key}" if key[:1].isdigit() else key, known)
        raise InputError(f"{text!r} is not a toolkit that this gpuship knows.", hint)
    return key


def dotted(what: str, text: str) -> str:
    """A driver's or glibc's version. NVIDIA writes a driver branch as R550."""
    version = text.lstrip("Rr")
    pattern, example = (r"2\.\d\d?", "2.28") if what == "glibc" else (r"\d{3,4}(\.\d{1,3}){0,2}", "550 or 550.54.15")
    if not re.fullmatch(pattern, version, re.ASCII):
        raise InputError(f"{text!r} is not a {what} version.", f"Write it like {example}.")
    return version


def capability(text: str) -> str:
    """The compute capability of 7.5, 75, sm_75, T4 or Tesla T4. A number need not be in the tables."""
    if number := re.fullmatch(r"(?:sm|compute)?[_-]?(\d\d?)\.?(\d)", text.lower(), re.ASCII):
        return f"{int(number[1])}.{number[2]}"
    names: dict[str, str] = {name: cc for cc, row in table("gpus")["gpus"].items() for name in row["names"]}
    squeezed = {_squeeze(name): cc for name, cc in names.items()}
    squeezed |= {re.sub("^[rg]tx(?=[0-9]{3})", "", name): cc for name, cc in squeezed.items()}
    words = [word for word in re.split(r"[\s_-]+", text.lower()) if word not in _BRANDS]
    # Trailing words, such as Ti or 80GB, name a variant of the same chip.
    for count in range(len(words), 0, -1):
        if found := squeezed.get(re.sub("(ti|super)$", "", "".join(words[:count]))):
            return found
    hint = nearest(text, names)
    hint = hint if hint.startswith("Did") else "Use a name such as T4 or RTX 4090."
    raise InputError(f"{text!r} is not a known GPU.", f"{hint} A compute capability such as 7.5 works too.")


def gpu_label(cc: str) -> str:
    names = table("gpus")["gpus"].get(cc, {}).get("names")
    return f"{cc} ({names[0]})" if names else cc


def sm(cc: str) -> str:
    return cc.replace(".", "")


def _squeeze(name: str) -> str:
    return name.lower().replace(" ", "")


def _choose(what: str, text: str, key: str, choices: dict[str, str]) -> str:
    if key not in choices:
        raise InputError(f"{text!r} is not a known {what}.", nearest(text, dict.fromkeys(choices.values())))
    return choices[key]
