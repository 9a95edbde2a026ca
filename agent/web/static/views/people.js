// The searchable list of people.
import { getJson } from "../api.js";
import { createHeading, createTable, html, setText, updateContent, updateList } from "../dom.js";
import { formatCount } from "../format.js";
import { createInput, createOptions, createSelect, debounce, getValues } from "../forms.js";
import { createPager, storeRouteQuery } from "../pager.js";
import { createGroupTags, createPersonLink, createStatusTags, formatLastVisit } from "../people.js";
import { startPolling } from "../polling.js";
import { hasRole } from "../status.js";
import { createConflictsCard } from "./conflicts.js";

const createPersonRow = (person) => html.tr({},
  html.td({}, createPersonLink(person.person, person.person_id)),
  html.td({}, createStatusTags(person)),
  html.td({}, createGroupTags(person.groups)),
  html.td({ class: "secondary" }, Object.keys(person.fingers).join(", ")),
  html.td({ class: "secondary", "data-label": "Last visit" }, formatLastVisit(person)));

export function renderPeople({ query, signal }) {
  const rows = html.tbody(), table = createTable("People", ["Name", "Status", "Groups", "Fingers", "Last visit"], rows);
  const emptyText = html.p({ class: "muted" }), pager = createPager(query.offset, () => refresh());
  const filters = html.form({ class: "fields", role: "search" },
    createInput("Search", { name: "search", type: "search", value: query.search, maxlength: 200, placeholder: "Name" }),
    createSelect("Group", "group", [["", "All groups"], query.group && [query.group, query.group]].filter(Boolean), query.group));
  table.className = "people";
  table.hidden = true;

  const refresh = startPolling({
    load: () => getJson("people", storeRouteQuery("people", { ...getValues(filters), offset: pager.offset || null })),
    render({ people, total }) {
      const isFiltered = Object.values(getValues(filters)).some((value) => value.trim());
      updateList(rows, people, createPersonRow);
      table.hidden = !people.length;
      setText(emptyText, total ? "" : isFiltered ? "Nobody matches this search." : "Nobody is enrolled yet.");
      pager.update(total, formatCount(total, "person", "people"));
    },
    intervalMs: 3000,
    signal,
  });
  startPolling({
    load: () => getJson("groups"),
    render({ groups }) {
      const selectedGroup = filters.group.value, options = new Map([["", "All groups"], ...groups.map(({ name, count }) => [name, `${name} (${count})`])]);
      if (!options.has(selectedGroup)) options.set(selectedGroup, selectedGroup);
      updateContent(filters.group, [...options], (pairs) => createOptions(pairs, selectedGroup));
    },
    intervalMs: 10000,
    signal,
  });
  filters.oninput = debounce(pager.reset);
  filters.onsubmit = (event) => event.preventDefault();

  return html.div({ class: "stack" },
    createHeading("People",
      html.a({ class: "button quiet", href: "#/schedules" }, "Schedules"),
      hasRole("receptionist") && [html.a({ class: "button quiet", href: "#/import" }, "Import"), html.a({ class: "button", href: "#/enrol" }, "Enrol a person")]),
    createConflictsCard(null, signal),
    html.section({}, filters, pager.element, table, emptyText, pager.footer));
}
