"""Finding pretrained models. The hub is contacted only for a model that is not on this machine yet."""

import os
from pathlib import Path

from patray.artifacts import Location, fingerprint
from patray.errors import UsageError

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHTS = ["model*.safetensors", "pytorch_model*.bin"]


def portable_name(name: str) -> str:
    """A hub name as it is and a folder as an absolute path, so that it means the same to workers."""
    return str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name


def model_folder(name: str, weights: bool = True) -> str:
    """A local folder with the model that a hub name, path or URI stands for.

    Without `weights`, only the configuration and tokenizer are sure to be there: a quick check of the name.
    """
    if "://" in name:
        folder = _mirror(Location.of(name))
    elif Path(name).expanduser().is_dir():
        folder = Path(portable_name(name))
    else:
        folder = _snapshot(name, weights)
    if not (folder / "config.json").exists():
        raise UsageError(f"unknown model '{name}': it has no config.json")
    return str(folder)


def model_identity(name: str) -> str:
    """Changes when the files behind a model's name do."""
    if "://" not in name and not Path(name).expanduser().is_dir():
        return f"{name}@{Path(model_folder(name, weights=False)).name}"
    files = Location.of(name).list()
    return fingerprint([(info.base_name, info.size, info.mtime_ns) for info in files if info.is_file])


def quiet_transformers() -> None:
    """Call before loading a model. It keeps transformers off the network and out of the progress output."""
    # By default, loading a model fetches compiled kernels from the hub and runs them.
    os.environ["USE_HUB_KERNELS"] = "NO"
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


def _snapshot(name: str, weights: bool) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    def has_weights(folder: Path) -> bool:
        return any(any(folder.glob(pattern)) for pattern in _WEIGHTS)

    try:
        cached = try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and (not weights or has_weights(Path(cached).parent)):
            return Path(cached).parent
        folder = Path(snapshot_download(name, allow_patterns=_SMALL_FILES))
        for pattern in _WEIGHTS:
            if weights and not has_weights(folder):
                snapshot_download(name, allow_patterns=[pattern], revision=folder.name)
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise UsageError(
            f"unknown model '{name}': it is no folder, and the Hugging Face hub did not supply it "
            f"({type(error).__name__}); check the name and the connection"
        ) from None
    return folder


def _mirror(source: Location) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    folder = cached_assets_path("patray", "models", fingerprint(source, [str(f) for f in source.list()]))
    with FileLock(folder / ".lock"):
        if not (folder / ".complete").exists():
            source.copy_folder(Location.of(folder))
            (folder / ".complete").touch()
    return folder
