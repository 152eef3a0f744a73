"""Whether a folder is on this machine's own disk."""

from pathlib import Path

import psutil

_SHARED = ("fuse", "nfs", "cifs", "smb", "9p", "virtiofs", "ceph", "lustre", "glusterfs")


def is_shared_storage(folder: Path) -> bool:
    """A Space's storage bucket is such a mount."""
    folder = folder.resolve()
    mounts = [one for one in psutil.disk_partitions(all=True) if folder.is_relative_to(one.mountpoint)]
    nearest = max(reversed(mounts), key=lambda one: len(one.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(_SHARED)
