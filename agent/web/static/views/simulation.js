// The controls of a simulated scanner and its virtual door.
import { postJson } from "../api.js";
import { createCombobox } from "../combobox.js";
import { createButton, createCard, html, setText } from "../dom.js";
import { OUTCOME_LABELS, formatSentence } from "../format.js";
import { createCheckbox, createSelect, showError } from "../forms.js";
import { loadPersonOptions } from "../people.js";
import { scannerStatus, subscribeStatus } from "../status.js";

const IMPOSTOR_OPTION = { text: "An impostor", value: { person_id: null } };
// A decision follows its presentation's end by the time that recognition takes.
const DECISION_GRACE_MS = 5000;

const createFingerOptions = ({ person, person_id, fingers }) =>
  Object.keys(fingers).map((finger) => ({ text: `${person}, ${finger}`, value: { person_id, finger } }));

/** Creates the checkbox that lets the simulation present fingers by itself. */
export function createAutomaticCheckbox(label, signal) {
  const checkbox = createCheckbox(label, {}), input = checkbox.firstChild;
  let reportedValue = null;
  input.onchange = () => postJson("simulation/automatic", { enabled: input.checked }).catch((error) => {
    input.checked = reportedValue;
    showError(error);
  });
  subscribeStatus(({ simulation }) => {
    if (simulation && simulation.is_automatic !== reportedValue) input.checked = reportedValue = simulation.is_automatic;
  }, signal);
  return checkbox;
}

/** Returns the card, and a function that takes each new list of decisions. */
export function createSimulationCard(signal) {
  const { scanner, scanners, has_door: hasDoor } = scannerStatus.simulation, result = html.p({ class: "muted", role: "status" },
    "Only fingers that were enrolled in a simulation can match. Automatic visitors wait for two minutes after you present one.");
  let selection = IMPOSTOR_OPTION.value, awaitedSources = new Set(), activeAt = 0;
  const [personField] = createCombobox("Simulated person", IMPOSTOR_OPTION, (search) => loadPersonOptions(search, createFingerOptions), (value) => (selection = value));
  const form = html.form({ class: "fields" }, personField, createSelect("Scanner", "scanner", scanners.map((name) => [name, name]), scanner), html.button({}, "Present finger"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const { source } = await postJson("simulation/presentations", { ...selection, scanner: form.scanner.value });
      if (scannerStatus.enrolment) return setText(result, "The finger goes to the enrolment in progress.");
      awaitedSources.add(source);
      activeAt = performance.now();
      setText(result, awaitedSources.size > 1 ? `Presenting ${awaitedSources.size} fingers in turn…` : "Presenting…");
    } catch (error) {
      setText(result, `Not presented. ${formatSentence(error.message)}`);
    }
  };

  function followPresentations(decisions) {
    if (!awaitedSources.size) return;
    const decision = decisions.findLast(({ source }) => awaitedSources.has(source));
    if (decision || scannerStatus.simulation?.pending_count || scannerStatus.state.state !== "waiting") activeAt = performance.now();
    if (decision) {
      awaitedSources.delete(decision.source);
      setText(result, `${OUTCOME_LABELS[decision.outcome]} (${decision.source}).`);
    } else if (performance.now() - activeAt > DECISION_GRACE_MS) {
      setText(result, `The scanner made no decision (${[...awaitedSources].join("; ")}). Present the finger again.`);
      awaitedSources = new Set();
    }
  }

  const operateDoor = (action) => postJson("simulation/door", { action }).catch(showError);
  const isDoorOpen = () => scannerStatus.state.door?.position === "open";
  const doorButton = createButton("Open the door", () => operateDoor(isDoorOpen() ? "close" : "open"));
  subscribeStatus(() => setText(doorButton, isDoorOpen() ? "Close the door" : "Open the door"), signal);
  const card = createCard("Simulation", createAutomaticCheckbox("Automatic visitors", signal), form, result,
    hasDoor && html.div({ class: "actions start" }, createButton("Press the exit button", () => operateDoor("exit_button")), doorButton));
  return [card, followPresentations];
}
