"""A pretrained sentence encoder, run by ONNX Runtime. Only `find_encoder` ever downloads."""

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from statquery.errors import StatqueryError, shown
from statquery.parallel import thread_map
from statquery.progress import advance

# English, 23 MB in 8 bits, and several hundred texts a second on one core.
DEFAULT = "Xenova/all-MiniLM-L6-v2"
NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
TOKENIZER, POOLING = "tokenizer.json", "1_Pooling/config.json"
FOLDER_VARIABLE, CACHE_VARIABLE = "STATQUERY_ENCODER", "STATQUERY_CACHE"
MAX_TOKENS = 256  # of one text; sentence encoders are rarely trained on more
_TRUNCATION = {
    "max_length": MAX_TOKENS, "direction": "Right", "strategy": "LongestFirst", "stride": 0,
}  # fmt: skip
STEP = 256  # texts between two writes to the cache
CACHED_KILOBYTES, CACHED_TEXTS = 200_000, 1_000_000  # without a folder: in memory, and in all


@dataclass(frozen=True)
class Encoder:
    """Where an encoder's files are, and their SHA-256. `revision` is empty for a folder."""

    name: str
    revision: str
    network: str
    first_token: bool  # whether a text's vector is its first token's, and not the mean
    checksum: str = ""
    size: int = 0

    def embed(self, texts: Sequence[str], threads: int | None = None) -> np.ndarray:
        """A float32 row of length 1 for each text, and zeros for an empty one."""
        runner = _runner(self, os.environ.get(FOLDER_VARIABLE, ""), os.getpid())
        cache = _cache(os.environ.get(CACHE_VARIABLE, ""), os.getpid())
        salt, out = f"{self.checksum}{self.first_token}", np.zeros((len(texts), self.size), "f4")
        for start in range(0, len(texts), STEP):
            advance("Embedding texts", start / len(texts))
            rows = [i for i in range(start, min(start + STEP, len(texts))) if texts[i].strip()]
            keys = [hashlib.sha256((salt + texts[i]).encode()).digest()[:16] for i in rows]
            with cache.lock:
                known = cache.read(keys, 4 * self.size)
                new = {key: texts[i] for key, i in zip(keys, rows, strict=True) if key not in known}
                found = dict(zip(new, thread_map(runner, [*new.values()], threads), strict=True))
                cache.write(found)
            vectors = b"".join(map((known | found).__getitem__, keys))
            out[rows] = np.frombuffer(vectors, "<f4").reshape(-1, self.size)
        return out


def find_encoder(embed: Any) -> Encoder | None:
    """The encoder that `embed=` names. One on the Hugging Face hub is downloaded if need be."""
    if embed is None or embed is False:
        return None
    if not (embed is True or (isinstance(embed, str | os.PathLike) and str(embed))):
        raise StatqueryError(f"embed={shown(embed)} must be True, a hub name or a folder.")
    _check_installed()
    name = DEFAULT if embed is True else str(embed)
    folder = Path(name).expanduser()
    on_hub = not (folder.is_dir() or folder.is_absolute() or isinstance(embed, os.PathLike))

    def fetch(file: str) -> Path | None:
        if on_hub:
            return _from_hub(name, file)
        return folder / file if (folder / file).is_file() else None

    advance("Finding the encoder")
    tokenizer = fetch(TOKENIZER)
    network = next(filter(fetch, NETWORKS), None) if tokenizer else None
    if tokenizer is None or network is None:
        raise StatqueryError(
            f"Found no encoder {name!r}. Pass a folder, or a name on the Hugging Face hub if that "
            f"can be reached, which has {TOKENIZER} and onnx/model.onnx."
        )
    try:
        pooling = json.loads(path.read_bytes()) if (path := fetch(POOLING)) else {}
        first_token = bool(pooling.get("pooling_mode_cls_token"))
    except (ValueError, AttributeError) as error:
        raise StatqueryError(f"{POOLING} of {name!r} is no JSON object. Replace it.") from error
    where = (name, tokenizer.parent.name) if on_hub else (str(folder.resolve()), "")
    encoder = Encoder(*where, network, first_token)
    runner = _Runner(encoder, tokenizer.parent)
    return replace(encoder, checksum=runner.checksum, size=runner.size)


def _check_installed() -> None:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise StatqueryError(
            "An encoder needs statquery's extra 'text'. Install statquery[text], on Python 3.14."
        )


