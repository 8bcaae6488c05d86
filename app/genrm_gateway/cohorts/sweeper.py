"""Sweeps the store five times a second, and acts on what the sweep says about queues and outages."""

import asyncio
import contextlib
import math

from genrm_gateway.cohorts.dispatcher import Dispatcher
from genrm_gateway.cohorts.waiters import Waiters
from genrm_gateway.errors import StoreUnavailable
from genrm_gateway.judge.judges import Judges
from genrm_gateway.settings import Settings
from genrm_gateway.store.sweeps import Sweeps

_PERIOD_S = 0.2


async def sweep_for_ever(
    settings: Settings, sweeps: Sweeps, judges: Judges, dispatcher: Dispatcher, waiters: Waiters
) -> None:
    profiles = [profile.name for profile in settings.all_profiles]
    reported = dict.fromkeys(profiles, -math.inf)
    while True:
        last_answers = {name: judges[name].last_answer_at for name in profiles}
        for name in profiles:
            if silent_s := judges[name].silent_for_s():
                sweeps.note("judge_silent", name, f"{silent_s:.0f}")
        try:
            with contextlib.suppress(StoreUnavailable):
                for name in await sweeps.sweep([name for name in profiles if last_answers[name] > reported[name]]):
                    dispatcher.note_work(name)
                reported = last_answers
        finally:
            waiters.give_up_if_store_is_lost()
        await asyncio.sleep(_PERIOD_S)
