"""A copy of a large model's weights at 6.5 bits each, made once and kept in the user's cache.

mistral.rs can quantize as it loads, but it then holds all of the original weights in memory as
well as the result. Here they are converted a little at a time, into its own format, UQFF:
https://ericlbuehler.github.io/mistral.rs/reference/uqff-format/
"""

import ctypes
import fcntl
import hashlib
import json
import math
import mmap
import os
import shutil
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from senate.models.seam import Json

# In these, every matrix is a plain linear layer or an embedding, stored under its layer's name.
_ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3"}
_UQFF_VERSION = {"major": 1, "minor": 2, "patch": 0}
# UQFF's numbers for GGML's family of block formats, and for Q6_K among them.
_GGML, _Q6_K = 0, 14
_BLOCK_WEIGHTS, _BLOCK_BYTES = 256, 210
# A whole number of blocks, and few enough that the arithmetic stays in the processor's cache.
_READ_BYTES = 1 << 19
_FLOATS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_SHARD = "q6k-0.uqff"


class _Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    size: int  # in bytes
    pieces: Iterable[bytes]


def cached_copy(folder: Path, config: Json) -> Path | None:
    """The UQFF file, or None if this model cannot be converted or the cache cannot be written."""
    if config.get("model_type") not in _ARCHITECTURES:
        return None
    files = sorted(folder.glob("model*.safetensors"))
    tensors = {name: tensor for file in files for name, tensor in _read(file)}
    matrices = [tensor for tensor in tensors.values() if len(tensor.shape) > 1]
    if not matrices or any(m.dtype not in _FLOATS or m.shape[1] % _BLOCK_WEIGHTS for m in matrices):
        return None
    home = platformdirs.user_cache_path("senate") / "models" / _digest(folder.resolve())
    copy = home / _digest([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files])
    try:
        home.mkdir(parents=True, exist_ok=True)
        with (home / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not copy.exists():
                _replace_copies(copy, tensors)
    except OSError:
        return None
    return copy / _SHARD


def release_pages(shard: Path) -> None:
    """mistral.rs copies the weights out of the file, but keeps it mapped, and so in memory."""
    if sys.platform != "linux":
        return
    for mapping in Path("/proc/self/maps").read_bytes().splitlines():
        if mapping.endswith(bytes(shard.resolve())):
            start, end = (int(address, 16) for address in mapping.split()[0].split(b"-"))
            span = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
            ctypes.CDLL(None).madvise(*span, mmap.MADV_DONTNEED)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _replace_copies(copy: Path, tensors: dict[str, _Tensor]) -> None:
    """Any other copy beside this one is of weights that have since changed, or is unfinished."""
    for old in filter(Path.is_dir, copy.parent.iterdir()):
        shutil.rmtree(old)
    shard = {f"uqff.version.{part}": _integers(n) for part, n in _UQFF_VERSION.items()}
    residual = {}
    for name, tensor in tensors.items():
        if len(tensor.shape) > 1:
            shard |= _quantized_layer(name, tensor)
        elif name.endswith(".bias"):
            # mistral.rs adds a bias as it is stored, so it must have the type of the activations.
            floats = (_to_floats(piece, tensor.dtype).tobytes() for piece in tensor.pieces)
            shard[name] = _Tensor("F32", tensor.shape, 4 * math.prod(tensor.shape), floats)
        else:
            residual[name] = tensor
    draft = copy.with_name("draft")
    draft.mkdir()
    try:
        _write(draft / _SHARD, shard)
        _write(draft / "residual.safetensors", residual)
        draft.rename(copy)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _quantized_layer(name: str, matrix: _Tensor) -> dict[str, _Tensor]:
    size = math.prod(matrix.shape) // _BLOCK_WEIGHTS * _BLOCK_BYTES
    blocks = (to_q6_k(_to_floats(piece, matrix.dtype)) for piece in matrix.pieces)
    return {
        name: _Tensor("U8", [size], size, blocks),
        f"{name}.format": _Tensor("U8", [], 1, [bytes([_GGML])]),
        f"{name}.dtype": _integers(_Q6_K),
        f"{name}.shape": _integers(matrix.shape),
    }


def _integers(value: int | list[int]) -> _Tensor:
    array = np.array(value, "<u4")
    return _Tensor("U32", list(array.shape), array.nbytes, [array.tobytes()])


def _to_floats(data: bytes, dtype: str) -> Any:
    stored = np.frombuffer(data, _FLOATS[dtype])
    # A bfloat16 is the upper half of a float32.
    return (stored.astype("<u4") << 16).view("<f4") if dtype == "BF16" else stored.astype("<f4")


def to_q6_k(weights: Any) -> bytes:
    """GGML's Q6_K: a weight is its block's scale, times its group's 8-bit factor, times 6 bits."""
    groups = weights.reshape(-1, 16, 16)
    # Six bits run from -32 to 31, so a group's largest weight is made -32, whatever its sign.
    steps = np.take_along_axis(groups, np.abs(groups).argmax(2, keepdims=True), 2) / -32
    scales = (np.abs(steps).max(1, keepdims=True) / 127).astype("<f2")
    factors = _multiples(steps, scales.astype("<f4"), 127)
    levels = (_multiples(groups, factors * scales, 31) + 32).astype("u1").reshape(-1, 2, 4, 32)
    # Each half of a block is four runs of 32 weights, whose low and high bits are packed apart.
    low = levels[:, :, :2] & 15 | levels[:, :, 2:] << 4
    high = sum(levels[:, :, run] >> 4 << 2 * run for run in range(4))
    fields: list[Any] = [low, high, factors.astype("i1"), scales]
    return np.hstack([field.reshape(len(groups), -1).view("u1") for field in fields]).tobytes()


def _multiples(values: Any, unit: Any, most: int) -> Any:
    return np.rint(values / np.where(unit, unit, 1)).clip(-most - 1, most)


def _read(path: Path) -> Iterator[tuple[str, _Tensor]]:
    """A safetensors file is the length of its JSON header, the header, and the tensors' bytes."""
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = (8 + length + offset for offset in entry["data_offsets"])
        if end > path.stat().st_size:
            raise ValueError(f"{path} is cut short")
        yield name, _Tensor(entry["dtype"], entry["shape"], end - start, _pieces(path, start, end))


def _pieces(path: Path, start: int, end: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for position in range(start, end, _READ_BYTES):
            yield file.read(min(_READ_BYTES, end - position))


def _write(path: Path, tensors: dict[str, _Tensor]) -> None:
    entries, end = {}, 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.size
        entries[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for tensor in tensors.values():
            file.writelines(tensor.pieces)
        # A copy that a power cut left incomplete must not be found under its final name.
        file.flush()
        os.fsync(file.fileno())
