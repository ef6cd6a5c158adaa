"""Who can read a file, so that what is derived from it is open to no one else.

An audience is EVERYONE, the id of a group whose members can all read, or OWNER where neither is certain.
"""

import contextlib
import errno
import functools
import os
import stat
import struct
from collections.abc import Iterable
from typing import Union

EVERYONE, OWNER = -1, -2

_POSIX_ACL, _NFS4_ACL = "system.posix_acl_access", "system.nfs4_acl"
_ACL_USER, _ACL_GROUP_OBJ, _ACL_GROUP = 2, 4, 8
_ACE_DENY, _ACE_READ, _ACE_EXECUTE = 1, 0x1, 0x20

Name = Union[str, bytes]  # noqa: UP007, since a job's Python 3.9 may load this module


def narrowest(audiences: Iterable[int]) -> int:
    """The intersection of the audiences."""
    limited = set(audiences) - {EVERYONE}
    return OWNER if len(limited) > 1 else min(limited, default=EVERYONE)


def _acls(path: Name | int) -> dict[str, bytes]:
    try:
        return {name: os.getxattr(path, name) for name in os.listxattr(path) if name in (_POSIX_ACL, _NFS4_ACL)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


def _keeps_someone_out(acls: dict[str, bytes], access: int) -> bool:
    """An ACL that is cut short may."""
    if len(posix := acls.get(_POSIX_ACL, b"")[4:]) % 8:
        return True
    entries = struct.iter_unpack("<HHI", posix)
    if any(tag in (_ACL_USER, _ACL_GROUP_OBJ, _ACL_GROUP) and access & ~allowed for tag, allowed, _ in entries):
        return True
    needed = (_ACE_READ if access & os.R_OK else 0) | (_ACE_EXECUTE if access & os.X_OK else 0)
    rest = acls.get(_NFS4_ACL, b"")[4:]
    while len(rest) >= 16:
        kind, _, mask, name_length = struct.unpack_from(">4I", rest)
        if kind == _ACE_DENY and mask & needed:
            return True
        rest = rest[16 + name_length + -name_length % 4 :]
    return bool(rest)


def _granted(path: bytes, status: os.stat_result, access: int) -> int:
    if access & ~(status.st_mode >> 3) or _keeps_someone_out(_acls(path), access):
        return OWNER
    return status.st_gid if access & ~status.st_mode else EVERYONE


class Audiences:
    """Audiences of paths, cached by folder. File names are private too, so folders from `top` down must be listable."""

    def __init__(self, top: bytes = b"") -> None:
        self._top = top
        self.of_folder = functools.cache(self._of_folder)

    def _of_folder(self, path: bytes) -> int:
        if not path.startswith(b"/"):  # a URL
            return OWNER
        above = EVERYONE if (parent := os.path.dirname(path)) == path else self.of_folder(parent)
        if above == OWNER:
            return OWNER
        access = os.R_OK | os.X_OK if self._top and os.path.join(path, b"").startswith(self._top) else os.X_OK
        try:
            if stat.S_ISLNK((status := os.lstat(path)).st_mode):
                status = os.stat(path)
                above = narrowest([above, self.of_folder(os.path.realpath(path))])
            return narrowest([above, _granted(path, status, access)])
        except OSError:
            return OWNER

    def of_file(self, path: bytes, status: os.stat_result | None = None) -> int:
        """`status` is that of lstat, if the caller has it."""
        above = self.of_folder(os.path.dirname(path))
        if above == OWNER:
            return OWNER
        try:
            status = status or os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return narrowest([above, self.of_file(os.path.realpath(path, strict=True))])
            return narrowest([above, _granted(path, status, os.R_OK)])
        except OSError:
            return OWNER


def audience_of(files: Iterable[str]) -> int:
    audiences = Audiences()
    return narrowest(audiences.of_file(os.path.realpath(os.fsencode(file))) for file in files)


def _permitted_bits(status: os.stat_result, acls: dict[str, bytes], audience: int) -> int:
    """The mode bits that the audience permits. With an ACL, the group bits also apply to everyone that it names."""
    return 0o777 if audience == EVERYONE else 0o770 if audience == status.st_gid and _POSIX_ACL not in acls else 0o700


def restrict(file: str | int, audience: int) -> None:
    """Shut out those who are not in the audience."""
    status = os.stat(file)
    mode = status.st_mode & _permitted_bits(status, _acls(file), audience)
    if stat.S_ISREG(status.st_mode) and mode != status.st_mode & 0o777:
        os.chmod(file, mode)


def copy_permissions(old: str, new: int, audience: int) -> None:
    """Copy owner, mode and ACL, narrowed to `audience`. If the group or ACL cannot be set, `new` keeps its mode."""
    status, acls = os.stat(old), _acls(old)
    mode = status.st_mode & _permitted_bits(status, acls, audience)
    with contextlib.suppress(OSError):
        if os.fstat(new).st_gid != status.st_gid:
            os.chown(new, -1, status.st_gid)
        if _POSIX_ACL in _acls(new):  # from the folder's default ACL
            os.removexattr(new, _POSIX_ACL)
        for name, acl in acls.items() if audience == EVERYONE else ():
            os.setxattr(new, name, acl)
        os.chmod(new, mode)
        os.chown(new, status.st_uid, -1)  # which only root may
