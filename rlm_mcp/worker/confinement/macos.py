"""Seatbelt, denying by default. The worker applies it to itself, as sandbox-exec would before an exec."""

import ctypes
import json
import os
import sys

_SYSTEM_FOLDERS = (
    "/usr/lib", "/System/Library", "/System/Volumes/Preboot/Cryptexes", "/private/var/db/timezone",
    "/opt/homebrew/Cellar", "/usr/local/Cellar",
)  # fmt: skip


def profile(libraries: tuple[str, ...]) -> str:
    folders = (*libraries, *_SYSTEM_FOLDERS, os.path.realpath(os.path.join(sys.base_prefix, "lib")))
    readable = " ".join(f"(subpath {json.dumps(folder, ensure_ascii=False)})" for folder in folders)
    return f"""(version 1)
        (deny default)
        (allow process-fork)
        (allow process-info* (target self))
        (allow file-read-metadata)
        (allow file-read* file-map-executable {readable})
        (allow file-read* (literal "/dev/null") (literal "/dev/urandom"))
        (allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os")
            (sysctl-name "kern.version") (sysctl-name "kern.hostname"))"""


def confine(libraries: tuple[str, ...]) -> list[str]:
    reason = ctypes.c_char_p()
    failed = ctypes.CDLL(None).sandbox_init(
        profile(libraries).encode(), ctypes.c_uint64(0), ctypes.byref(reason)
    )
    return [] if failed else ["Seatbelt"]
