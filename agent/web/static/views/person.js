// One person's page.
import { downloadFile, findJson, getJson } from "../api.js";
import { createButton, createCard, createDetails, createHeading, html, setText, updateContent, updateList } from "../dom.js";
import { formatCount, formatDateTime, joinParts } from "../format.js";
import { createCheckbox, createInput, showError } from "../forms.js";
import { openOperationDialog } from "../operations.js";
import {
  createGroupTags, createGroupsField, createStatusTags, createValidityFields, formatLastVisit, formatValidity, getValidityDate, parseGroups,
} from "../people.js";
import { startPolling } from "../polling.js";
import { hasRole } from "../status.js";
import { createEventTag, describeEntry } from "./activity.js";
import { createConflictsCard } from "./conflicts.js";

const HISTORY_LENGTH = 10;

/** Each edit carries the revision that its dialog showed, so that it cannot overwrite a newer change. */
function createEditors(person, refresh) {
  const name = person.person;
  const openEditor = (title, verb, getClaims, options) => openOperationDialog(title, {
    createOperation: (values) => ({ verb, person: person.person_id, revision: person.revision, ...getClaims(values) }),
    onChange: refresh,
    ...options,
  });
  return {
    rename: () => openEditor(`Rename ${name}`, "rename", (values) => values, {
      fields: createInput("Name", { name: "new_name", value: name, required: true, maxlength: 128 }),
      confirmation: "Changed the name.",
    }),
    editGroups: () => openEditor(`Groups of ${name}`, "groups", ({ groups }) => ({ groups: parseGroups(groups) }), {
      fields: createGroupsField(person.groups),
      confirmation: "Changed the groups.",
    }),
    editValidity() {
      const dates = { valid_from: getValidityDate(person.valid_from), valid_until: getValidityDate(person.valid_until) };
      // An unchanged limit is not sent, so that it keeps its time of day.
      const getChanges = (values) => Object.fromEntries(Object.entries(values).filter(([key, date]) => date !== dates[key] || !date));
      openEditor(`Validity of ${name}`, "validity", getChanges, {
        fields: [createValidityFields(dates.valid_from, dates.valid_until), html.small({}, "Both days are included. Leave a date empty for no limit.")],
        confirmation: "Changed the validity.",
      });
    },
    editCredential: () => openEditor(`Credential of ${name}`, "credential", ({ number }) => ({ credential_number: number || null }), {
      fields: createInput("Credential number", { name: "number", value: person.credential_number, inputmode: "numeric", pattern: "\\d{1,20}" },
        "The card number that the scanner reports to an access panel. Leave it empty for none."),
      confirmation: "Changed the credential number.",
    }),
    suspend: () => openEditor(`Suspend ${name}?`, "suspend", () => ({}), {
      fields: html.p({}, "No scanner admits them until you resume their access. Their fingers and groups are kept."),
      submitText: "Suspend",
      confirmation: `Suspended ${name}.`,
    }),
    resume: () => openEditor(`Resume ${name}?`, "resume", () => ({}), {
      fields: html.p({}, "Their groups and validity apply again."),
      submitText: "Resume",
      confirmation: `Resumed ${name}.`,
    }),
    removeFinger: (finger) => openEditor(`Remove ${finger} of ${name}?`, "remove", () => ({ finger }), {
      fields: html.p({}, "The finger is erased from every scanner of this site. This cannot be undone.",
        Object.keys(person.fingers).length === 1 && " It is their only finger, so they cannot enter until you add another."),
      submitText: "Remove finger",
      isDestructive: true,
      confirmation: `Removed ${finger}.`,
    }),
    remove: () => openEditor(`Remove ${name}?`, "remove", (values) => ({ keep_audit: "keep_audit" in values }), {
      fields: [
        html.p({}, "The person and their fingers are erased from every scanner of this site. This cannot be undone."),
        createCheckbox("Keep their name in the activity log", { name: "keep_audit" }),
      ],
      submitText: "Remove person",
      isDestructive: true,
      confirmation: `Removed ${name}.`,
      onChange: (isApplied) => (isApplied ? location.replace("#/people") : refresh()),
    }),
  };
}

function createCards(person, refresh) {
  const editors = createEditors(person, refresh), canEdit = hasRole("receptionist"), fingers = Object.entries(person.fingers);
  const createEditButton = (subject, onclick) => canEdit && createButton("Edit", onclick, `Edit ${subject}`);
  const exportPerson = () => downloadFile(`people/${person.person_id}/export`, {}, `${person.person}.zip`).catch(showError);
  return [
    createCard("Access", null, createDetails([
      ["Status", createStatusTags(person), canEdit && (person.suspended ? createButton("Resume", editors.resume) : createButton("Suspend", editors.suspend))],
      ["Name", person.person, createEditButton("name", editors.rename)],
      ["Groups", createGroupTags(person.groups) || "None", createEditButton("groups", editors.editGroups)],
      ["Validity", formatValidity(person), createEditButton("validity", editors.editValidity)],
      ["Credential", person.credential_number ?? "None", createEditButton("credential", editors.editCredential)],
      ["Last visit", formatLastVisit(person)],
      person.enrolled_at && ["Enrolled", formatDateTime(person.enrolled_at)],
    ])),
    createCard("Fingers", canEdit && html.a({ class: "button quiet", href: `#/enrol?person=${person.person_id}` }, "Add finger"),
      person.unusable_captures > 0 && html.p({ class: "note" }, `${formatCount(person.unusable_captures, "sample")} cannot be used by this scanner’s matcher.`),
      html.ul({ "data-empty": "No finger is enrolled." }, fingers.map(([finger, sampleCount]) => html.li({},
        html.div({}, html.b({}, finger), html.small({}, formatCount(sampleCount, "sample"))),
        canEdit && createButton("Remove", () => editors.removeFinger(finger), `Remove ${finger}`))))),
    canEdit && html.div({ class: "actions" },
      hasRole("admin") && createButton("Export all data", exportPerson),
      createButton("Remove person", editors.remove, null, "quiet destructive")),
  ];
}

const createHistoryRow = (entry) => html.li({}, createEventTag(entry),
  html.div({}, formatDateTime(entry.time), html.small({}, joinParts(entry.scanner, describeEntry(entry)))));

export function renderPerson({ id, signal }) {
  const heading = createHeading("Person", html.a({ class: "button quiet", href: "#/people" }, "All people"));
  const cards = html.div({ class: "stack" }), historyList = html.ul({ "data-empty": "No activity yet." });
  const historyCard = createCard("History", html.a({ class: "button quiet", href: `#/activity?person=${id}&period=all` }, "Show all"), historyList);
  historyCard.hidden = true;
  const refresh = startPolling({
    async load() {
      const person = await findJson(`people/${id}`);
      return { person, entries: person ? (await getJson("audit", { person: id, limit: HISTORY_LENGTH })).entries : [] };
    },
    render({ person, entries }) {
      setText(heading.firstChild, person?.person ?? "No such person");
      updateContent(cards, person, () => (person ? createCards(person, refresh) : html.p({ class: "note" }, "This person has been removed, or the address is wrong.")));
      updateList(historyList, entries, createHistoryRow);
      historyCard.hidden = !person;
    },
    intervalMs: 2000,
    signal,
  });
  return html.div({ class: "stack" }, heading, createConflictsCard(id, signal, refresh), html.div({ class: "columns" }, cards, historyCard));
}
