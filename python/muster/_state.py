"""State that commits with a round. It crosses as tensors and one text of JSON, so nothing is pickled."""

from __future__ import annotations

import hashlib
import json
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from muster._arrays import Stored, is_array, store
from muster._link import Link, MisuseError
from muster._memory import SharedFile

STATE_FORMAT = 1
STRUCTURE = "structure"
COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}


def encode(value: Any, tensors: dict[str, Stored], path: str) -> Any:
    """A plain value stands for itself, and any other is a pair of its kind and its contents."""
    if is_array(value) or isinstance(value, (bytes, np.generic)):
        kind = "bytes" if isinstance(value, bytes) else "number" if isinstance(value, np.generic) else "array"
        name = str(len(tensors))
        tensors[name] = store(path, np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value)
        return ["torch" if hasattr(value, "detach") else kind, name]
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, Mapping):
        pairs = [[encode(key, tensors, path), encode(item, tensors, f"{path}[{key!r}]")] for key, item in value.items()]
        return ["dict", pairs]
    for kind, collection in COLLECTIONS.items():
        if isinstance(value, collection):
            return [kind, [encode(item, tensors, f"{path}[{place}]") for place, item in enumerate(value)]]
    raise MisuseError(
        f"{path} is a {type(value).__name__}; state can hold tensors, arrays, numbers, text, and lists and "
        "dictionaries of those, so save an object's state_dict()"
    )


def decode(node: Any, tensors: dict[str, Stored]) -> Any:
    if not isinstance(node, list):
        return node
    kind, contents = node
    if kind == "dict":
        return {decode(key, tensors): decode(item, tensors) for key, item in contents}
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](decode(item, tensors) for item in contents)
    own = Stored(tensors[contents].dtype, tensors[contents].array.copy())
    if kind == "torch":
        return own.tensor()
    return own.array.tobytes() if kind == "bytes" else own.values()[()] if kind == "number" else own.values()


class State:
    """It has named parts, so that a framework's patch and the script itself keep out of each other's way."""

    def __init__(self, link: Link, folder: Path = Path()) -> None:
        """Only folder() needs the `folder`."""
        self._link = link
        self._folder = folder
        self._unsent: dict[str, SharedFile] = {}
        # The saving that the folder was last the same as, and its digest. None until the script asks for the folder.
        self._folder_id: int | None = None
        self._folder_digest = b""

    def load(self, part: str) -> Any:
        return self._fetch(part, 0)[1]

    def _fetch(self, part: str, has: int) -> tuple[int, Any]:
        memory = SharedFile()
        reply = self._link.ask("load", memory.descriptor, part=part, has=has)
        if reply["size"] == 0:
            return reply["id"], None
        tensors = memory.read(reply["size"])
        saved = json.loads(tensors[STRUCTURE].array.tobytes())
        if saved["format"] > STATE_FORMAT:
            raise MisuseError("the script's state was saved by a later Muster")
        return reply["id"], decode(saved["state"], tensors)

    def save(self, part: str, value: Any) -> None:
        """Copies it now, and sends it with the task's result."""
        tensors: dict[str, Stored] = {}
        text = json.dumps({"format": STATE_FORMAT, "state": encode(value, tensors, "the state")})
        self._unsent[part] = SharedFile()
        self._unsent[part].write({**tensors, STRUCTURE: store(STRUCTURE, np.frombuffer(text.encode(), np.uint8))})

    def folder(self) -> Path:
        saved, files = self._fetch("files", self._folder_id or 0)
        if saved != self._folder_id:
            if self._folder.exists():
                shutil.rmtree(self._folder)
            self._folder.mkdir(parents=True)
            for name, contents in (files or {}).items():
                (self._folder / name).mkdir() if contents is None else (self._folder / name).write_bytes(contents)
            self._folder_id, self._folder_digest = saved, digest_of(files or {})
        return self._folder

    def _save_folder(self) -> None:
        files = {}
        for path in sorted(self._folder.rglob("*")):
            name = str(path.relative_to(self._folder))
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise MisuseError(f"state_dir() can keep only files and folders, and {name} is neither")
            files[name] = None if path.is_dir() else path.read_bytes()
        if (digest := digest_of(files)) != self._folder_digest:
            self._folder_digest = digest
            self.save("files", files)

    def send(self) -> None:
        if self._folder_id is not None:
            self._save_folder()
        for part, memory in self._unsent.items():
            saving = 1 + secrets.randbits(52)
            self._link.send("save", memory.descriptor, part=part, id=saving)
            if part == "files":
                self._folder_id = saving
        self._unsent = {}


def digest_of(files: Mapping[str, bytes | None]) -> bytes:
    sums = {
        name: None if contents is None else hashlib.sha256(contents).hexdigest() for name, contents in files.items()
    }
    return hashlib.sha256(json.dumps(sums).encode()).digest()
