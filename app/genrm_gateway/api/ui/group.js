// One group: its attempts, newest first, with their rewards and what the judge said.

import { actionButton, badge, slotStrip, stateBadge, timeLeft, waitsFor } from "./cohorts.js";
import { bar, el, table } from "./dom.js";
import { duration, number, printable, secondsBetween } from "./words.js";

const MOST_COMPARISONS = 512; // all pairs of a large group would freeze the page
const TOP_SCORE = 5;

export function groupPanel(groupId, group, now) {
  const title = el("h2", {}, "Group ", el("span.id", {}, printable(groupId)));
  const heading = el("div.heading", {}, title, el("button", { type: "button", "data-close": "" }, "Close"));
  if (group instanceof Error) return [heading, el("p.empty", {}, printable(group.message))];
  const attempts = [...group.attempts].reverse();
  return [heading, attempts.map((cohort) => attempt(cohort, cohort.group_attempt === group.latest_attempt, now))];
}

function attempt(cohort, isLatest, now) {
  const waits = !cohort.finished_at;
  const took = duration(secondsBetween(cohort.created_at, cohort.finished_at ?? now));
  const start = cohort.created_at.slice(0, 19).replace("T", " ");
  const times = `first row ${start} UTC, ${waits ? "waited" : "took"} ${took}`;
  return el(
    "article",
    { "data-key": `attempt ${cohort.group_attempt}` },
    el(
      "div.heading",
      {},
      el("h3", {}, `Attempt ${cohort.group_attempt}`),
      stateBadge(cohort),
      el("span.quiet", {}, times),
      waits && actionButton("cancel", "Cancel", cohort),
      isLatest && cohort.failure?.kind === "judge_failed" && actionButton("retry", "Retry", cohort),
    ),
    waits && el("p", {}, `Waits for the ${waitsFor(cohort)}. Time left: `, timeLeft(cohort, now)),
    !cohort.rewards && slotStrip(cohort),
    cohort.failure && el("p.banner.bad", {}, printable(cohort.failure.reason)),
    el("div.results", { "data-key": "results" }, cohort.rewards && rewards(cohort), comparisons(cohort)),
  );
}

function rewards({ rewards: all, scores }) {
  // Tie-breaks and shaping can take a reward below 0 or above the top score.
  const [low, high] = [Math.min(0, ...all), Math.max(TOP_SCORE, ...all)];
  const place = (value) => (value - low) / (high - low);
  const rewardBar = (reward) =>
    bar(`reward ${reward}`, ["fill", place(Math.min(reward, 0)), place(Math.max(reward, 0))]);
  const rows = all.map((reward, slot) =>
    el(
      "tr",
      {},
      el("td", {}, slot),
      el("td.figure", {}, reward?.toFixed(2) ?? "-"),
      el("td.grow", {}, reward === null ? badge("warn", "masked") : rewardBar(reward)),
      el("td.figure.quiet", {}, scores[slot]?.toFixed(2) ?? "-"),
    ),
  );
  return scroller("Rewards", table("rewards", ["Slot", "Reward", "", "Judge's score"], rows));
}

function comparisons({ comparisons: verdicts, troubles }) {
  const pairs = [...troubles, ...verdicts];
  if (!pairs.length) return null;
  const rows = pairs.slice(0, MOST_COMPARISONS).map((pair) => {
    const names = el("td.figure", {}, `${answerName(pair.response_i)} vs ${answerName(pair.response_j)}`);
    return el("tr", {}, names, el("td", {}, pair.judge_idx), pair.trouble ? troubleCell(pair) : verdictCells(pair));
  });
  const cut = `${MOST_COMPARISONS} of ${number(pairs.length)}. genrm-gateway status GROUP_ID lists them all.`;
  return scroller(
    "Comparisons",
    table("comparisons", ["First vs second", "Pass", "Scores", "Ranking", "Winner"], rows),
    pairs.length > MOST_COMPARISONS && el("p.more.quiet", {}, cut),
  );
}

const answerName = (slot) => (slot < 0 ? "baseline" : String(slot));

const troubleCell = (pair) => el("td.text", { colspan: 3 }, badge("warn", pair.trouble), " ", printable(pair.reason));

function verdictCells(pair) {
  const lead = pair.score_1 - pair.score_2 || 3.5 - pair.ranking;
  const winner = lead ? answerName(lead > 0 ? pair.response_i : pair.response_j) : "neither";
  return [`${pair.score_1} : ${pair.score_2}`, pair.ranking, winner].map((text) => el("td.figure", {}, text));
}

const scroller = (label, ...content) =>
  el("div.scroller", { role: "region", "aria-label": label, tabindex: 0, "data-key": label }, content);
