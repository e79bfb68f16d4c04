"""How many cores this process may really use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def allowed_cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([visible or 1, *cpu_quotas(Path("/"))])


def cpu_quotas(root: Path) -> Iterator[int]:
    """The quota of this process's cgroup and of each above it, rounded up to whole cores.

    A container sees its own group at the top of the mount, whatever path /proc names.
    """
    memberships, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # cgroup v2
            top, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            top, files = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError):
                quota, period = " ".join((top / folder / f).read_text() for f in files).split()
                if quota not in ("max", "-1"):
                    yield math.ceil(int(quota) / int(period))
