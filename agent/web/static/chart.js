// A stacked bar chart of outcomes over time, in the browser's time zone.
import { createTag, html } from "./dom.js";
import { OUTCOME_LABELS } from "./format.js";

const HOUR_MS = 3600e3, DAY_MS = 24 * HOUR_MS, MAX_BARS = 120, AXIS_LABEL_COUNT = 8;
const OUTCOMES = Object.keys(OUTCOME_LABELS);

// In ascending order: the longest period, the start of the bar at `index` after `date`'s, and the label.
const UNITS = [
  { name: "hour", maxMs: 2.1 * DAY_MS, format: { hour: "numeric" },
    getStart: (date, index) => new Date(date - (date.getMinutes() * 60 + date.getSeconds()) * 1000 - date.getMilliseconds() + index * HOUR_MS) },
  { name: "day", maxMs: 93 * DAY_MS, format: { day: "numeric", month: "short" },
    getStart: (date, index) => new Date(date.getFullYear(), date.getMonth(), date.getDate() + index) },
  { name: "month", maxMs: Infinity, format: { month: "short", year: "numeric" },
    getStart: (date, index) => new Date(date.getFullYear(), date.getMonth() + index) },
];

/** Returns the bucket size to request. Hours sum to local days across a daylight-saving change. */
export const getBucketSeconds = (since, until) => (since && until - since <= 400 * DAY_MS ? 3600 : 86400);

/** Sums `buckets` into bars for the period. Without `since`, the period starts at the first bucket. */
export function aggregateBuckets(buckets, since, until) {
  const isDaily = getBucketSeconds(since, until) > 3600;
  // A day's bucket has today's UTC offset, so only its middle is certain to lie in the right local day.
  const getTime = (bucket) => bucket.start * 1000 + (isDaily ? DAY_MS / 2 : 0);
  const start = since ?? new Date(Math.min(until - 6 * DAY_MS, ...buckets.slice(0, 1).map(getTime)));
  const unit = UNITS.slice(isDaily ? 1 : 0).find(({ maxMs }) => until - start <= maxMs), format = new Intl.DateTimeFormat(undefined, unit.format);
  const bars = new Map();
  for (let index = 1 - MAX_BARS; index <= 0; index++) {
    const barStart = unit.getStart(new Date(until - 1), index);
    if (barStart >= unit.getStart(start, 0)) bars.set(+barStart, { label: format.format(barStart), counts: OUTCOMES.map(() => 0) });
  }
  const totals = OUTCOMES.map(() => 0);
  for (const bucket of buckets) {
    const bar = bars.get(+unit.getStart(new Date(getTime(bucket)), 0));
    OUTCOMES.forEach((outcome, index) => {
      totals[index] += bucket[outcome];
      if (bar) bar.counts[index] += bucket[outcome];
    });
  }
  return { unit: unit.name, bars: [...bars.values()], totals };
}

export function createChart({ unit, bars, totals }) {
  const sumCounts = (counts) => counts.reduce((sum, count) => sum + count);
  const describeCounts = (counts) => counts.flatMap((count, index) => (count ? `${OUTCOME_LABELS[OUTCOMES[index]]} ${count.toLocaleString()}` : [])).join(", ") || "none";
  const maxCount = Math.max(0, ...bars.map(({ counts }) => sumCounts(counts))), labelStep = Math.ceil(bars.length / AXIS_LABEL_COUNT);
  if (!maxCount) return html.p({ class: "muted" }, "No attempts in this period.");
  const busiestBar = bars.find(({ counts }) => sumCounts(counts) === maxCount);
  return [
    html.div({ class: "tags" }, totals.map((total, index) => createTag(`${OUTCOME_LABELS[OUTCOMES[index]]} ${total.toLocaleString()}`, OUTCOMES[index]))),
    html.div({
      class: "chart",
      role: "img",
      "data-max": `${maxCount.toLocaleString()} per ${unit}`,
      "aria-label": `Attempts per ${unit}. The busiest is ${busiestBar.label}: ${describeCounts(busiestBar.counts)}.`,
    }, bars.map(({ label, counts }) => html.div({ title: `${label}: ${describeCounts(counts)}` },
      counts.map((count, index) => count > 0 && html.i({ class: OUTCOMES[index], style: { height: `${100 * count / maxCount}%` } }))))),
    html.div({ class: "axis", "aria-hidden": "true" },
      bars.map(({ label }, index) => html.span({}, index % labelStep === 0 && bars.length - index >= labelStep && label))),
  ];
}
