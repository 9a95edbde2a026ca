// The site's audit log: filters, a chart of outcomes, and the rows.
import { downloadFile, getJson, postJson } from "../api.js";
import { aggregateBuckets, createChart, getBucketSeconds } from "../chart.js";
import { createCombobox } from "../combobox.js";
import { createButton, createCard, createHeading, createTable, createTag, html, setText, updateContent, updateList } from "../dom.js";
import { OUTCOME_LABELS, formatCode, formatCount, formatDate, formatTime, joinParts, parseLocalDate } from "../format.js";
import { createInput, createOptions, createSelect, getValues, showError } from "../forms.js";
import { openOperationDialog } from "../operations.js";
import { createPager, storeRouteQuery } from "../pager.js";
import { createPersonLink, loadPersonOptions } from "../people.js";
import { startPolling } from "../polling.js";
import { hasRole } from "../status.js";

const PERIODS = [["1", "Today"], ["7", "Last 7 days"], ["30", "Last 30 days"], ["all", "All time"], ["dates", "Choose dates"]];
const EVENT_LABELS = {
  enroll: "Enrolled", remove: "Removed", remove_finger: "Finger removed", rename: "Renamed", groups: "Groups", suspend: "Suspended", resume: "Resumed",
  validity: "Validity", sign_in: "Signed in", sign_in_failed: "Failed sign-in",
};
const KINDS = [
  ["", "Everything"],
  ...Object.entries(OUTCOME_LABELS).map(([outcome, label]) => [`outcome:${outcome}`, label]),
  ...Object.entries(EVENT_LABELS).map(([event, label]) => [`event:${event}`, label]),
];
const ACTOR_LABELS = { page: "the page’s token", command: "the command line" };

const isAttempt = (entry) => Object.hasOwn(OUTCOME_LABELS, entry.outcome);

export const createEventTag = (entry) =>
  (isAttempt(entry) ? createTag(OUTCOME_LABELS[entry.outcome], entry.outcome) : createTag(EVENT_LABELS[entry.event] ?? formatCode(entry.event)));

export const describeEntry = (entry) => joinParts(
  !isAttempt(entry) && entry.outcome,
  entry.reason && (isAttempt(entry) ? formatCode(entry.reason) : entry.reason),
  entry.finger,
  typeof entry.score === "number" && `score ${entry.score.toFixed(1)}`,
  entry.origin !== "live" && entry.origin,
  entry.by && entry.by !== "scanner" && `by ${ACTOR_LABELS[entry.by] ?? entry.by.replace(/^account:/, "")}`);

const createEntryRow = (entry) => html.tr({},
  html.td({}, `${formatDate(entry.time)}, ${formatTime(entry.time)}`),
  html.td({}, createEventTag(entry)),
  html.td({}, entry.person && createPersonLink(entry.person, entry.person_id)),
  html.td({ class: "secondary" }, describeEntry(entry)),
  html.td({ class: "secondary", "data-label": "Scanner" }, entry.scanner));

function addDays(date, dayCount) {
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + dayCount);
}

/** Returns the period's start, and its exclusive end. Either may be null. */
function getPeriod({ period, first, last }) {
  if (period === "dates") return [first ? parseLocalDate(first) : null, last ? addDays(parseLocalDate(last), 1) : null];
  return [period === "all" ? null : addDays(new Date(), 1 - period), null];
}

async function editRetention() {
  const { retention_days: days } = await postJson("operations", { verb: "retention" });
  openOperationDialog("Retention period", {
    fields: createInput("Days", { name: "days", type: "number", min: 1, required: true, value: days }, "Older rows are erased on every scanner of this site. This cannot be undone."),
    createOperation: (values) => ({ verb: "retention", days: Number(values.days) }),
    confirmation: "Changed the retention period.",
    onChange: () => {},
  });
}

