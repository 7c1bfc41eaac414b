"""Writing a file without risk to an older one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cflstat._base.errors import CflstatError

PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise CflstatError(f"Give a file's path as text, not a {type(path).__name__}.")
    return Path(path).expanduser().resolve()


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A draft that takes the place of `path` only once it is whole."""
    target = as_path(path)
    draft = target.parent / f".{uuid.uuid4().hex}.cflstat-draft"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device")
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise CflstatError(
            f"Cannot save to {str(path)!r}: {error.strerror or error}. Choose a file name in a"
            " folder that exists and has room."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()
