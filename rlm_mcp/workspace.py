"""The one gate to files: it resolves links, keeps to the roots and refuses secrets."""

import difflib
import errno
import glob
import os
import re
import shlex
import stat
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from rlm_mcp import home, walking
from rlm_mcp.clipping import sendable
from rlm_mcp.errors import BadInput, NotFound, Refused
from rlm_mcp.settings import Config

_SECRET_PATH = re.compile(
    r"""/(?: [^/]*\.env | \.env[._~-](?!example$|sample$|template$|dist$)[^/]* | \.envrc | \.dev\.vars
           | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | [^/]*\.(?:p12|pfx|ppk|jks|keystore|kdbx|tfstate)
           | [._]netrc | \.npmrc | \.pypirc | \.pgpass | \.htpasswd | \.git-credentials | \.git/(?:.*/)?config
           | \.(?:ssh|aws|gnupg|kube|azure)/.* | \.docker/config\.json | \.config/(?:gcloud|gh)/.*
           | secrets?\.(?:toml|ya?ml|json) | master\.key | \.(?:cursor|vscode)/mcp\.json | opencode\.jsonc?
           | \.(?:claude|gemini|zed)/settings(?:\.local)?\.json | \.codex/config\.toml
           | \.mcp\.json | \.claude\.json | \.credentials\.json | \.codex/auth\.json | oauth_creds\.json
         )$ | ^/(?:proc|sys)/""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_OWN_ENTRIES = ("sessions", "http-token", "cache.sqlite3", "cache.sqlite3-wal")
_NO_FILE = "link to a folder, or to nothing"
_KEY = rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY"
_KEY_FILE = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*%b|"private_key": ?"%b' % (_KEY, _KEY))
_KEY_ANYWHERE = re.compile(_KEY)


class Secret(Refused):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is a secret (keys, credentials or rlm-mcp's own store), and is never used.")


class OutsideRoots(Refused):
    def __init__(self, path: str, roots: tuple[Path, ...]) -> None:
        self.path = Path(path)
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        super().__init__(
            f"{path} is outside the roots ({', '.join(map(str, roots)) or 'none is set'}). Ask the user to "
            f"run `rlm-mcp config allow {shlex.quote(folder)}`, which needs no restart, or to set "
            "RLM_ROOTS."
        )


@dataclass
class Found:
    kind: str
    files: list[tuple[str, str]] = field(default_factory=list)
    """Each file's name and its real path."""
    total_bytes: int = 0
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


class Workspace:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._start = Path.cwd().resolve()
        data = home.data_folder().resolve()
        # With the workspace inside RLM_HOME, only our own entries there can be secrets.
        own = [data / name for name in _OWN_ENTRIES] if self._start.is_relative_to(data) else [data]
        self._own = tuple(f"{path}/" for path in (*own, home.config_file().resolve()))
        self.offered: tuple[Path, ...] = ()
        """The host's roots. They take the start folder's place."""
        self.granted: list[Path] = []
        """Files and folders that the user allowed for reading only."""

    @property
    def roots(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys([*self._writable_roots(), *self.granted]))

    def _writable_roots(self) -> tuple[Path, ...]:
        settings = self._config.now
        implied = [
            root for root in self.offered or [self._start] if not Path.home().resolve().is_relative_to(root)
        ]
        return (*(settings.roots or implied), *settings.extra_roots)

    @property
    def first_root(self) -> Path:
        return next(iter(self._writable_roots()), Path("/"))

    def resolve(self, path: str, cwd: str = "") -> str:
        """The real path, if it is inside the roots and its name is not a secret's."""
        if "\0" in path or len(path) > 4096:
            raise BadInput("That is not a path. To load pasted text, pass it as `text`.")
        wanted = os.path.join(cwd or self.first_root, os.path.expanduser(path))
        real, roots = os.path.realpath(wanted), self.roots
        if self._is_secret(real) or (_SECRET_PATH.search(wanted) and not os.path.isdir(real)):
            raise Secret(path)
        if not any(Path(real).is_relative_to(root) for root in roots):
            raise OutsideRoots(real, roots)
        return real

    def open(self, real: str) -> int:
        """A read-only descriptor for a path that `resolve` or `select` gave."""
        # O_NONBLOCK, because opening a pipe would wait for its writer.
        descriptor = os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISDIR(mode):
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), real)
            if not stat.S_ISREG(mode):
                raise Refused(f"{real} is not a regular file.")
            bundle = real.lower().endswith((".pem", ".key", ".crt"))
            if (_KEY_ANYWHERE if bundle else _KEY_FILE).search(
                os.pread(descriptor, 2**16 if bundle else 512, 0)
            ):
                raise Secret(real)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def select(self, path: str, cwd: str = "") -> Found:
        """The files that a file name, a folder or a glob stands for."""
        base, pattern = self.split_glob(path, cwd)
        real = self.resolve(base)
        if not os.path.exists(real):
            raise NotFound(self._missing(path, real))
        if not pattern and not os.path.isdir(real):
            os.close(self.open(real))
            return Found("file", [(self._name(real, self.roots), real)], os.path.getsize(real))
        found = self._walk(real, pattern)
        if not found.files:
            skips = "".join(f" Skipped, {why}: {len(names):,}." for why, names in found.skipped.items())
            raise NotFound(
                f"No file to load matches {path}.{skips} A file named on its own is never ignored."
            )
        return found

    def split_glob(self, path: str, cwd: str = "") -> tuple[str, str]:
        """The fixed start of `path`, and the pattern that follows it. A file may be named `[id].js`."""
        parts, pattern = Path(os.path.expanduser(path)).parts, ""
        starts = [Path(cwd or self.first_root), *self.roots]
        for index, part in enumerate(parts):
            literal = any(os.path.lexists(start.joinpath(*parts[: index + 1])) for start in starts)
            if (glob.has_magic(part) or "{" in part) and not literal:
                parts, pattern = parts[:index], "/".join(parts[index:])
                break
        places = [start.joinpath(*parts) for start in starts]
        return str(next(filter(os.path.lexists, places), places[0])), pattern

    def target(self, path: str, overwrite: bool) -> Path:
        """Where `rlm_write` may put `path`."""
        real = Path(self.resolve(path))
        if path.endswith("/") or real.is_dir():
            raise BadInput(f"{path} is a folder. Name a file in it.")
        if not (homes := [root for root in self._writable_roots() if real.is_relative_to(root)]):
            raise OutsideRoots(str(real), self._writable_roots())
        inside = real.relative_to(max(homes))
        asked = Path(os.path.normpath(path))
        if any(
            part[0] == "." and part != ".."
            for part in (*inside.parts, *(() if asked.is_absolute() else asked.parts))
        ):
            raise Refused(
                f"{path} has a part that starts with a dot, where git and hosts keep what they run."
            )
        if real.exists():
            os.close(self.open(str(real)))
            if not overwrite:
                raise Refused(f"{path} exists. Choose another name, or pass overwrite=true.")
        return real

    def _walk(self, top: str, pattern: str) -> Found:
        found, roots = Found("glob" if pattern else "folder"), self.roots
        deep = not pattern or "**" in pattern
        root = next(root for root in roots if Path(top).is_relative_to(root))
        kept = walking.kept(Path(top), pattern, root)
        # The walker says only what it kept. Listing each kept folder shows what it did not.
        folders = [top]
        while folders:
            try:
                entries = sorted(os.scandir(folder := folders.pop()), key=lambda entry: entry.name)
            except OSError:
                found.skipped["unreadable"].append(self._name(folder, roots))
                continue
            for entry in entries:
                if not entry.name.isprintable() and entry.path not in kept:
                    found.skipped["name is not UTF-8"].append(sendable(self._name(entry.path, roots)))
                elif entry.path not in kept and entry.is_symlink() and entry.is_dir():
                    found.skipped[_NO_FILE].append(self._name(entry.path, roots))
                elif entry.path not in kept:
                    if deep and (not pattern or entry.is_dir()) and entry.name != ".git":
                        found.skipped["ignored by .gitignore"].append(
                            self._name(entry.path, roots) + "/" * entry.is_dir()
                        )
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif reason := self._add(entry, found, roots):
                    found.skipped[reason].append(self._name(entry.path, roots))
        found.files.sort()
        return found

    def _add(self, entry: os.DirEntry[str], found: Found, roots: tuple[Path, ...]) -> str | None:
        """Add a file, or say why not."""
        try:
            real = self.resolve(entry.path) if entry.is_symlink() else entry.path
            if self._is_secret(real):
                return "secret"
            if not entry.is_file():
                return _NO_FILE if entry.is_symlink() else "special file"
            found.total_bytes += entry.stat().st_size
        except OSError as error:
            return skip_reason(error)
        found.files.append((self._name(entry.path, roots), real))
        return None

    def _is_secret(self, real: str) -> bool:
        # A virtual environment named .env is a folder, and no secret.
        return f"{real}/".startswith(self._own) or bool(_SECRET_PATH.search(real) and not os.path.isdir(real))

    @staticmethod
    def _name(real: str, roots: tuple[Path, ...]) -> str:
        """Relative to its root, unless an earlier root has a file of that name."""
        for index, root in enumerate(roots):
            if real.startswith(prefix := str(root).rstrip("/") + "/"):
                name = real[len(prefix) :]
                return real if any(os.path.lexists(other / name) for other in roots[:index]) else name
        return real

    def _missing(self, path: str, real: str) -> str:
        folder = os.path.dirname(real)
        inside = os.path.isdir(folder) and any(Path(folder).is_relative_to(root) for root in self.roots)
        close = difflib.get_close_matches(os.path.basename(real), os.listdir(folder)[:5000]) if inside else []
        guess = f" Did you mean {' or '.join(close)}?" if close else ""
        return f"No such file or folder: {path} (paths start at {self.first_root}).{guess}"


def skip_reason(error: Exception) -> str:
    if isinstance(error, Secret):
        return "secret"
    return "link out of the roots" if isinstance(error, OutsideRoots) else "unreadable"
