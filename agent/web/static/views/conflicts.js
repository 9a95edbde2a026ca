// People who share a finger, a name or a credential number.
import { getJson } from "../api.js";
import { createButton, createCard, createTag, html, updateList } from "../dom.js";
import { createCheckbox } from "../forms.js";
import { openOperationDialog } from "../operations.js";
import { createPersonLink } from "../people.js";
import { startPolling } from "../polling.js";
import { hasRole } from "../status.js";

const DESCRIPTIONS = {
  finger: "The same finger is enrolled for both, so it opens no door.",
  name: "Their names look alike. Rename one of them.",
  credential: "They have the same credential number. Change one of them.",
};

function resolveFingerConflict([first, second], onChange) {
  const getName = (party) => (first.person === second.person ? `${party.person} (id ${party.person_id.slice(0, 8)})` : party.person);
  const choices = [
    ["first", `${getName(first)}: erase it from ${getName(second)}`],
    ["second", `${getName(second)}: erase it from ${getName(first)}`],
    ["distinct", "They are different fingers: keep both"],
  ];
  openOperationDialog("Resolve conflict", {
    fields: [
      html.fieldset({}, html.legend({}, "Whose finger is it?"),
        choices.map(([value, label]) => createCheckbox(label, { type: "radio", name: "choice", value, required: true }))),
      html.small({}, "Somebody who loses their only finger is removed."),
    ],
    submitText: "Resolve",
    createOperation({ choice }) {
      const [owner, other] = choice === "second" ? [second, first] : [first, second];
      return { verb: "resolve", person: owner.person_id, other: other.person_id, distinct: choice === "distinct" };
    },
    confirmation: "Resolved the conflict.",
    onChange,
  });
}

/** Lists the conflicts of `personId`, or all if it is null. The card is hidden while there are none. */
export function createConflictsCard(personId, signal, onChange = () => {}) {
  const list = html.ul(), card = createCard("Conflicts", null, list);
  const createRow = ({ kind, people }) => html.li({ class: "fault" }, createTag(kind),
    html.div({},
      people.map((party, index) => [index > 0 && " and ", createPersonLink(party.person, party.person_id), party.finger && ` (${party.finger})`]),
      html.small({}, DESCRIPTIONS[kind])),
    kind === "finger" && hasRole("receptionist") && createButton("Resolve", () => resolveFingerConflict(people, () => Promise.all([refresh(), onChange()])),
      `Resolve the conflict of ${people.map((party) => party.person).join(" and ")}`));
  card.hidden = true;
  const refresh = startPolling({
    load: () => getJson("conflicts"),
    render({ conflicts }) {
      const relevantConflicts = conflicts.filter(({ people }) => !personId || people.some((party) => party.person_id === personId));
      updateList(list, relevantConflicts, createRow);
      card.hidden = !relevantConflicts.length;
    },
    intervalMs: 3000,
    signal,
  });
  return card;
}
