"""The files that are generated from the code. `make generate` writes them."""

import json
from typing import Literal, get_args, get_origin

from genrm_gateway.api.app import routed_app
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.settings import FIELDS, PROFILE_FIELDS
from tests.rig.processes import ROOT

SETTINGS_PAGE = ROOT / "docs/settings.md"
MARK = "<!-- `make generate` writes the rest of this page from the code. -->\n"


def openapi():
    return json.dumps(routed_app().openapi(), indent=2, ensure_ascii=False) + "\n"


def table(names):
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for name in names:
        field = FIELDS[name]
        default = "" if field.default in (None, [], {}) else f"`{json.dumps(field.default).strip(chr(34))}`"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        unnamed = [f"`{choice}`" for choice in choices if choice != field.default]
        if any(choice not in field.description for choice in unnamed):
            default += f" (or {', '.join(unnamed)})"
        lines.append(f"| `{name}` | {default} | {field.description} |")
    return "\n".join(lines)


def settings_page():
    written = SETTINGS_PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    scoring = ScoringRules.model_fields
    return (
        f"{written}{MARK}\n## Serving\n\n{table(name for name in FIELDS if name not in PROFILE_FIELDS)}\n\n"
        "## The judge\n\nA [profile](profiles.md) may set these, and those under Scoring.\n\n"
        f"{table(name for name in PROFILE_FIELDS if name not in scoring)}\n\n"
        f"## Scoring\n\nThese change rewards, so `scoring_fingerprint` covers them all.\n\n{table(scoring)}\n"
    )


FILES = {ROOT / "openapi/openapi.json": openapi, SETTINGS_PAGE: settings_page}

if __name__ == "__main__":
    for path, content in FILES.items():
        path.write_text(content(), encoding="utf-8")
