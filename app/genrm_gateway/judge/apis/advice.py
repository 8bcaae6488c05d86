"""How to mend a judge's refusal. Advice is logged, so it is always our own text, never the server's."""

import re

QUOTA_ADVICE = "The account's quota is spent. Add credit or raise its limit, then retry the failed cohorts."

_BY_STATUS = {
    401: "Check judge_api_key and judge_headers.",
    402: QUOTA_ADVICE,
    403: "Check judge_api_key and judge_headers.",
    404: "Check judge_urls, judge_api and judge_model.",
    407: "Check the user and password in judge_proxy.",
    413: "Raise the limit on request size in the judge, or in the proxy before it.",
}
_SETTINGS = "genrm_responses_create_params"
# Each setting that a model may refuse, and its spellings: Gemini writes topP.
_SAMPLING = {
    name: re.compile(rf"\b{name.replace('_', '_?')}\b", re.IGNORECASE)
    for name in ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "seed")
}
_TOKEN_LIMIT = re.compile(r"\bmax_?(?:output|completion|new)?_?tokens\b", re.IGNORECASE)
_UNKNOWN = re.compile(r"unsupported.parameter|not supported|unknown|unrecognized|not permitted", re.IGNORECASE)
_SCHEMA = re.compile(r"response_?format|json_schema|response_?schema|structured output", re.IGNORECASE)
_IMAGES = re.compile(r"image_url|image input|multi-?modal|\bimage\(s\)", re.IGNORECASE)


def advice_for(status: int, words: str) -> str:
    """What to change, given the server's own words with any echo of the request taken out."""
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if fixes := _sampling_fixes(words):
        return f"The model refuses a sampling setting. Set {_SETTINGS}: {{{', '.join(fixes)}}}."
    if _TOKEN_LIMIT.search(words):
        name = "max_completion_tokens" if "max_completion_tokens" in words else "max_tokens"
        return f"The model refuses this {name}. Lower max_output_tokens, or the limit that you set, in {_SETTINGS}."
    if _SCHEMA.search(words):
        return "The server refuses the verdict's JSON schema. Set judge_structured_output: false."
    if _IMAGES.search(words):
        return "The judge refuses an image. Use a model that reads images, or set judge_images: omit."
    return f"Check judge_api, and the sampling settings in {_SETTINGS}."


def _sampling_fixes(words: str) -> list[str]:
    fixes = [f"{name}: null" for name, spelling in _SAMPLING.items() if spelling.search(words)]
    if (limit := _TOKEN_LIMIT.search(words)) and _UNKNOWN.search(words):
        # The first name is the refused one. OpenAI goes on to name the one that it wants.
        if limit[0] == "max_tokens":
            fixes.append("max_tokens: null, max_completion_tokens: 16384")
        else:
            fixes.append("max_completion_tokens: null" if "completion" in limit[0] else "max_output_tokens: null")
    return fixes
