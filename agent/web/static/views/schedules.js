// Weekly hours in which a group is admitted.
import { getJson } from "../api.js";
import { createButton, createHeading, html, updateList } from "../dom.js";
import { joinParts } from "../format.js";
import { createInput } from "../forms.js";
import { openOperationDialog } from "../operations.js";
import { startPolling } from "../polling.js";
import { hasRole } from "../status.js";

/** Creates a text field whose suggestions are the strings that `names` resolves to. */
function createSuggestingInput(label, attributes, names, help) {
  const suggestions = html.datalist({ id: `${attributes.name}-suggestions` });
  names.then((values) => suggestions.append(...values.map((value) => html.option({ value }))), () => {});
  return [createInput(label, { ...attributes, list: suggestions.id }, help), suggestions];
}

const formatSubject = ({ group, scanner }) => `${group} at ${scanner ?? "every scanner"}`;

/** Without `schedule`, adds one that is not among `existingSchedules`. */
function editSchedule(schedule, onChange, existingSchedules = []) {
  const timezone = schedule?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  openOperationDialog(schedule ? `Schedule of ${formatSubject(schedule)}` : "Add schedule", {
    fields: [
      !schedule && [
        createSuggestingInput("Group", { name: "group", required: true }, getJson("groups").then(({ groups }) => groups.map(({ name }) => name))),
        createSuggestingInput("Scanner", { name: "scanner" }, getJson("audit/scanners").then(({ scanners }) => scanners), "Leave it empty for every scanner."),
      ],
      createInput("Hours", { name: "hours", required: true, value: schedule?.hours }, "For example: mon-fri 08:00-18:00, sat 9-12"),
      createSuggestingInput("Time zone", { name: "timezone", required: true, value: timezone }, Promise.resolve(Intl.supportedValuesOf("timeZone"))),
    ],
    createOperation(values) {
      const { group, scanner } = schedule ?? { group: values.group.trim(), scanner: values.scanner.trim() || null };
      const subject = formatSubject({ group, scanner });
      if (existingSchedules.some((other) => formatSubject(other).toLowerCase() === subject.toLowerCase())) {
        throw new Error(`there is already a schedule for ${subject}: edit that one`);
      }
      return { verb: "schedule", group, scanner, hours: values.hours, timezone: values.timezone };
    },
    confirmation: "Saved the schedule.",
    onChange,
  });
}

function removeSchedule(schedule, onChange) {
  openOperationDialog(`Remove the schedule of ${formatSubject(schedule)}?`, {
    fields: html.p({}, "The group is then no longer limited to these hours."),
    submitText: "Remove",
    isDestructive: true,
    createOperation: () => ({ verb: "schedule", group: schedule.group, scanner: schedule.scanner, hours: null }),
    confirmation: "Removed the schedule.",
    onChange,
  });
}

export function renderSchedules({ signal }) {
  const list = html.ul({ "data-empty": "There are no schedules, so every group is admitted at any hour." });
  const createRow = (schedule) => html.li({},
    html.div({}, html.b({}, formatSubject(schedule)), html.small({}, joinParts(schedule.hours, schedule.timezone))),
    hasRole("admin") && html.div({ class: "actions" },
      createButton("Edit", () => editSchedule(schedule, refresh), `Edit ${formatSubject(schedule)}`),
      createButton("Remove", () => removeSchedule(schedule, refresh), `Remove ${formatSubject(schedule)}`)));
  let schedules = [];
  const refresh = startPolling({
    load: () => getJson("schedules"),
    render: (response) => updateList(list, (schedules = response.schedules), createRow),
    intervalMs: 5000,
    signal,
  });
  return html.div({ class: "narrow stack" },
    createHeading("Schedules", hasRole("admin") && createButton("Add schedule", () => editSchedule(null, refresh, schedules), null, null)),
    html.section({}, html.p({ class: "muted" }, "A schedule limits a group to certain hours of the week."), list));
}
