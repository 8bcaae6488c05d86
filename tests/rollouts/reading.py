"""Short ways to read a row."""

from genrm_gateway.rollouts.reading_rules import ReadingRules
from genrm_gateway.rollouts.rollout import RowLimits, read_rollout

PIXEL = "data:image/png;base64,QUJD"
IMAGE = {"type": "input_image", "image_url": PIXEL}


def read(fields, **rules):
    row = {"group_id": "g", "rollout_index": 0, "prompt": "Name a prime.", "response": "7"} | fields
    return read_rollout(row, RowLimits(4, 256), ReadingRules(**rules))


def answer(*output, **rules):
    return read({"response": {"output": list(output)}}, **rules).answer
