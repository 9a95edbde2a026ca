// Guided enrolment. The agent holds its progress and result, under an id that stays in the address.
import { findJson, getJson, postJson, sendRequest } from "../api.js";
import { createCamera } from "../camera.js";
import { createButton, createHeading, createTag, html, setText, updateContent, updateList } from "../dom.js";
import { capitalize, formatCode, formatCount, formatSentence, joinParts } from "../format.js";
import { createForm, createInput, createSelect, debounce, showError } from "../forms.js";
import { createNotes } from "../operations.js";
import { createGroupsField, createPersonLink, createValidityFields, parseGroups } from "../people.js";
import { startPolling } from "../polling.js";
import { scannerStatus } from "../status.js";
import { createAutomaticCheckbox } from "./simulation.js";

const FINGERS = ["right-index", "right-middle", "right-ring", "left-index", "left-middle", "left-ring"];
const POSE_LABELS = { flat: "Flat", roll_left: "Roll left", roll_right: "Roll right" };
const REJECTION_TEXTS = { different_finger: "A different finger" };
const GOOD_QUALITY = 0.6, FAIR_QUALITY = 0.35;

const createLink = (text, href, className = "button quiet") => html.a({ class: className, href }, text);
// `crypto.randomUUID` is missing outside a secure context.
const createEnrolmentId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((word) => word.toString(36)).join("-");

/** The client chooses the id, so that it can follow the enrolment even if the response is lost. */
async function startEnrolment(request) {
  const id = createEnrolmentId();
  await sendRequest("PUT", `enrolments/${id}`, request, { timeoutMs: 5000 }).catch((error) => error.status && Promise.reject(error));
  location.hash = `#/enrol/${id}`;
}

function createFingerField(enrolledFingers = {}) {
  const options = [...new Set([...FINGERS, ...Object.keys(enrolledFingers)])]
    .map((finger) => [finger, Object.hasOwn(enrolledFingers, finger) ? `${finger} (enrolled: add samples)` : finger]);
  return createSelect("Finger", "finger", options, FINGERS.find((finger) => !Object.hasOwn(enrolledFingers, finger)));
}

function createNewPersonForm() {
  const nameStatus = html.small({ role: "status" });
  const nameField = createInput("Name", { name: "person", required: true, maxlength: 128, autofocus: true }, nameStatus), input = nameField.querySelector("input");
  input.oninput = debounce(async () => {
    const name = input.value.trim(), result = name && await getJson("namesakes", { name }).catch(() => null);
    if (name !== input.value.trim()) return;
    const [namesake] = result?.people ?? [];
    nameStatus.dataset.tone = namesake ? "retry" : "match";
    updateContent(nameStatus, [Boolean(result), namesake], () => result && (namesake
      ? [`${namesake.person} is already enrolled. `, html.a({ href: `#/enrol?person=${namesake.person_id}` }, "Add a finger to them"), ", or give a namesake a distinct name."]
      : "A new person."));
  });
  return createForm({
    fields: [nameField, createFingerField(), createGroupsField(), html.details({}, html.summary({}, "Limit the validity, as for a visitor"), createValidityFields())],
    submitText: "Start",
    secondaryAction: createLink("Cancel", "#/people"),
    onSubmit: ({ groups, valid_from, valid_until, ...values }) =>
      startEnrolment({ ...values, groups: parseGroups(groups), valid_from: valid_from || null, valid_until: valid_until || null }),
  });
}

async function showAddFingerForm(card, personId) {
  try {
    const person = await getJson(`people/${encodeURIComponent(personId)}`);
    card.append(createForm({
      fields: [html.p({}, "A further finger for ", createPersonLink(person.person, person.person_id), "."), createFingerField(person.fingers)],
      submitText: "Start",
      secondaryAction: createLink("Cancel", `#/people/${person.person_id}`),
      onSubmit: ({ finger }) => startEnrolment({ person: person.person_id, finger, add_finger: true }),
    }));
  } catch (error) {
    card.append(html.p({ class: "error", role: "alert" }, formatSentence(error.message)));
  }
}

function createSampleTile({ title, quality, state, pose }) {
  const hasQuality = typeof quality === "number";
  const [rating, tone] = quality >= GOOD_QUALITY ? ["Good", "match"] : quality >= FAIR_QUALITY ? ["Fair", "retry"] : ["Poor", "no_match"];
  const description = { accepted: hasQuality ? `${rating}, ${Math.round(100 * quality)}%` : "Accepted", current: POSE_LABELS[pose], waiting: "To come" }[state];
  return html.li({ "aria-current": state === "current" && "step", class: hasQuality && tone },
    html.b({}, title),
    html.div({ class: "gauge" }, hasQuality && html.i({ style: { width: `${100 * quality}%` } })),
    html.small({}, description));
}

