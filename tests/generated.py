"""The files that are generated from the code. `make generate` writes them."""

import json

from genrm_gateway.api.app import routed_app
from genrm_gateway.scoring.rules import ScoringRules
from genrm_gateway.settings import Settings
from tests.rig.processes import ROOT

SETTINGS_PAGE = ROOT / "docs/settings.md"
MARK = "<!-- `make generate` writes the rest of this page from the code. -->\n"


def openapi():
    return json.dumps(routed_app().openapi(), indent=2, ensure_ascii=False) + "\n"


def settings_page():
    schema = Settings.model_json_schema()["properties"]

    def table(names):
        lines = ["| Key | Default | Meaning |", "|---|---|---|"]
        for name in names:
            field = schema[name]
            default = "" if field["default"] in (None, []) else f"`{json.dumps(field['default']).strip(chr(34))}`"
            choices = f" One of {', '.join(f'`{choice}`' for choice in field['enum'])}." if "enum" in field else ""
            lines.append(f"| `{name}` | {default} | {field['description']}{choices} |")
        return "\n".join(lines)

    written = SETTINGS_PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return (
        f"{written}{MARK}\n## Serving\n\n{table(name for name in schema if name not in ScoringRules.model_fields)}\n\n"
        "## Scoring\n\nThese change rewards. A cohort keeps the ones that it had at its first row, and "
        f"`scoring_fingerprint` covers them all.\n\n{table(ScoringRules.model_fields)}\n"
    )


FILES = {ROOT / "openapi/openapi.json": openapi, SETTINGS_PAGE: settings_page}

if __name__ == "__main__":
    for path, content in FILES.items():
        path.write_text(content(), encoding="utf-8")
