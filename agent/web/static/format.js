// Text for codes, numbers and times. Times are in the browser's time zone.

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const formatCode = (code) => capitalize(code.replaceAll("_", " "));
export const formatSentence = (text) => capitalize(/[.!?…]$/.test(text) ? text : `${text}.`);
export const joinParts = (...parts) => parts.filter(Boolean).join(" · ");
export const formatCount = (count, singular, plural = `${singular}s`) => `${count.toLocaleString()} ${count === 1 ? singular : plural}`;

const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const DATE_TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const formatTime = (time) => TIME_FORMAT.format(new Date(time));
export const formatDate = (time) => DATE_FORMAT.format(new Date(time));
export const formatDateTime = (time) => DATE_TIME_FORMAT.format(new Date(time));

/** Parses YYYY-MM-DD as local midnight; `new Date` would use UTC. */
export const parseLocalDate = (isoDate) => new Date(`${isoDate}T00:00`);

export function formatDuration(seconds) {
  const [unitSeconds, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => seconds >= 2 * size) ?? [1, "second"];
  return formatCount(Math.round(seconds / unitSeconds), unit);
}

export const OUTCOME_LABELS = { match: "Match", no_match: "No match", retry: "Retry", fault: "Fault" };
