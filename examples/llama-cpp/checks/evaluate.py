"""Evaluates a generated model through the unpacked libraries: evaluate.py FOLDER LAYERS WIDTH TOKENS"""

import ctypes
import os
import sys
import time
from ctypes import POINTER, c_char_p, c_float, c_int32, c_void_p
from pathlib import Path

from models import random_llama

VOCABULARY, ROUNDS = 259, 3


class Params(ctypes.Structure):
    """Room for any of llama.cpp's parameter structs, which are only passed back."""

    _fields_ = (("bytes", ctypes.c_uint64 * 64),)


class Batch(ctypes.Structure):
    _fields_ = (("count", c_int32), ("arrays", c_void_p * 6))


def main(folder: Path, layers: int, width: int, count: int) -> None:
    names = ("ggml.dll", "libllama.dll") if os.name == "nt" else ("libggml.so", "libllama.so")
    if os.name == "nt":  # ggml opens backends with plain LoadLibrary, which would look beside python.exe
        ctypes.windll.kernel32.SetDllDirectoryW(str(folder))
    ggml, library = (ctypes.CDLL(str(folder / name)) for name in names)

    def llama(name: str, result: type | None, *arguments: object) -> object:
        function = getattr(library, f"llama_{name}")
        function.restype = result
        return function(*arguments)

    ggml.ggml_backend_load_all_from_path(str(folder).encode())
    random_llama(Path("model.gguf"), layers, width)
    model = c_void_p(llama("model_load_from_file", c_void_p, b"model.gguf", llama("model_default_params", Params)))
    if not model:
        sys.exit("The model did not load.")
    context = c_void_p(llama("init_from_model", c_void_p, model, llama("context_default_params", Params)))
    llama("set_n_threads", None, context, os.cpu_count(), os.cpu_count())
    tokens = (c_int32 * count)(*(3 + index * 7 % 256 for index in range(count)))

    def evaluate() -> tuple[float, list[float]]:
        llama("memory_clear", None, c_void_p(llama("get_memory", c_void_p, context)), True)
        started = time.perf_counter()
        if llama("decode", c_int32, context, llama("batch_get_one", Batch, tokens, count)):
            sys.exit("llama_decode failed.")
        logits = llama("get_logits_ith", POINTER(c_float), context, -1)[:VOCABULARY]
        return time.perf_counter() - started, logits

    seconds, logits = min(evaluate() for _ in range(ROUNDS))
    print(llama("print_system_info", c_char_p).decode())
    print("logits:", *(f"{logit:.4f}" for logit in logits))
    print("top token:", logits.index(max(logits)))
    print(f"speed: {count / seconds:.1f} tokens/s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
