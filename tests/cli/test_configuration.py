import pytest

from genrm_gateway.cli.configuration import load_settings
from genrm_gateway.errors import CannotStart

JUDGE = "judge_urls: [http://judge:8000/v1]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, environ=None, **flags):
        (path := tmp_path / "settings.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_settings(path, flags, environ or {})

    return load


def test_flags_beat_variables_which_beat_the_file(load):
    environ = {"GENRM_PORT": "2", "GENRM_WORKERS": "2", "GENRM_LEASE_S": "", "GENRM_PARSE_RETRIES": "7"}
    settings, warnings = load(f"{JUDGE}port: 1\nworkers: 1\nlease_s: 1", environ, port="3", host=None)
    assert (settings.port, settings.workers, settings.lease_s, settings.genrm_parse_retries) == (3, 2, 1, 7)
    assert warnings == []


@pytest.mark.parametrize("urls", ["http://a/v1/, http://b/v1,http://a/v1", '["http://a/v1", "http://b/v1"]'])
def test_a_variable_holds_a_list_either_way(load, urls):
    assert load("", {"GENRM_JUDGE_URLS": urls})[0].judge_urls == ["http://a/v1", "http://b/v1"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, encoding):
    clean = load(f"{JUDGE}judge_start: eager\napi_key: '0123'\ndefault_principle: Sé breve.\nanswer_bonus: 0.001")
    typed = f"\n# mine\n{JUDGE}\nJudge_Start: EAGER \napi_key: 0123\ndefault_principle: Sé breve.\nanswer_bonus: 1e-3"
    assert load(typed.replace("\n", "\r\n").encode(encoding)) == clean


def test_gyms_block_pastes_in_with_or_without_its_headings(load):
    block = """
      entrypoint: app.py
      genrm_model_server: {type: responses_api_models, name: genrm_model}
      num_rollouts_per_prompt: 8
      cohort_result_ttl_s: null
      genrm_responses_create_params: {input: [], temperature: 0.2, top_p: null}
      aggregator_method: simple_tiebreaker
    """
    for text in (block, f"genrm_compare_resources_server:\n  resources_servers:\n    genrm_compare:{block}"):
        settings, warnings = load(text, judge_urls=["http://judge/v1"])
        assert settings.num_rollouts_per_prompt == 8
        assert settings.rules.genrm_responses_create_params == {"max_output_tokens": 16384, "temperature": 0.2}
        assert [warning.split()[0] for warning in warnings] == ["entrypoint", "genrm_model_server"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No judge is set"),
        ("judge_urls: http://user:hunter2@judge:8000", "with /v1 at its end"),
        ("judge_urls: http://user:hunter2/x@judge/v1", "with /v1 at its end"),
        (f"{JUDGE}judge_url: x", "line 2.*Did you mean judge_urls"),
        (f"{JUDGE}port: many", "port .*line 2.*integer"),
        (f"{JUDGE}answer_bonus: .nan", "answer_bonus"),
        (f"{JUDGE}cohort_collection_timeout_s: 0", "greater than 0"),
        (f"{JUDGE}comparison_strategy: ring", "'circular' or 'all_pairs'"),
        (f"{JUDGE}port: 1\nPORT: 2", "twice.*lines 2 and 3"),
        (f"{JUDGE}api_key: 'hunter2", "not valid YAML"),
        (f"{JUDGE}api_key: [hunter2]", "api_key"),
        ("api_key:hunter2", "space after each colon"),
        (b"default_principle: caf\xe9", "UTF-8"),
        (f"{JUDGE}namespace: a}}b", "braces"),
        (f"{JUDGE}max_group_size: 8", "num_rollouts_per_prompt"),
        (f"{JUDGE}workers: 4\njudge_max_concurrency: 2", "divided"),
        (f"{JUDGE}judge_api: chat\njudge_template: nowhere.jinja", "nowhere.jinja"),
        (f"{JUDGE}judge_api: chat\njudge_template: '{{{{ response_1 }}}}'", "response_2"),
    ],
)
def test_a_wrong_setting_is_one_line_with_no_secret(load, text, message):
    with pytest.raises(CannotStart, match=message) as refusal:
        load(text)
    assert not any(part in str(refusal.value) for part in ("\n", "hunter2"))


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("host: 0.0.0.0", "api_key"),
        ("use_principle: true", "not Gym's"),
        ("comparison_mode: fixed_baseline", "even number"),
        ("judge_request_timeout_s: 1800", "hung"),
    ],
)
def test_a_risky_setting_draws_a_warning(load, line, word):
    [warning] = load(JUDGE + line)[1]
    assert word in warning


def test_only_a_near_miss_among_the_variables_draws_a_warning(load):
    [warning] = load(JUDGE, {"GENRM_API_KY": "x", "GENRM_GATEWAY_SERVICE_HOST": "x"})[1]
    assert "Did you mean GENRM_API_KEY?" in warning


def test_a_near_miss_is_named_in_the_error_that_it_causes(load):
    with pytest.raises(CannotStart, match=r"^No judge is set.*Did you mean GENRM_JUDGE_URLS\?$"):
        load("", {"GENRM_JUDGE_URL": "http://judge:8000/v1"})
