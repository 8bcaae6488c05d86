// The findings, the counts, the judge's replicas and its health.

import { badge } from "./cohorts.js";
import { bar, el } from "./dom.js";
import { count, duration, number, percent, printable } from "./words.js";

const MARKER_WIDTH = 0.012;
const MARKS = { ok: "✓", busy: "●", idle: "○", warn: "▲", bad: "✕" }; // so that colour is not the only cue

export function findingCard({ subject, level, headline, detail }) {
  const mark = el("span.mark", { "aria-hidden": "true" }, MARKS[level]);
  return el(
    `div.panel.finding.${level}`,
    { "data-key": subject },
    el("h2", {}, subject),
    el("p.headline", {}, mark, el("strong", {}, headline)),
    el("p.detail", {}, printable(detail)),
  );
}

export function counts(stats) {
  return Object.entries({ ...stats.cohorts, "waiting requests": stats.waiters }).map(([name, value]) => {
    const figure = el(`dd.${name === "failed" && value ? "bad" : ""}`, {}, number(value));
    return el("div", { "data-key": name }, el("dt.quiet", {}, name), figure);
  });
}

export function replicaRow({ url, healthy, trouble, in_flight: inFlight, limit, calls, errors, mean_seconds: mean }) {
  const [level, state] = !healthy ? ["bad", "failing"] : calls ? ["ok", "up"] : ["idle", "no reply yet"];
  const load = `${number(inFlight)} of ${number(limit)} in flight`;
  const pace = mean === null ? "" : `, mean ${mean < 60 ? `${mean.toFixed(1)}s` : duration(mean)}`;
  const history = `${count(calls, "call")}, ${count(errors, "error")}${pace}`;
  return el(
    "div.item",
    { "data-key": url },
    el("div.line", {}, el("span.id", {}, printable(url)), badge(level, state)),
    bar(load, ["fill", 0, inFlight / limit]),
    el("div.line.quiet", {}, el("span", {}, load), el("span", {}, history)),
    trouble && el("p.bad.text", {}, printable(trouble)),
  );
}

export function signRow({ name, label, of, low, high, hint, share, count: seen, total, level }) {
  const odd = level === "warn";
  const limits = `warns outside ${percent(low)} to ${percent(high)}`;
  const samples = `${number(seen)} of ${number(total)} ${of}${level === "idle" ? ", too few" : ""}`;
  const title = el("span", {}, label, " ", el("small.quiet", {}, samples));
  const marker = ["fill", share * (1 - MARKER_WIDTH), share * (1 - MARKER_WIDTH) + MARKER_WIDTH];
  return el(
    `div.item.sign.${odd ? "warn" : ""}`,
    { "data-key": name },
    el("div.line", {}, title, el("strong", {}, odd && "▲ ", percent(share))),
    bar(limits, ["band", low, high], ...(share === null ? [] : [marker])),
    odd && el("p.text", {}, hint),
  );
}
