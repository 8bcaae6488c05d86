// Is it the policy, the judge or the store, and is the judge sound? cli/status/findings.py gives the same answers.

import { count, duration, percent, secondsBetween, slotNames } from "./words.js";

const RECENT_S = 300;

const finding = (subject, level, headline, detail) => ({ subject, level, headline, detail });

export function findings({ stats, collecting, evaluating, failed }, signs) {
  return [policy(stats, collecting[0], failed), judge(stats, evaluating, failed), store(stats), verdicts(signs)];
}

/** How much of the time that it may spend in its present stage a waiting cohort has used. */
export function timeUsed(cohort, now) {
  const start = cohort.judging_since ?? cohort.created_at;
  return secondsBetween(start, now) / (secondsBetween(start, cohort.deadline_at) || 1);
}

export const isLate = (cohort, now) => timeUsed(cohort, now) > 0.5;

export function readSigns(stats, { min_samples: minSamples, signs }) {
  return Object.entries(signs).map(([name, sign]) => {
    const { share, total } = stats.judge_health[name];
    const level = total < minSamples ? "idle" : share < sign.low || share > sign.high ? "warn" : "ok";
    return { ...sign, ...stats.judge_health[name], name, level };
  });
}

const age = (cohort, now) => duration(secondsBetween(cohort.created_at, now));

/** A cohort that has failed waits for nothing, and its culprit would look idle. */
function recentFailure(failed, kind, now) {
  const ages = failed.filter(({ failure }) => failure.kind === kind).map((it) => secondsBetween(it.finished_at, now));
  return Math.min(...ages) < RECENT_S && `Last seen ${duration(Math.min(...ages))} ago.`;
}

function policy({ cohorts, now }, oldest, failed) {
  const detail = oldest
    ? `The oldest has waited ${age(oldest, now)} for ${slotNames(oldest.missing, 4)}.`
    : "No cohort is collecting.";
  if (oldest && isLate(oldest, now)) return finding("Policy", "warn", "Rows are late", detail);
  const failure = recentFailure(failed, "collection_timeout", now);
  if (failure) return finding("Policy", "warn", "Rows never came", `${failure} ${detail}`);
  if (!oldest) return finding("Policy", "ok", "No rows missing", detail);
  return finding("Policy", "busy", `Rows due for ${count(cohorts.collecting, "cohort")}`, detail);
}

function judge({ cohorts, queued, judges, now }, evaluating, failed) {
  const down = judges.filter((replica) => !replica.healthy).length;
  const detail = evaluating.length
    ? `${count(cohorts.evaluating, "cohort")} to judge, ${queued} queued. The oldest is ${age(evaluating[0], now)} old.`
    : "No cohort waits for it.";
  const say = (level, headline) => finding("Judge", level, headline, detail);
  const outage = `${down} of ${count(judges.length, "replica")} failing`;
  if (down) return say(down === judges.length ? "bad" : "warn", outage);
  if (evaluating.some((cohort) => cohort.judging_since && isLate(cohort, now))) return say("warn", "Verdicts are late");
  const failure = recentFailure(failed, "judge_failed", now);
  if (failure) return finding("Judge", "warn", "Failed a cohort", `${failure} ${detail}`);
  if (queued && judges.every((replica) => replica.in_flight)) return say("busy", "At its limit");
  return evaluating.length ? say("busy", "Judging") : say("ok", "Idle");
}

function store({ store: { full, address } }) {
  if (full) return finding("Store", "bad", "Full", "It refuses rows. Raise maxmemory, or lower cohort_result_ttl_s.");
  return finding("Store", "ok", "Up", address.startsWith("redis") ? address : "On a local socket.");
}

function verdicts(signs) {
  const odd = signs.filter((sign) => sign.level === "warn");
  const detail = odd.map((sign) => `${sign.label}: ${percent(sign.share)}.`).join(" ");
  if (odd.length) return finding("Verdicts", "warn", "Suspect", detail);
  const measured = signs.filter((sign) => sign.level === "ok").length;
  if (!measured) return finding("Verdicts", "idle", "Too few to tell", "Few cohorts were judged in the last hour.");
  return finding("Verdicts", "ok", "No warning sign", `${measured} of ${signs.length} signs have enough samples.`);
}
