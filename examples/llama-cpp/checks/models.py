"""Writes the GGUF models that the examples are tested with, using only the standard library.

models.py random OUTPUT                        a small Llama with random weights
models.py bert SAFETENSORS VOCABULARY OUTPUT   a BERT encoder, such as all-MiniLM-L6-v2
"""

import array
import json
import math
import random
import struct
import sys
from pathlib import Path

Tensors = dict[str, tuple[list[int], bytes]]  # the shape, fastest axis first, and F32 or F16 values
_TYPES = {int: (4, "<I"), float: (6, "<f")}
_BERT_NAMES = {
    "embeddings.word_embeddings": "token_embd",
    "embeddings.position_embeddings": "position_embd",
    "embeddings.token_type_embeddings": "token_types",
    "embeddings.LayerNorm": "token_embd_norm",
    "encoder.layer": "blk",
    "attention.self.query": "attn_q",
    "attention.self.key": "attn_k",
    "attention.self.value": "attn_v",
    "attention.output.dense": "attn_output",
    "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up",
    "output.dense": "ffn_down",
    "output.LayerNorm": "layer_output_norm",
}


def write_gguf(path: Path, settings: dict[str, object], tensors: Tensors) -> None:
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
    header += b"".join(_text(key) + b"".join(_typed(value)) for key, value in settings.items())
    offset = 0
    for name, (shape, data) in tensors.items():
        is_half = len(data) == 2 * math.prod(shape)
        header += _text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, is_half, offset)
        offset += len(data) + -len(data) % 32
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for block in (header, *(data for _, data in tensors.values())):
            file.write(block + bytes(-len(block) % 32))


def random_llama(path: Path, layers: int = 2, width: int = 128) -> None:
    generator, tokens = random.Random(1), ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    small = bytes(byte & 0x87 | 0x20 for byte in range(256))  # an F16's high byte, for sizes from 1/128 to 1/32

    def matrix(columns: int, rows: int) -> tuple[list[int], bytes]:
        data = bytearray(generator.randbytes(2 * columns * rows))
        data[1::2] = data[1::2].translate(small)
        return [columns, rows], bytes(data)

    ones = [width], struct.pack("<f", 1) * width
    tensors = {"token_embd": matrix(width, len(tokens)), "output": matrix(width, len(tokens)), "output_norm": ones}
    for layer in range(layers):
        block = {f"attn_{name}": matrix(width, width) for name in ("q", "k", "v", "output")}
        block |= {"ffn_gate": matrix(width, 4 * width), "ffn_up": matrix(width, 4 * width)}
        block |= {"ffn_down": matrix(4 * width, width), "attn_norm": ones, "ffn_norm": ones}
        tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in block.items()}
    settings = _shape("llama", layers, width, 4 * width, width // 64) | {
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
    }
    write_gguf(path, settings, {f"{name}.weight": tensor for name, tensor in tensors.items()})


def convert_bert(weights: Path, vocabulary: Path, path: Path) -> None:
    data = weights.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors: Tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if entry.get("dtype") == "F32" and not name.startswith("pooler"):
            for theirs, ours in _BERT_NAMES.items():
                name = name.replace(theirs, ours)
            values = data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]
            if len(entry["shape"]) == 2 and name.startswith(("blk", "token_embd")):
                values = struct.pack(f"<{len(values) // 4}e", *array.array("f", values))
            tensors[name] = entry["shape"][::-1], values
    width, inner = tensors["blk.0.ffn_up.weight"][0]
    words = vocabulary.read_text("utf-8").split("\n")[:-1]
    settings = _shape("bert", sum(name.endswith("ffn_up.weight") for name in tensors), width, inner, 12) | {
        "bert.attention.layer_norm_epsilon": 1e-12,
        "tokenizer.ggml.model": "bert",
        "tokenizer.ggml.token_type_count": 2,
        "tokenizer.ggml.tokens": [w[2:] if w[:2] == "##" else w if w[0] + w[-1] == "[]" else f"▁{w}" for w in words],
    }
    write_gguf(path, settings, tensors)


def _shape(architecture: str, layers: int, width: int, inner: int, heads: int) -> dict[str, object]:
    sizes = {"block_count": layers, "embedding_length": width, "feed_forward_length": inner}
    sizes |= {"attention.head_count": heads, "context_length": 512}
    return {"general.architecture": architecture, **{f"{architecture}.{key}": size for key, size in sizes.items()}}


def _typed(value: object) -> tuple[bytes, bytes]:
    if isinstance(value, list):
        return struct.pack("<I", 9), struct.pack("<IQ", 8, len(value)) + b"".join(map(_text, value))
    if isinstance(value, str):
        return struct.pack("<I", 8), _text(value)
    code, layout = _TYPES[type(value)]
    return struct.pack("<I", code), struct.pack(layout, value)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


if __name__ == "__main__":
    {"random": random_llama, "bert": convert_bert}[sys.argv[1]](*map(Path, sys.argv[2:]))
