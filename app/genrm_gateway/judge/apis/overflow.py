"""Tells "this pair is too long" from every other refusal. The first masks a slot; the second fails its cohort."""

import re

_STATUSES = frozenset({400, 413, 422})
_SAYS_TOO_LONG = re.compile(
    r"maximum context length|context_length_exceeded|exceeds the context window"
    r"|longer than the (?:maximum model length|model's context length)"
    r"|exceeds the (?:available context size|maximum allowed length)|exceed_context_size_error",
    re.IGNORECASE,
)


def says_overflow(status: int, body: str) -> bool:
    """Whether an error reply says that the question does not fit the judge's context."""
    return status in _STATUSES and _SAYS_TOO_LONG.search(body) is not None
