import json
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genrm_gateway.errors import InvalidRow
from genrm_gateway.rollouts.codec import decode, decode_row, fingerprint, split, split_around, split_list

texts = st.text(st.sampled_from('a"\\,:{}[] é\ud83d'), max_size=5) | st.sampled_from(["response", '"response":', "z"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda members: st.lists(members, max_size=3) | st.dictionaries(texts, members, max_size=3),
    max_leaves=8,
)
spellings = st.sampled_from([{}, {"indent": 2}, {"sort_keys": True}, {"separators": (",", ":")}])


def same(a, b):
    return json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)


@given(values, spellings)
def test_a_fingerprint_ignores_spelling_and_the_path_that_decoded_it(value, spelling):
    fast = decode(json.dumps([value]).encode())[0]
    lenient = decode(json.dumps([value, math.nan], **spelling).encode())[0]
    assert fingerprint(fast) == fingerprint(lenient)


def test_values_that_strict_codecs_confuse_have_their_own_fingerprints():
    distinct = [None, math.nan, math.inf, -math.inf, 2**70, 2**70 + 1, "\ud83d", "\ud83e", "?", 1, True, "1"]
    assert len({fingerprint(decode(json.dumps([value]).encode())) for value in distinct}) == len(distinct)


def test_the_spelling_of_a_float_does_not_matter():
    assert fingerprint(decode(b"[1e-05, 1.50]")) == fingerprint(decode(b"[0.00001,1.5]"))


@given(st.dictionaries(st.sampled_from(["a", "z", "é", '"response":']), values), values, st.integers(0, 4), spellings)
def test_splitting_around_the_response_gives_the_same_members_as_a_full_scan(others, response, place, spelling):
    members = list(others.items())
    members.insert(place, ("response", response))
    data = json.dumps(dict(members), **spelling).encode()
    fields = split_around(data, "response", tuple(decode_row(data)))
    assert same({name: json.loads(bytes(raw)) for name, raw in fields.items()}, json.loads(data))
    assert same(json.loads(msgspec.json.encode(split(data))), json.loads(data))


def test_an_echoed_response_keeps_its_very_bytes():
    data = b'{"response": {"b": 1.50, "a": -Infinity, "n": 1180591620717411303425}, "x": 1}'
    assert bytes(split_around(data, "response", ("response", "x"))["response"]).strip() == data[13:-9]


def test_one_row_with_nan_leaves_its_neighbours_as_they_were():
    assert [bytes(row) for row in split_list(b'[{"a":NaN},{"a":2}]')] == [b'{"a":NaN}', b'{"a":2}']
    assert split_list(b'{"a":1}') is None


@pytest.mark.parametrize("inner", [b"", b"1", b"NaN"])
def test_nesting_stops_at_200_levels(inner):
    def nested(levels):
        return b'{"a":' + b"[" * (levels - 1) + inner + b"]" * (levels - 1) + b',"b":[]}'

    assert "a" in decode_row(nested(200))
    for levels in (201, 900, 100_000):
        with pytest.raises(InvalidRow, match="200 levels"):
            decode_row(nested(levels))


def test_brackets_in_text_are_not_nesting():
    assert decode_row(json.dumps({"a": "[{" * 500}).encode()) == {"a": "[{" * 500}
