// The lists of cohorts, and the parts that they share with a group's panel.

import { bar, el, table } from "./dom.js";
import { isLate, timeUsed } from "./findings.js";
import { duration, number, printable, runs, secondsBetween, slotNames } from "./words.js";

const MOST_NUMBERED_SLOTS = 32;
const STATE_LEVELS = { collecting: "busy", evaluating: "busy", completed: "ok", failed: "bad", superseded: "idle" };

export const MOST_ROWS = 1000; // the largest page that the gateway gives

export const badge = (level, text) => el(`span.badge.${level}`, {}, text);

export const stateBadge = (cohort) => badge(STATE_LEVELS[cohort.state], cohort.failure?.kind ?? cohort.state);

export function actionButton(action, label, cohort) {
  const target = { "data-group": cohort.group_id, "data-attempt": cohort.group_attempt };
  return el("button", { type: "button", "data-action": action, "data-key": action, ...target }, label);
}

export function slotStrip({ group_size: size, received, missing }, mostRuns) {
  const label = `${received.length} of ${size} slots filled`;
  const cell = (_, slot) => el(`span.${missing.includes(slot) ? "missing" : "filled"}`, {}, slot);
  const strip = size > MOST_NUMBERED_SLOTS
    ? bar(label, ["gap", 0, 1], ...runs(received).map(([first, last]) => ["fill", first / size, (last + 1) / size]))
    : el("span.cells", { role: "img", "aria-label": label }, Array.from({ length: size }, cell));
  const words = missing.length > 0 && el("span.quiet", {}, `missing ${slotNames(missing, mostRuns)}`);
  return el("div.strip", {}, strip, words);
}

export function waitsFor(cohort) {
  if (cohort.state === "collecting") return "policy";
  return cohort.judging_since ? "judge" : "judge queue";
}

export function timeLeft(cohort, now) {
  // A queued cohort's deadline moves on for as long as the judge answers anyone.
  if (waitsFor(cohort) === "judge queue") return el("span.quiet", {}, "not started");
  const left = duration(secondsBetween(now, cohort.deadline_at));
  const gauge = bar(`${left} left`, ["fill", 0, 1 - timeUsed(cohort, now)]);
  return el(`span.left.${isLate(cohort, now) ? "warn" : ""}`, {}, left, gauge);
}

export function waitingList({ stats, collecting, evaluating }, limit) {
  // A cohort whose last row came between the two requests is in both lists.
  const distinct = new Map([...collecting, ...evaluating].map((cohort) => [cohort.group_id, cohort]));
  const cohorts = [...distinct.values()].sort((a, b) => a.created_at.localeCompare(b.created_at)).slice(0, limit);
  if (!cohorts.length) return el("p.empty", {}, "Nothing is waiting.");
  const rows = cohorts.map((cohort) =>
    row(
      cohort,
      el("td", {}, badge(cohort.state === "collecting" ? "busy" : "judging", waitsFor(cohort))),
      el("td.wide", {}, slotStrip(cohort, 4)),
      el("td.figure", { "data-label": "waited" }, duration(secondsBetween(cohort.created_at, stats.now))),
      el("td.figure", { "data-label": "time left" }, timeLeft(cohort, stats.now)),
    ),
  );
  const total = stats.cohorts.collecting + stats.cohorts.evaluating;
  const headings = ["Group", "Waits for", "Slots", "Waited", "Time left"];
  return [table("cohorts", headings, rows), more("waiting", limit, total)];
}

export function finishedList({ stats, finished }, state, limit) {
  if (!finished.length) return el("p.empty", {}, `No ${state} cohort is stored.`);
  const rows = finished.map((cohort) =>
    row(
      cohort,
      el("td", {}, stateBadge(cohort)),
      el("td.wide", {}, outcome(cohort)),
      el("td.figure", {}, `${duration(secondsBetween(cohort.finished_at, stats.now))} ago`),
      el("td", {}, cohort.failure?.kind === "judge_failed" && actionButton("retry", "Retry", cohort)),
    ),
  );
  const headings = ["Group", "State", "Outcome", "Ended", ""];
  return [table("cohorts", headings, rows), more("finished", limit, stats.cohorts[state])];
}

function row(cohort, ...cells) {
  const link = el("a.id", { href: `#${new URLSearchParams({ group: cohort.group_id })}` }, printable(cohort.group_id));
  const attempt = cohort.group_attempt > 0 && el("span.quiet.attempt", {}, ` attempt ${cohort.group_attempt}`);
  return el("tr", { "data-key": `${cohort.group_attempt}:${cohort.group_id}` }, el("td", {}, link, attempt), cells);
}

// A list has two lines for a reason, and the replica's address would fill them.
const withoutUrl = (reason) => reason.replace(/ at https?:\S+/, "");

function outcome(cohort) {
  if (cohort.missing.length) return slotStrip(cohort, 4);
  if (!cohort.rewards) return cohort.failure && el("span.brief", {}, printable(withoutUrl(cohort.failure.reason)));
  const rewards = cohort.rewards.filter((reward) => reward !== null);
  const masked = cohort.rewards.length - rewards.length;
  const range = `rewards ${Math.min(...rewards).toFixed(2)} to ${Math.max(...rewards).toFixed(2)} `;
  return [range, masked > 0 && badge("warn", `${masked} masked`)];
}

function more(list, limit, total) {
  const button = limit < MOST_ROWS && el("button", { type: "button", "data-more": list }, "Show more");
  return total > limit && el("p.more.quiet", {}, `${number(limit)} of ${number(total)} `, button);
}
