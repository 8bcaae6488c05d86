"""Any order of rows, duplicates, attempts, judging, cancels and deletes, against a small model of the cohort rules."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from genrm_gateway.store.records import parse_answers
from tests.rig.store import BareStore, conclude

GROUPS = ("a", "0:a")
groups, attempts = st.sampled_from(GROUPS), st.integers(0, 2)


@dataclass
class Cohort:
    size: int
    state: str = "collecting"
    kind: str | None = None
    answers: dict = field(default_factory=dict)

    @property
    def unfinished(self):
        return self.state in ("collecting", "evaluating")


class Model:
    def __init__(self):
        self.prompts, self.groups = {}, {}

    def submit(self, group, attempt, index, size, prompt, answer):
        cohorts = self.groups.setdefault(group, {})
        if self.prompts.setdefault(group, prompt) != prompt:
            return "prompt_mismatch"
        if attempt < max(cohorts, default=0):
            return "stale_attempt"
        if attempt not in cohorts:
            for older in cohorts.values():
                older.state = "superseded" if older.unfinished else older.state
        cohort = cohorts.setdefault(attempt, Cohort(size))
        if size != cohort.size:
            return "size_mismatch"
        if cohort.state == "failed":
            return "failed"
        if index in cohort.answers:
            return "duplicate" if cohort.answers[index] == answer else "slot_conflict"
        cohort.answers[index] = answer
        if len(cohort.answers) == size:
            cohort.state = "evaluating" if size > 1 else "completed"
        return "accepted"

    def find(self, group, attempt):
        return self.groups.get(group, {}).get(attempt)


def rewards_for(answers):
    return [float(answers[index]) for index in range(len(answers))] if len(answers) > 1 else [3.0]


class Cohorts(RuleBasedStateMachine):
    def __init__(self, url, seen):
        super().__init__()
        self.runner, self.model, self.held, self.seen = asyncio.Runner(), Model(), [], seen
        self.run = self.runner.run
        self.store = self.run(BareStore(url, keep_texts_mb=0.005).__aenter__())

    def teardown(self):
        self.run(self.store.__aexit__())
        self.runner.close()

    @rule(
        group=groups,
        attempt=attempts,
        size=st.sampled_from([2, 2, 2, 3, 1]),
        prompt=st.sampled_from("pppq"),
        rows=st.lists(st.tuples(st.integers(0, 2), st.sampled_from("1112")), min_size=1, max_size=5),
    )
    def submit(self, group, attempt, size, prompt, rows):
        for index, answer in rows:
            row = {"group_id": group, "group_attempt": attempt, "rollout_index": index % size, "group_size": size}
            outcome = self.run(self.store.submit(row | {"prompt": prompt, "response": answer})).outcome
            assert outcome == self.model.submit(group, attempt, index % size, size, prompt, answer)
            self.seen[outcome] += 1

    @rule()
    def claim(self):
        for claim in self.run(self.store.claim()):
            cohort = self.model.find(claim.cohort.group_id, claim.cohort.group_attempt)
            assert cohort.state == "evaluating"
            assert not any(other is cohort for _, other in self.held)
            answers = parse_answers(self.run(claim.lease.read_texts(list(map(str, claim.cohort.slots)))))
            assert {index: answer.text for index, answer in answers.items()} == cohort.answers
            self.held.append((claim, cohort))

    @rule(succeeds=st.booleans(), claim_first=st.booleans(), then_retry=st.booleans())
    def conclude(self, succeeds, claim_first, then_retry):
        if claim_first:
            self.claim()
        while self.held:
            claim, cohort = self.held.pop()
            outcome = self.run(conclude(claim, rewards_for(cohort.answers) if succeeds else "The judge is down."))
            assert outcome == ("concluded" if cohort.unfinished else "lost")
            self.seen[outcome] += 1
            if cohort.unfinished:
                cohort.state, cohort.kind = ("completed", None) if succeeds else ("failed", "judge_failed")
            if then_retry:
                self.retry(claim.cohort.group_id)

    @rule(group=groups, attempt=attempts)
    def cancel(self, group, attempt):
        cohort = self.model.find(group, attempt)
        done, _ = self.run(self.store.groups.change("cancel", group, attempt))
        assert done == bool(cohort and cohort.unfinished)
        if done:
            cohort.state, cohort.kind = "failed", "cancelled"

    @rule(group=groups)
    def retry(self, group):
        for attempt, cohort in self.model.groups.get(group, {}).items():
            done, _ = self.run(self.store.groups.change("retry", group, attempt))
            assert done == (cohort.kind == "judge_failed" and attempt == max(self.model.groups[group]))
            if done:
                cohort.state, cohort.kind = "evaluating", None
                self.seen["retried"] += 1

    @rule(group=st.sampled_from([*GROUPS, None]))
    def delete_or_reset(self, group):
        self.run(self.store.groups.delete(group) if group else self.store.groups.reset())
        for gone in [group] if group else GROUPS:
            self.model.prompts.pop(gone, None)
            for cohort in self.model.groups.pop(gone, {}).values():
                cohort.state = "forgotten"

    @invariant()
    def the_store_agrees_with_the_model(self):
        for group in GROUPS:
            stored = {found.group_attempt: found for found in self.run(self.store.attempts(group))}
            assert stored.keys() == self.model.groups.get(group, {}).keys()
            for attempt, found in stored.items():
                cohort = self.model.find(group, attempt)
                assert (found.state, found.failure_kind) == (cohort.state, cohort.kind)
                assert found.slots.keys() == cohort.answers.keys()
                wanted = rewards_for(cohort.answers) if cohort.state == "completed" else None
                assert (found.result and found.result.rewards) == wanted
        states = Counter(cohort.state for cohorts in self.model.groups.values() for cohort in cohorts.values())
        assert +Counter(self.run(self.store.totals()).cohorts) == states

    @invariant()
    def the_kept_texts_are_counted_right_and_fit_their_budget(self):
        sizes = self.run(self.store.redis.hgetall(f"{self.store.prefix}kept_bytes"))
        assert int(sizes.pop("total", 0)) == sum(map(int, sizes.values())) <= self.store.store.keep_bytes
        for entry in sizes:
            attempt, _, group = entry.partition(":")
            assert self.run(self.store.groups.read_kept_texts(self.run(self.store.cohort(group, int(attempt)))))


def test_the_store_follows_the_cohort_rules_in_any_order(shared_redis):
    budget = settings(max_examples=60, stateful_step_count=30)
    run_state_machine_as_test(lambda: Cohorts(shared_redis.url, Counter()), settings=budget)


def test_a_long_walk_meets_every_outcome(shared_redis):
    """Hypothesis turns rules off at random and favours short runs, so it may never get as far as a retry."""
    rng, seen = random.Random(1), Counter()
    pick, walk = rng.choice, Cohorts(shared_redis.url, seen)

    def submit():
        rows = [(rng.randrange(3), pick("1112")) for _ in range(3)]
        walk.submit(pick(GROUPS), rng.randrange(3), pick([2, 2, 2, 3, 1]), pick("ppppppq"), rows)

    steps = {
        submit: 6,
        walk.claim: 2,
        lambda: walk.conclude(*(rng.random() < 0.5 for _ in range(3))): 2,
        lambda: walk.cancel(pick(GROUPS), rng.randrange(3)): 1,
        lambda: walk.delete_or_reset(pick([*GROUPS, None])): 2,
    }
    try:
        for step in rng.choices(list(steps), list(steps.values()), k=1000):
            step()
            walk.the_store_agrees_with_the_model()
            walk.the_kept_texts_are_counted_right_and_fit_their_budget()
    finally:
        walk.teardown()
    refusals = {"prompt_mismatch", "stale_attempt", "size_mismatch", "failed", "slot_conflict"}
    assert set(seen) == refusals | {"accepted", "duplicate", "concluded", "lost", "retried"}
