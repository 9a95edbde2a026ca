// How a person appears, in every view.
import { getJson } from "./api.js";
import { createTag, html } from "./dom.js";
import { formatDate, formatDateTime, parseLocalDate } from "./format.js";
import { createInput } from "./forms.js";

export const createPersonLink = (name, personId) => (personId ? html.a({ href: `#/people/${personId}` }, name) : html.b({}, name));

const ACCESS_TAGS = {
  active: ["Active", "match"],
  suspended: ["Suspended", "no_match"],
  expired: ["Expired", "no_match"],
  not_yet_valid: ["Not yet valid", "retry"],
};

export const createStatusTags = (person) => html.span({ class: "tags" },
  createTag(...ACCESS_TAGS[person.access]),
  person.has_conflict && createTag("Conflict", "fault"),
  person.captures === person.unusable_captures && createTag("No usable finger", "retry"));

export const createGroupTags = (groups) => groups.length > 0 && html.span({ class: "tags" }, groups.map((group) => createTag(group)));

export const formatLastVisit = (person) => (person.last_visit ? formatDateTime(person.last_visit) : "Never");

/** Returns the YYYY-MM-DD of a validity limit, in the time zone that it was set in. */
export const getValidityDate = (timestamp) => timestamp?.slice(0, 10) ?? "";

export function formatValidity({ valid_from: start, valid_until: end }) {
  const formatLimit = (timestamp, dayBoundary) =>
    (timestamp.includes(dayBoundary) ? formatDate(parseLocalDate(getValidityDate(timestamp))) : formatDateTime(timestamp));
  const [startText, endText] = [start && formatLimit(start, "T00:00:00"), end && formatLimit(end, "T23:59:59")];
  if (start && end) return `${startText} to ${endText}`;
  return start ? `From ${startText}` : end ? `Until ${endText}` : "No limit";
}

export const createValidityFields = (start = "", end = "") => html.div({ class: "fields" },
  createInput("First day", { name: "valid_from", type: "date", value: start, max: "2999-12-31" }),
  createInput("Last day", { name: "valid_until", type: "date", value: end, max: "2999-12-31" }));

const MAX_SUGGESTED_GROUPS = 12;

/** Creates a text field for groups, with a toggle for each of the largest groups. */
export function createGroupsField(groups = []) {
  const field = createInput("Groups", { name: "groups", value: groups.map(quoteGroup).join(", ") }, "Separated by commas. A scanner can be set to admit only some groups.");
  const input = field.querySelector("input"), toggles = html.div({ class: "actions start" });
  const updateToggles = () => [...toggles.children].forEach((toggle) => (toggle.ariaPressed = parseGroups(input.value).includes(toggle.textContent)));
  function toggleGroup(group) {
    input.value = [...new Set(parseGroups(input.value)).symmetricDifference(new Set([group]))].map(quoteGroup).join(", ");
    updateToggles();
  }
  input.oninput = updateToggles;
  getJson("groups").then(({ groups: allGroups }) => {
    const largestGroups = allGroups.toSorted((first, second) => second.count - first.count).slice(0, MAX_SUGGESTED_GROUPS);
    toggles.append(...largestGroups.map(({ name }) => html.button({ type: "button", class: "quiet toggle", onclick: () => toggleGroup(name) }, name)));
    updateToggles();
  }, () => {});
  return [field, toggles];
}

// A group from the command line may contain a separator, and must survive an edit of the others.
const quoteGroup = (group) => (/[,;"]/.test(group) ? `"${group.replaceAll('"', '""')}"` : group);

export const parseGroups = (text) =>
  [...text.matchAll(/\s*"((?:[^"]|"")*)"|[^,;]+/g)].map(([plain, quoted]) => (quoted?.replaceAll('""', '"') ?? plain).trim()).filter(Boolean);

const MAX_OPTIONS = 20;

/** Loads combobox options: `createOptions(person)` for each person whom `search` finds. */
export async function loadPersonOptions(search, createOptions) {
  const { people, total } = await getJson("people", { search, limit: MAX_OPTIONS });
  return { options: people.flatMap(createOptions), isTruncated: total > people.length };
}
