"""Path rewriting for training code, which works without the preload library."""

import builtins
import ctypes
import functools
import os
import stat
from typing import IO, Any, TypeVar

from stager.installation import PRELOAD_LIBRARY, bundled
from stager.sources.objects.serving import check_objects, open_url, resolve_url
from stager.store.index import JOB_VARIABLE, Index, State, folder_name, manifest_key
from stager.store.scratch import own_place
from stager.util.errors import StagerError
from stager.util.paths import is_url

PathT = TypeVar("PathT", bound="str | bytes | os.PathLike[Any]")


def _attach(folder: str) -> Index | None:
    try:
        return Index(folder) if os.lstat(folder).st_uid == os.geteuid() else None
    except (StagerError, OSError):
        return None


_attach_once = functools.cache(_attach)


def job_index() -> Index | None:
    folder = os.environ.get(JOB_VARIABLE)
    return _attach_once(folder) if folder else None


@functools.cache
def _preloaded() -> bool:
    try:
        return bool(ctypes.CDLL(bundled(PRELOAD_LIBRARY), os.RTLD_NOLOAD))
    except (StagerError, OSError):
        return False


def _url(path: object) -> bytes | None:
    """The path as bytes if it is a URL. A `Path` never is, since it collapses the `//`."""
    if (isinstance(path, str) and "://" in path) or (isinstance(path, bytes) and b"://" in path):
        return url if is_url(url := os.fsencode(path)) else None
    return None


def _resolve(index: Index, path: PathT, count_miss: bool) -> PathT:
    url = _url(path)
    copy = resolve_url(index, url) if url else _resolve_file(index, os.fsencode(path), count_miss)
    if copy is None:
        return path
    if isinstance(path, str | bytes):
        return copy if isinstance(path, bytes) else os.fsdecode(copy)  # type: ignore[return-value]
    import pathlib  # not needed on the path to a job's start, and the caller has it loaded by now

    return pathlib.Path(os.fsdecode(copy))  # type: ignore[return-value]


def _resolve_file(index: Index, path: bytes, count_miss: bool) -> bytes | None:
    number = index.find(path)
    if number is not None and index.state(number) != State.OTHER_NAME:
        copy = index.pin(number)
    elif b"\0" not in path and (found := index.find_file(path)):
        number, copy = found.id, index.pin_found(found, path)
    else:
        if count_miss:
            index.note_unmatched_open(path)
        return None
    if copy is None and count_miss:
        index.count_miss(number)
    return copy


def _open_to_read(index: Index, path: str | bytes, flags: int) -> int:
    name = os.fsencode(path)
    number = index.find(name)
    if number is not None and index.state(number) != State.OTHER_NAME:
        copy = index.open(number, flags)
    elif (number is not None or index.expects_other_name(name)) and (found := index.find_file(name)):
        copy = index.open_found(found, flags)
    else:  # an unplanned file must cost no look-up of its own
        index.note_unmatched_open(name)
        source = os.open(path, flags)
        if (found := index.find_file(name, source)) and (copy := index.open_found(found, flags)) is not None:
            os.dup2(copy, source, inheritable=False)
            os.close(copy)
        return source
    return os.open(path, flags) if copy is None else copy


def _open_descriptor(index: Index, path: str | bytes, flags: int) -> int:
    if flags & os.O_ACCMODE == os.O_RDONLY:
        return _open_to_read(index, path, flags)
    descriptor = os.open(path, flags, 0o666)
    if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
        index.file_changes(status)
    return descriptor


def _open(index: Index | None, path: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> IO[Any]:
    if url := _url(path):
        return open_url(index, url, *arguments, **options)
    if index is not None and len(arguments) < 7 and options.get("opener") is None:
        options["opener"] = functools.partial(_open_descriptor, index)
    return builtins.open(path, *arguments, **options)  # type: ignore[no-any-return]


def resolve(path: PathT) -> PathT:
    """The local copy if it is there now, else `path` as given. Call it at each open, and only to read."""
    index = job_index()
    # The preload library counts the miss itself when the source is opened.
    return path if index is None else _resolve(index, path, count_miss=not _preloaded())


def open(path: Any, *arguments: Any, **options: Any) -> IO[Any]:
    """The built-in `open`, which reads from the local copy if there is one, and takes URLs too.

    Writes go to the source.
    """
    index = job_index()
    return _open(None if index is None or (_preloaded() and not _url(path)) else index, path, arguments, options)


class Resolver:
    """Reads the copies that `stager stage MANIFEST --dest DEST` made or is making.

    Making one counts as a job step: each copy is compared with its source again. It can be pickled for workers.
    """

    def __init__(self, manifest: str | os.PathLike[str], dest: str | os.PathLike[str]) -> None:
        manifest, dest = os.path.expanduser(manifest), os.path.expanduser(dest)
        self._folder = os.path.join(os.path.realpath(own_place(dest)), folder_name(manifest_key(manifest)))
        self._index = _attach(self._folder)
        if self._index is not None:
            self._index.begin_step()
            check_objects(self._index)

    def __getstate__(self) -> dict[str, Any]:
        return {"_folder": self._folder, "_index": None}

    def _attached(self) -> Index | None:
        self._index = self._index or _attach(self._folder)
        return self._index

    def resolve(self, path: PathT) -> PathT:
        """As `stager.resolve`."""
        index = self._attached()
        return path if index is None else _resolve(index, path, count_miss=True)

    __call__ = resolve

    def open(self, path: Any, *arguments: Any, **options: Any) -> IO[Any]:
        """As `stager.open`."""
        return _open(self._attached(), path, arguments, options)