def _from_hub(name: str, file: str, **options: Any) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, **options))
    except OSError, ValueError:
        return None


@lru_cache(2)
def _runner(encoder: Encoder, folder: str, process: int) -> _Runner:
    """From files that are on this machine already."""
    _check_installed()
    if not folder and encoder.revision:
        kept = _from_hub(encoder.name, TOKENIZER, revision=encoder.revision, local_files_only=True)
        folder = str(kept.parent) if kept else ""
    root = Path(folder or encoder.name).expanduser()
    if not all((root / file).is_file() for file in (TOKENIZER, encoder.network)):
        files = f"{TOKENIZER} {encoder.network}"
        get = f"hf download {encoder.name} {files} --revision {encoder.revision}"
        raise StatqueryError(
            f"The model needs the encoder {encoder.name!r}, which is missing here. "
            + (f"Run {get!r}, or set" if encoder.revision else "Set")
            + f" {FOLDER_VARIABLE} to a folder with its {TOKENIZER} and {encoder.network}."
        )
    return _Runner(encoder, root)


class _Runner:
    """Embeds one text at a time, since in 8 bits a vector would depend on the rest of its batch."""

    def __init__(self, encoder: Encoder, root: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer, network = ((root / file).read_bytes() for file in (TOKENIZER, encoder.network))
        digest = hashlib.sha256(tokenizer)
        digest.update(network)
        self.checksum, self._first_token = digest.hexdigest(), encoder.first_token
        differs = StatqueryError(
            f"The encoder in {str(root)!r} differs from the one that the model was fitted with. "
            f"Set {FOLDER_VARIABLE} to a folder with that one, or fit again."
        )
        if encoder.checksum not in ("", self.checksum):
            raise differs
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            # Versions 0 and 1 of the library share only the JSON, and version 1 compiles it.
            settings = json.loads(tokenizer) | {"padding": None, "truncation": _TRUNCATION}
            own: Any = Tokenizer.from_str(json.dumps(settings))
            self._tokenizer = own.compile() if hasattr(own, "compile") else own
            self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            self.size = len(self("a " * MAX_TOKENS)) // 4
        except Exception as error:  # neither library has a base class of its own
            raise StatqueryError(
                f"Cannot run the encoder in {str(root)!r}: {shown(error)}. Pass a sentence encoder."
            ) from error
        if encoder.size not in (0, self.size):
            raise differs

    def __call__(self, text: str) -> bytes:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        output = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        tokens = np.atleast_2d(output)  # some networks pool by themselves
        vector = tokens[0] if self._first_token else tokens.mean(axis=0)
        return (vector / (np.linalg.norm(vector) or 1)).astype("<f4").tobytes()


class _Cache:
    """Vectors by the hash of their text. Without a folder, SQLite keeps them in memory, and
    spills to a nameless file."""

    def __init__(self, folder: str, process: int) -> None:
        self.lock, self._folder = threading.Lock(), folder
        self._database: Any = None

    def read(self, keys: Sequence[bytes], size: int) -> dict[bytes, bytes]:
        marks = ", ".join("?" * len(keys))
        query = f"SELECT key, vector FROM vectors WHERE key IN ({marks}) AND length(vector) = ?"
        return dict(self._run(query, [*keys, size]))

    def write(self, vectors: dict[bytes, bytes]) -> None:
        if vectors:
            marks = ", ".join(["(?, ?)"] * len(vectors))
            self._run(f"REPLACE INTO vectors VALUES {marks}", sum(vectors.items(), ()))
        if vectors and not self._folder:
            self._run("DELETE FROM vectors WHERE rowid <= last_insert_rowid() - ?", [CACHED_TEXTS])

    def _run(self, statement: str, values: Sequence[Any]) -> list[Any]:
        try:
            self._database = self._database or self._open()
            return self._database.execute(statement, values).fetchall()
        except (OSError, sqlite3.Error) as error:
            raise StatqueryError(
                f"Cannot cache embeddings in {self._folder or 'a temporary file'!r}: {error}. "
                f"Set {CACHE_VARIABLE} to an empty folder with room."
            ) from error

    def _open(self) -> sqlite3.Connection:
        path: Any = self._folder and Path(self._folder).expanduser() / "embeddings.sqlite"
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        database.execute(f"PRAGMA cache_size = -{CACHED_KILOBYTES}")
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
        return database


_cache = lru_cache(1)(_Cache)
