"""Files that may be compressed, which their first bytes show."""

import bz2
import gzip
import lzma
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ENDINGS = (".gz", ".bz2", ".xz")
START = 1 << 16  # the characters at a file's start, in which it shows what it is


def opener_of(path: Path) -> Callable[..., IO[Any]]:
    with open(path, "rb") as file:
        start = file.read(max(map(len, OPENERS)))
    return next((opener for magic, opener in OPENERS.items() if start.startswith(magic)), open)


def plain_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in ENDINGS else path.name


def read_text(path: Path, size: int = -1) -> str:
    with opener_of(path)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        return str(file.read(size))


def files_named(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for ending in ("", *ENDINGS) for path in folder.glob(pattern + ending))


def _unpack(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    opener = opener_of(path)
    if opener is open:
        target.symlink_to(path.resolve())
        return
    with opener(path, "rb") as packed, open(target, "wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)


def plain(path: Path, scratch: Path) -> Path:
    """For other packages: the file or folder itself, or a copy in `scratch` with nothing compressed."""
    if not path.is_dir():
        if opener_of(path) is open and plain_name(path) == path.name:
            return path
        copy = Path(tempfile.mkdtemp(dir=scratch), plain_name(path))
        _unpack(path, copy)
        return copy
    members = [member for member in path.rglob("*") if member.is_file()]
    if all(plain_name(member) == member.name for member in members):
        return path
    copy = Path(tempfile.mkdtemp(dir=scratch))
    for member in sorted(members):
        target = copy / member.relative_to(path).with_name(plain_name(member))
        if not target.exists():
            _unpack(member, target)
    return copy
