"""Which profile a row belongs to."""

import difflib
import reprlib

from genrm_gateway.errors import InvalidRow
from genrm_gateway.settings import Profile, Settings


class Profiles:
    def __init__(self, settings: Settings) -> None:
        self._default = settings.default
        self._by_name = settings.profiles
        self._by_agent = {agent: profile for profile in settings.all_profiles for agent in profile.agents}

    def find(self, name: str | None, agent: str | None) -> Profile | None:
        """None if the row names a profile that this gateway lacks."""
        if name is not None:
            return self._by_name.get(name)
        return self._default if agent is None else self._by_agent.get(agent, self._default)

    def choose(self, name: str | None, agent: str | None) -> Profile:
        if profile := self.find(name, agent):
            return profile
        nearest = difflib.get_close_matches((name or "")[:100], self._by_name, n=1)
        advice = f"Did you mean {nearest[0]!r}?" if nearest else "Add it under `profiles`, or leave the field out."
        raise InvalidRow(f"judge_profile is {reprlib.repr(name)}, and this gateway has no such profile. {advice}")
