"""Stand-ins for Ray and vLLM in Gym's processes.

Gym always starts a Ray cluster, which listens beyond loopback, and its genrm_model imports vLLM even when it is given
a `base_url`. This run uses neither.
"""

import sys
from unittest.mock import MagicMock

for name in (
    "ray",
    "ray.util.placement_group",
    "ray.util.scheduling_strategies",
    "vllm.entrypoints.openai.api_server",
):
    sys.modules[name] = MagicMock()
