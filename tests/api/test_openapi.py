import subprocess
import sys

from tests.rig.processes import ROOT


def test_schemathesis_finds_no_server_error_and_no_schema_mismatch(own_gateway, tmp_path):
    api = own_gateway(num_rollouts_per_prompt=1, cohort_collection_timeout_s=0.05)
    # A 503 is in the contract: it is how a cohort that times out collecting ends.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks]\nnot_a_server_error.expected-statuses = ["2xx", "4xx", "503"]\n'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--url", api.url, "--checks", checks, "--seed", "1", "--max-examples", "8"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", ROOT / "openapi/openapi.json", *options]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "passed" in run.stdout
    assert "ERROR" not in api.process.log()