export function renderActivity({ query, signal }) {
  let personId = query.person ?? null;
  const rows = html.tbody(), table = createTable("Activity", ["Time", "Event", "Person", "Details", "Scanner"], rows);
  const chart = html.div(), pager = createPager(query.offset, () => refreshRows());
  const dateFields = [["First day", "first"], ["Last day", "last"]].map(([label, name]) => createInput(label, { name, type: "date", value: query[name], min: "1971-01-01", max: "2998-12-31" }));
  const createPersonOption = (person) => ({ text: person.person, value: person.person_id });
  const [personField, setPersonOption] = createCombobox("Person", { text: "Everybody", value: null },
    (search) => loadPersonOptions(search, createPersonOption),
    (value) => {
      personId = value;
      applyFilters();
    });
  const scannerOptions = (names) => [["", "All scanners"], ...new Set([query.scanner, ...names].filter(Boolean)).values().map((name) => [name, name])];
  const filters = html.form({ class: "fields", role: "search", onsubmit: (event) => event.preventDefault() },
    createSelect("Period", "period", PERIODS, PERIODS.some(([value]) => value === query.period) ? query.period : "7"), dateFields, personField,
    createSelect("Event", "kind", KINDS, query.kind), createSelect("Scanner", "scanner", scannerOptions([]), query.scanner));
  const errorText = html.p({ class: "error", role: "alert" });
  table.className = "audit";
  table.hidden = true;

  function getAuditQuery() {
    const values = getValues(filters), [since, until] = getPeriod(values), [field, value] = values.kind.split(":");
    const period = { since: since?.toISOString(), until: until && new Date(until - 1).toISOString() };
    return { person: personId, scanner: values.scanner, ...period, ...(value && { [field]: value }) };
  }

  /** Returns whether the dates are usable. */
  function updateDateFields() {
    const [since, until] = getPeriod(getValues(filters)), isReversed = since && until && since >= until;
    for (const field of dateFields) field.hidden = filters.period.value !== "dates";
    setText(errorText, isReversed ? "The last day is before the first day." : "");
    return !isReversed;
  }

  function applyFilters() {
    updateDateFields();
    pager.reset();
    refreshChart();
  }

  const loadAudit = async (path, parameters, emptyResult) => (updateDateFields() ? getJson(path, { ...getAuditQuery(), ...parameters }) : emptyResult);

  const refreshRows = startPolling({
    load() {
      storeRouteQuery("activity", { ...getValues(filters), person: personId, offset: pager.offset || null });
      return loadAudit("audit", { offset: pager.offset }, { entries: [], total: 0 });
    },
    render({ entries, total }) {
      updateList(rows, entries, createEntryRow);
      table.hidden = !entries.length;
      pager.update(total, formatCount(total, "event"));
    },
    intervalMs: 3000,
    signal,
  });
  const refreshChart = startPolling({
    async load() {
      const [since, end] = getPeriod(getValues(filters)), until = end ?? addDays(new Date(), 1);
      const parameters = { bucket_s: getBucketSeconds(since, until), utc_offset_s: -60 * until.getTimezoneOffset() };
      return aggregateBuckets((await loadAudit("audit/outcomes", parameters, { buckets: [] })).buckets, since, until);
    },
    render: (data) => updateContent(chart, data, createChart),
    intervalMs: 6000,
    signal,
  });
  filters.onchange = (event) => event.target.name && applyFilters();
  // The poll of the rows reports a failure to connect.
  getJson("audit/scanners").then(({ scanners }) => filters.scanner.replaceChildren(...createOptions(scannerOptions(scanners), filters.scanner.value)), () => {});
  if (personId) {
    getJson(`people/${encodeURIComponent(personId)}`).then(createPersonOption, () => ({ text: "(removed)", value: personId })).then(setPersonOption);
  }

  return html.div({ class: "stack" },
    createHeading("Activity",
      hasRole("admin") && createButton("Retention", () => editRetention().catch(showError)),
      createButton("Export CSV", () => downloadFile("audit/export", getAuditQuery(), "crossvein-audit.csv").catch(showError))),
    html.section({}, filters, errorText),
    createCard("Outcomes", null, chart),
    html.section({}, pager.element, table, pager.footer));
}
