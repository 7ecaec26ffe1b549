"""Sentence vectors from an ONNX model, whose files come from the Hugging Face hub, a folder or the store."""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, PrivateAttr

from stereostore.errors import SetupError

Fetch = Callable[[str], Path]
"""Gives a local copy of a folder of the store's files, from its relative path."""

MODEL, TOKENIZER = "model.onnx", "tokenizer.json"
MODEL_PLACES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", MODEL)
"""Where a repository or folder may hold its model. A quantised one is preferred, as it is twice as fast."""
MAX_TOKENS = 128
"""The length of text on which the small sentence encoders were trained."""
CHOICES = (
    "Set `encoder` to a hub name with ONNX files, to a folder that holds model.onnx and tokenizer.json, "
    "or to `none`, which needs no download."
)

_RUNNERS: dict[str, Callable[[str], np.ndarray]] = {}
"""The models that this process has opened, by digest."""


class SentenceModel(BaseModel):
    """A sentence encoder as a definition records it. The digest of its files identifies it, wherever they lie."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    revision: str | None
    """The hub's commit; None for a folder."""
    digest: str

    _locate: Callable[[], Path] | None = PrivateAttr(None)
    _remembered: dict[str, np.ndarray] = PrivateAttr(default_factory=dict)

    def model_post_init(self, context: dict[str, Fetch] | None, /) -> None:
        if context:
            self._locate = partial(context["fetch"], self.relative_folder)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SentenceModel) and self.digest == other.digest

    @property
    def relative_folder(self) -> str:
        """Its place among a store's files, or in a bundle."""
        return f"encoders/{self.digest}"

    @property
    def folder(self) -> Path:
        """A local folder with its files."""
        return self._locate() if self._locate else _local_copy(self.digest)

    def encode(self, texts: Sequence[str], remember: bool = False) -> np.ndarray:
        """Turn one or more texts into vectors, on as many threads as Arrow uses: one, in a Spark task.

        Args:
            texts: Plain texts. Each is a batch of its own, because a quantised model scales by the whole batch.
            remember: Keep these vectors, so that the night need not encode discovery's sample again.

        Returns:
            A float32 array of (texts, dimensions), neither centred nor of unit length.
        """
        if self.digest not in _RUNNERS:
            _RUNNERS[self.digest] = _open(self.folder, self.digest)
        known, run = self._remembered, _RUNNERS[self.digest]
        fresh = [text for text in dict.fromkeys(texts) if text not in known]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            found = dict(zip(fresh, (pool.map if len(fresh) > 1 else map)(run, fresh), strict=True))
        if remember:
            known.update(found)
        return np.stack([found[text] if text in found else known[text] for text in texts])


def load(name: str) -> SentenceModel:
    """Find a sentence encoder, and download it if need be.

    Args:
        name: A folder, or a name on the Hugging Face hub, which may end in `@revision`.

    Returns:
        The model, whose files now have a copy in the hub client's cache.
    """
    revision, files = (None, files_in(Path(name))) if Path(name).is_dir() else _download(name)
    model = SentenceModel(revision=revision, digest=digest_of(files))
    for file, source in files.items():
        if not (target := model.folder / file).exists():
            Path(shutil.copyfile(source, f"{target}.{os.getpid()}")).replace(target)
    return model


def files_in(folder: Path) -> dict[str, Path]:
    """The model and the tokenizer that a folder holds."""
    models = [folder / place for place in MODEL_PLACES if (folder / place).is_file()]
    if not models or not (folder / TOKENIZER).is_file():
        raise SetupError(f"There is no sentence encoder in {folder}. {CHOICES}")
    return {MODEL: models[0], TOKENIZER: folder / TOKENIZER}


def digest_of(files: dict[str, Path]) -> str:
    """A short hash of an encoder's files."""
    digest = hashlib.sha256()
    for file in MODEL, TOKENIZER:
        digest.update(files[file].read_bytes())
    return digest.hexdigest()[:16]


def _local_copy(digest: str) -> Path:
    from huggingface_hub import cached_assets_path

    return cached_assets_path("stereostore", "encoders", digest)


def _download(name: str) -> tuple[str, dict[str, Path]]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    repository, _, revision = name.partition("@")
    try:
        snapshot = Path(hf_hub_download(repository, TOKENIZER, revision=revision or None)).parent
        for place in MODEL_PLACES:
            try:
                hf_hub_download(repository, place, revision=snapshot.name)
                break
            except EntryNotFoundError:
                continue
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise SetupError(
            f"The sentence encoder {name!r} is no folder, and could not be downloaded: the Hugging Face hub does "
            f"not have it, or there is no network ({type(error).__name__}). {CHOICES}"
        ) from error
    return snapshot.name, files_in(snapshot)


def _open(folder: Path, digest: str) -> Callable[[str], np.ndarray]:
    """A function from a text to its vector: the model's own pooled output, or else the mean over the tokens."""
    import onnxruntime
    from tokenizers import Tokenizer

    files = {file: folder / file for file in (MODEL, TOKENIZER)}
    if not all(map(Path.is_file, files.values())) or digest_of(files) != digest:
        raise SetupError(f"The definition's sentence encoder in {folder} is absent or damaged. Restore that folder.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Without this, the sums of a quantised model overflow on older x86 processors, which then give other vectors.
    options.add_session_config_entry("session.x64quantprecision", "1")
    try:
        session = onnxruntime.InferenceSession(files[MODEL], options, providers=["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(str(files[TOKENIZER]))
    except Exception as error:  # neither library has an error class of its own to catch
        raise SetupError(f"The sentence encoder cannot be opened: {error}. {CHOICES}") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    inputs, outputs = [one.name for one in session.get_inputs()], [one.name for one in session.get_outputs()]
    output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def run(text: str) -> np.ndarray:
        ids = np.array([tokenizer.encode(text).ids or [0]], np.int64)
        feed: dict[str, Any] = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        (found,) = session.run([output], {name: feed[name] for name in inputs})[0]
        return np.atleast_2d(found).mean(axis=0, dtype=np.float32)

    return run
