// Numbers, times and users' text, as people read them. cli/status/words.py does the same for the terminal.

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (share) => (share === null ? "-" : `${(100 * share).toFixed(1)}%`);

export const secondsBetween = (start, end) => Math.max((Date.parse(end) - Date.parse(start)) / 1000, 0);

export function duration(seconds) {
  const whole = Math.floor(seconds);
  const twoDigits = (value) => String(value % 60).padStart(2, "0");
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${twoDigits(whole)}s`;
  return `${Math.floor(whole / 3600)}h ${twoDigits(Math.floor(whole / 60))}m`;
}

/** Sorted slots as [first, last] pairs. */
export function runs(slots) {
  const found = [];
  for (const slot of slots) {
    if (found.at(-1)?.[1] === slot - 1) found.at(-1)[1] = slot;
    else found.push([slot, slot]);
  }
  return found;
}

/** Such as "slots 1, 2, 8-15". */
export function slotNames(slots, mostRuns = Infinity) {
  const all = runs(slots);
  const text = ([first, last]) => (first === last ? first : `${first}${last - first > 1 ? "-" : ", "}${last}`);
  const rest = all.length > mostRuns ? `, ... (${slots.length} in all)` : "";
  return `slot${slots.length === 1 ? "" : "s"} ${all.slice(0, mostRuns).map(text).join(", ")}${rest}`;
}

/** Characters that are invisible, or that turn text around, are spelled out. */
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
