"""The Lua scripts, each behind the shared prelude."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files

_FOLDER = files(__package__) / "lua"
_PRELUDE = (_FOLDER / "prelude.lua").read_text(encoding="utf-8")

FORMAT = "1"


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
