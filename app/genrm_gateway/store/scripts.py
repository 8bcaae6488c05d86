"""The Lua scripts, each behind the shared prelude."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files

FORMAT = "1"

_FOLDER = files(__package__) / "lua"
_PRELUDE = f"local FORMAT = '{FORMAT}' " + (_FOLDER / "prelude.lua").read_text(encoding="utf-8")


def key_prefix(namespace: str) -> str:
    return f"genrm:{{{namespace}}}:"


@dataclass(frozen=True, slots=True)
class Script:
    source: str
    sha: str


def _script(name: str) -> Script:
    source = _PRELUDE + (_FOLDER / name).read_text(encoding="utf-8")
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


SCRIPTS = {
    file.name.removesuffix(".lua"): _script(file.name) for file in _FOLDER.iterdir() if file.name != "prelude.lua"
}