function listSamples({ state, progress, samples }) {
  const accepted = samples.filter((sample) => sample.accepted);
  return Array.from({ length: state === "running" ? progress?.wanted ?? 0 : accepted.length }, (_, index) => ({
    // The last presentation only checks the others, and is not stored.
    title: index + 1 === progress.wanted ? "Check" : `Sample ${index + 1}`,
    quality: accepted[index]?.quality,
    state: index < accepted.length ? "accepted" : index === accepted.length ? "current" : "waiting",
    pose: index === accepted.length ? progress.pose : null,
  }));
}

function createResult(enrolment) {
  const createOutcome = (text, tone) => html.h2({ class: `result ${tone}`, tabindex: -1 }, text);
  if (!enrolment) {
    return [
      createOutcome("The result is unknown", "retry"),
      html.p({}, "The scanner has no record of this enrolment: it has restarted, or never received it. People shows whether the finger was stored."),
      html.div({ class: "actions" }, createLink("People", "#/people", "button")),
    ];
  }
  const { state, person, person_id: personId, request } = enrolment;
  if (state === "enrolled") {
    return [
      createOutcome(enrolment.is_new_person ? `Enrolled ${person}` : `Added ${request.finger} to ${person}`, "match"),
      html.p({}, `This finger has ${formatCount(enrolment.capture_count, "stored sample")}.`),
      createNotes(enrolment.notes),
      html.div({ class: "actions" },
        createLink("Add a finger", `#/enrol?person=${personId}`), createLink("Enrol somebody else", "#/enrol"), createLink("Show the person", `#/people/${personId}`, "button")),
    ];
  }
  return [
    createOutcome(state === "cancelled" ? "Cancelled" : "Not enrolled", "no_match"),
    html.p({}, state !== "cancelled" && `${formatSentence(enrolment.message)} `, "Nothing was stored."),
    html.div({ class: "actions" }, createLink("People", "#/people"), createButton("Try again", () => startEnrolment(request).catch(showError), null, null)),
  ];
}

function createSimulationControls(signal) {
  const presentImpostor = () => postJson("simulation/presentations", { person_id: null, scanner: scannerStatus.simulation.scanner }).catch(showError);
  return html.div({ class: "card-heading separated" }, createAutomaticCheckbox("Simulate the person", signal), createButton("Present a wrong finger", presentImpostor));
}

function createProgressCard(id, signal) {
  const subject = html.div({ class: "card-heading" }), samples = html.ol({ class: "samples", "aria-label": "Samples" });
  const rejection = html.p({ class: "note", role: "status" }), result = html.div({ class: "stack" }), controls = html.div({ class: "stack", hidden: true });
  const runningController = new AbortController(), runningSignal = AbortSignal.any([signal, runningController.signal]);
  let progress = null;
  const cancelEnrolment = () => sendRequest("DELETE", `enrolments/${id}`).then(refresh, showError);
  const [screen, prompt] = createCamera(runningSignal, () => progress && capitalize(progress.advice));
  prompt.role = "status";
  const camera = html.div({ class: "stack", hidden: true }, screen, prompt);
  controls.append(rejection, html.div({ class: "actions" }, createButton("Cancel", cancelEnrolment)), scannerStatus.simulation ? createSimulationControls(runningSignal) : "");

  const refresh = startPolling({
    load: () => findJson(`enrolments/${id}`),
    render(enrolment) {
      const isRunning = enrolment?.state === "running", lastSample = enrolment?.samples.at(-1);
      progress = enrolment?.progress;
      updateContent(subject, enrolment && [joinParts(enrolment.person, enrolment.request.finger), enrolment.is_new_person],
        (data) => data && [html.p({}, html.b({}, data[0])), data[1] ? createTag("New person", "match") : createTag("Existing person", "retry")]);
      updateList(samples, enrolment ? listSamples(enrolment) : [], createSampleTile);
      setText(rejection, lastSample && !lastSample.accepted ? `${REJECTION_TEXTS[lastSample.reason] ?? formatCode(lastSample.reason)}: that sample was not used.` : "");
      camera.hidden = controls.hidden = !isRunning;
      if (isRunning) return;
      runningController.abort();
      updateContent(result, enrolment, createResult);
      result.querySelector("h2").focus();
    },
    intervalMs: 250,
    signal: runningSignal,
  });
  return html.section({ class: "enrolment" }, subject, camera, samples, result, controls);
}

export function renderEnrolment({ id, query, signal }) {
  const card = id ? createProgressCard(id, signal) : html.section({}, !query.person && createNewPersonForm());
  if (!id && query.person) showAddFingerForm(card, query.person);
  return html.div({ class: "narrow stack" }, createHeading(id ? "Enrolment" : query.person ? "Add a finger" : "Enrol a person"), card);
}
