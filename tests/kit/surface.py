"""All that users can rely on, read from outside: each function gives the names under each of some headings."""

import dataclasses
import inspect
import json
import re
import sys

import gpuship as package
from kit.project import CMAKE, HEAD, KERNEL, Project, gpuship
from kit.tools import run

# The config fills every list and every optional record, so that their keys show.
CUDA_CONFIG = """
name: app
matrix: {os: linux, toolkit: cuda-12.8}
supports: {cuda-12.8: {gpus: [T4], driver: 550}}
parts: {app: {toolkit: cuda}}
smoke: [{run: [bin/app], expect: app}]
archive: "{name}-{version}"
"""
WAIVER = "allow: [{code: executable-stack, file: lib/libkernel.so, reason: To be seen.}]\n"
CUDA_CMAKE = """
enable_language(CUDA)
add_library(kernel SHARED kernel.cu)
target_link_options(kernel PRIVATE "LINKER:-z,execstack")
install(TARGETS kernel)
"""
BROKEN_CONFIG = HEAD + "parts: {broken: {run: [cmake, -E, 'false']}}\n"
IMAGE_CONFIG = HEAD + "parts: {app: {}}\nsmoke: [{run: [bin/app]}]\nimage: {repository: app, base: scratch}\n"
KEYED_BY_NAME = ("compilers", "toolchains")


def gpuship_flags():
    listing = gpuship("--help").stdout
    found = {"gpuship": re.findall(r"--\w+", listing)}
    for task in re.findall(r"(?m)^  (\w+)  ", listing):
        found[f"gpuship {task}"] = flags_in(gpuship(task, "--help").stdout)
    return found


def flags_in(help_text):
    """Such as "--json", "--config VALUE" and "PATH"."""
    entries = re.findall(r"(?m)^  (--[\w-]+|[A-Z]+)( \S)?", help_text)
    return [f"{name} VALUE" if value else name for name, value in entries]


def invoke_flags():
    found = {}
    for task in package.invoke_tasks().to_contexts():
        flags = [f"{name} {flag.kind.__name__}" for name, flag in task.flags.items()]
        positional = [f"positional {flag.name}" for flag in task.positional_args]
        found[f"invoke {task.name}"] = flags + positional
    return found


def config_keys():
    schema = json.loads(gpuship("init", "--schema").stdout)

    def names(node, path):
        if "$ref" in node:
            yield from names(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for key, child in (node.get("properties", {}) | node.get("patternProperties", {})).items():
            yield f"{path}.{key}"
            yield from names(child, f"{path}.{key}")
        for value in node.get("enum", ()):
            yield f"{path}={value}"
        for child in (node.get("items"), node.get("additionalProperties"), *node.get("anyOf", ())):
            if isinstance(child, dict):
                yield from names(child, path)

    return {"matrix.yaml": list(names(schema, ""))}


def python_names():
    installed = [field.name for field in dataclasses.fields(package.Installed)]
    installed += [name for name in ("__fspath__", "__truediv__") if hasattr(package.Installed, name)]
    error = [name for name in ("message", "remedy", "exit_status") if hasattr(package.GpushipError(""), name)]
    found = {"gpuship.__all__": package.__all__, "gpuship.Installed": installed, "gpuship.GpushipError": error}
    for name in package.__all__:
        if callable(getattr(package, name)):
            found[f"gpuship.{name}()"] = list(parameters_of(getattr(package, name)))
    return found


def parameters_of(function):
    required = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{position}: {parameter.name}"
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        else:
            yield f"{parameter.name}={parameter.default!r}"
    yield f"requires ({', '.join(required)})"


def keys_in(document, path=""):
    if isinstance(document, list):
        for item in document:
            yield from keys_in(item, f"{path}[]")
    elif isinstance(document, dict):
        for key, value in document.items():
            yield f"{path}.{key}"
            if key not in KEYED_BY_NAME:
                yield from keys_in(value, f"{path}.{key}")


def json_keys(folder):
    """Also the flags of install.pyz, which only a release makes."""
    files = {"CMakeLists.txt": CMAKE + CUDA_CMAKE, "kernel.cu": KERNEL, "matrix.yaml": CUDA_CONFIG + WAIVER}
    project = Project(folder, files | {"faulty.yaml": CUDA_CONFIG, "broken.yaml": BROKEN_CONFIG})
    found = {}

    def record(command, status=0):
        found[f"{command} --json"] = list(keys_in(project.json(*command.split(), status=status)))

    for command in ("plan", "plan --github", "doctor", "init"):
        record(command)
    for task in ("build", "bundle", "audit", "smoke", "release"):
        record(f"{task} --version 1")
    record("release --version 1 --config faulty.yaml", status=1)
    record("publish --version 2")
    record("build --config broken.yaml", status=1)
    record("build --config broken.yaml --part broken-linux-x86_64", status=1)
    record("plan --config absent.yaml", status=2)
    record("install --from dist/store/app --into dist/app --machine colab-t4")
    record("check dist/app --machine gpu=T4,driver=470", status=1)
    for command in ("promote 1", "rollback", "gc --keep 1"):
        record(command)
    (project / "dist/store/app/1/SHA256SUMS").unlink()
    record("verify", status=1)

    for name in ("store/app/1/manifest.json", "store/app/channels/latest.json", "app/.gpuship.json"):
        found[name] = list(keys_in(json.loads((project / "dist" / name).read_text())))
    return found | _standalone_installer(project / "dist")


def _standalone_installer(dist):
    def installer(*flags, status=0):
        return run(sys.executable, "-IS", "store/app/install.pyz", *flags, cwd=dist, status=status).stdout

    flags = ["--from", "store/app", "--into", "other", "--json", "--machine"]
    return {
        "install.pyz": flags_in(installer("--help")),
        "install.pyz --json": list(keys_in(json.loads(installer("install", *flags, "colab-t4")))),
        "install.pyz --json, failing": list(keys_in(json.loads(installer(*flags, "gpu=absent", status=2)))),
    }


def image_keys(folder, docker_host):
    static = CMAKE + "target_link_options(app PRIVATE -static)\n"
    project = Project(folder, {"matrix.yaml": IMAGE_CONFIG, "CMakeLists.txt": static})
    return {"images --json": list(keys_in(project.json("images", env={"DOCKER_HOST": docker_host})))}
