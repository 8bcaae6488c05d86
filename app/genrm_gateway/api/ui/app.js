// The page's state, its refresh loop and its controls.

import { finishedList, MOST_ROWS, waitingList } from "./cohorts.js";
import { el, show } from "./dom.js";
import { findings, readSigns } from "./findings.js";
import { apiKey, ask, changeCohort, GatewayError, listCohorts, readGroup, setApiKey } from "./gateway.js";
import { groupPanel } from "./group.js";
import { counts, findingCard, replicaRow, signRow } from "./overview.js";
import { printable } from "./words.js";

const REFRESH_MS = 2000;
const NOTICE_MS = 10000;
const NEWEST_FAILED = 5;
const FINISHED_STATES = ["failed", "completed", "superseded"];

const byId = (id) => document.getElementById(id);
const openGroupId = () => new URLSearchParams(location.hash.slice(1)).get("group");

const view = { tab: "failed", limits: { waiting: 10, finished: 5 }, paused: false, focusGroup: Boolean(openGroupId()) };
let signRules, refreshTimer, noticeTimer;
let newestRefresh = 0;

async function refresh() {
  clearTimeout(refreshTimer);
  const mine = ++newestRefresh;
  const reading = await read().catch((error) => error);
  if (mine !== newestRefresh) return; // a slow reply must not paint over a newer one
  if (reading.code === "unauthorized") return askForKey();
  if (!view.paused) refreshTimer = setTimeout(refresh, REFRESH_MS);
  byId("unlock").hidden = true;
  if (reading instanceof Error) drawOutage(reading);
  else draw(reading);
}

async function read() {
  const groupId = openGroupId();
  signRules ??= await ask("ui/signs.json");
  const stats = await ask("v1/stats"); // first and alone, since it is the quickest to tell that the store is down
  const [collecting, evaluating, failed, finished, group] = await Promise.all([
    listCohorts("collecting", "oldest", view.limits.waiting),
    listCohorts("evaluating", "oldest", view.limits.waiting),
    listCohorts("failed", "newest", NEWEST_FAILED),
    listCohorts(view.tab, "newest", view.limits.finished),
    groupId && readGroup(groupId).catch((error) => error),
  ]);
  return { stats, collecting, evaluating, failed, finished, groupId, group };
}

function draw(reading) {
  const { stats } = reading;
  const signs = readSigns(stats, signRules);
  const found = findings(reading, signs);
  const tab = (state) => el("button", { type: "button", "data-tab": state, "aria-pressed": state === view.tab }, state);
  byId("board").hidden = false;
  byId("board").classList.remove("stale");
  setTitle(found.find(({ level }) => level === "bad") ?? found.find(({ level }) => level === "warn"));
  show("outage");
  show("about", printable(`${stats.namespace} · ${stats.judge_model ?? "model not known"} · v${stats.version}`));
  show("updated", `as of ${stats.now.slice(11, 19)} UTC`);
  show("findings", found.map(findingCard));
  show("counts", counts(stats));
  show("waiting", waitingList(reading, view.limits.waiting));
  show("tabs", FINISHED_STATES.map(tab));
  show("finished", finishedList(reading, view.tab, view.limits.finished));
  show("judges", stats.judges.map(replicaRow));
  show("signs", signs.map(signRow));
  drawGroup(reading);
}

function drawGroup({ groupId, group, stats }) {
  const panel = byId("group");
  panel.hidden = !groupId;
  show("group", groupId && groupPanel(groupId, group, stats.now));
  if (groupId && view.focusGroup) panel.focus();
  view.focusGroup = false;
}

function drawOutage(error) {
  const subject = error.code === "store_unavailable" ? "Store" : "Gateway";
  const board = byId("board");
  board.classList.add("stale");
  setTitle({ subject, headline: "Down" });
  const caveat = !board.hidden && " The figures below are old.";
  show("outage", el("strong", {}, `${subject}: down. `), printable(error.message), caveat);
  if (!(error instanceof GatewayError)) throw error;
}

function setTitle(trouble) {
  document.title = `${trouble ? `${trouble.subject}: ${trouble.headline} · ` : ""}genrm-gateway`;
}

function askForKey() {
  byId("board").hidden = true;
  byId("unlock").hidden = false;
  show("outage");
  show("wrong-key", apiKey() && "The gateway refused that key.");
  byId("unlock").elements.key.focus();
}

async function act({ action, group, attempt }) {
  const name = `attempt ${attempt} of ${printable(group)}`;
  const warning = "Its rows get no rewards, and a Gym run that waits for them aborts.";
  if (action === "cancel" && !confirm(`Cancel ${name}? ${warning}`)) return;
  const outcome = await changeCohort(action, group, attempt).then(
    () => (action === "cancel" ? `Cancelled ${name}.` : `Sent ${name} to the judge again.`),
    (error) => `Could not ${action} ${name}. ${printable(error.message)}`,
  );
  show("notice", outcome);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => show("notice"), NOTICE_MS);
  refresh();
}

function openGroup(groupId) {
  history.pushState(null, "", groupId ? `#${new URLSearchParams({ group: groupId })}` : location.pathname);
  followAddress();
}

function followAddress() {
  view.focusGroup = true;
  refresh();
}

function onSubmit(id, field, handle) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle(event.target.elements[field].value);
  });
}

onSubmit("search", "group", openGroup);
onSubmit("unlock", "key", (key) => {
  setApiKey(key.trim());
  byId("unlock").reset();
  refresh();
});

byId("pause").addEventListener("click", () => {
  view.paused = !view.paused;
  show("pause", view.paused ? "Resume" : "Pause");
  refresh();
});

byId("board").addEventListener("click", (event) => {
  const data = event.target.closest("button")?.dataset;
  if (!data) return;
  if (data.action) return act(data);
  if ("close" in data) return openGroup(null);
  if (data.tab) view.tab = data.tab;
  if (data.more) view.limits[data.more] = Math.min(view.limits[data.more] * 4, MOST_ROWS);
  refresh();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && openGroupId()) openGroup(null);
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    byId("search").elements.group.focus();
  }
});
document.addEventListener("visibilitychange", () => document.hidden || view.paused || refresh());
window.addEventListener("hashchange", followAddress);
refresh();
