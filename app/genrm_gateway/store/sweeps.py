"""The step that every process repeats, which acts on deadlines and on leases that ran out."""

import time
from collections.abc import Collection

import msgspec

from genrm_gateway.errors import StoreUnavailable
from genrm_gateway.settings import Settings
from genrm_gateway.store.records import microseconds
from genrm_gateway.store.store import Store
from genrm_gateway.store.trouble import StoreRefused


class Sweeps:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._profiles = [profile.name for profile in settings.all_profiles]
        self._notes: dict[tuple[str, str], str] = {}

    def note(self, code: str, profile: str | None, detail: str) -> None:
        """Tell all gateways of an event with the next sweep, for their findings. Only the latest of a code is kept."""
        self._notes[code, profile or ""] = detail

    def forget_notes(self) -> None:
        self._notes.clear()

    async def sweep(self, answered: Collection[str | None] = ()) -> list[str | None]:
        """`answered` are the profiles whose judge has answered since the last sweep. Returns those with a queue."""
        availability, outcome = self._store.availability, "more"
        try:
            while outcome == "more":
                outcome, queued, is_full = await self._sweep_once(answered)
        except StoreUnavailable as error:
            refuses_writes = availability.refuses_writes or isinstance(error, StoreRefused)
            availability.note_failure(error.detail, refuses_writes=refuses_writes)
            raise
        except Exception as error:  # no deadline passes without sweeps, so waiters must give up as in an outage
            availability.note_failure(f"The gateway cannot sweep its cohorts ({type(error).__name__}). See its log.")
            raise
        availability.note_sweep(is_full=bool(is_full))
        return [profile for profile, length in zip(self._profiles, queued, strict=True) if length]

    async def _sweep_once(self, answered: Collection[str | None]) -> tuple[str, list[int], int]:
        availability, lease_s = self._store.availability, self._settings.lease_s
        # After an outage every lease has run out through no fault of its holder, so each gets time to renew.
        settled = availability.trouble is None and time.monotonic() - availability.recovered_at > lease_s / 2
        notes, self._notes = self._notes, {}
        outcome, queued, is_full = await self._store.call(
            "sweep",
            "leases",
            0,
            profiles=_names(self._profiles),
            answered=_names(answered),
            notes=msgspec.json.encode([(*key, detail) for key, detail in notes.items()]),
            ttl=microseconds(self._settings.cohort_result_ttl_s),
            lease=microseconds(lease_s),
            settled=int(settled),
        )
        return outcome, queued, is_full


def _names(profiles: Collection[str | None]) -> bytes:
    return msgspec.json.encode([name or "" for name in profiles])
