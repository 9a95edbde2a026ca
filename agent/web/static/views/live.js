// The camera, the door and the latest decisions of this scanner.
import { getJson } from "../api.js";
import { createCamera } from "../camera.js";
import { createButton, createCard, createTag, html, setText, updateContent, updateList } from "../dom.js";
import { createDoorTags } from "../door.js";
import { OUTCOME_LABELS, formatCode, formatTime, joinParts } from "../format.js";
import { createPersonLink } from "../people.js";
import { startPolling } from "../polling.js";
import { hasRole, scannerStatus, subscribeStatus } from "../status.js";
import { createScoreGauge, describeReason, formatScore, openExplanation } from "./explanation.js";
import { formatWarning } from "./scanners.js";
import { createSimulationCard } from "./simulation.js";

const SHORT_LIST_LENGTH = 8;

function createDecisionRow(decision) {
  const reason = describeReason(decision), time = formatTime(decision.time);
  return html.li({ class: decision.outcome }, createTag(OUTCOME_LABELS[decision.outcome]),
    html.div({},
      decision.person && html.div({}, createPersonLink(decision.person, decision.person_id), ` ${decision.finger ?? ""}`),
      reason && html.div({}, reason),
      createScoreGauge(decision),
      html.small({}, joinParts(time, formatScore(decision), decision.source))),
    decision.score !== null && createButton("Why", () => openExplanation(decision), `Why: ${decision.person ?? reason}, ${time}`));
}

function createNotices({ enrolment, fault, warnings, pendingCount }) {
  return [
    enrolment && html.p({ class: "note match" }, `${enrolment.person} is being enrolled, so nobody is admitted here. `,
      hasRole("receptionist") && html.a({ href: `#/enrol/${enrolment.id}` }, "Follow the enrolment")),
    fault && html.p({ class: "note fault" }, `Fault: ${formatCode(fault)}.`),
    warnings.map((code) => html.p({ class: "note" }, formatWarning(code))),
    pendingCount > 0 && html.p({ class: "note" }, `Rebuilding templates: ${pendingCount.toLocaleString()} to go. Some people are not recognised yet.`),
  ];
}

export function renderLive({ signal }) {
  const list = html.ul({ class: "decisions", "data-empty": "Nobody has come yet." }), announcement = html.p({ class: "visually-hidden", role: "status" });
  const notices = html.div({ class: "stack" }), doorTags = html.div({ class: "actions door", role: "group", "aria-label": "Door" });
  const [simulationCard, followPresentations] = scannerStatus.simulation && hasRole("receptionist") ? createSimulationCard(signal) : [];
  let decisions = [], isExpanded = false;
  const moreButton = createButton("Show more", () => {
    isExpanded = !isExpanded;
    updateDecisions();
  });

  function updateDecisions() {
    updateList(list, isExpanded ? decisions : decisions.slice(0, SHORT_LIST_LENGTH), createDecisionRow);
    setText(moreButton, isExpanded ? "Show fewer" : "Show more");
    moreButton.hidden = decisions.length <= SHORT_LIST_LENGTH;
  }

  updateDecisions();
  subscribeStatus(({ state, enrolment, isStale }) => {
    updateContent(doorTags, isStale ? null : state.door, createDoorTags);
    updateContent(notices, { enrolment, fault: state.fault, warnings: state.warnings, pendingCount: state.pending_templates }, createNotices);
  }, signal);
  startPolling({
    load: () => getJson("decisions"),
    render(response) {
      const [latest] = response.decisions;
      if (decisions.length && latest?.id !== decisions[0].id) {
        setText(announcement, latest ? joinParts(OUTCOME_LABELS[latest.outcome], latest.person, describeReason(latest)) : "");
      }
      decisions = response.decisions;
      updateDecisions();
      followPresentations?.(decisions);
    },
    intervalMs: 300,
    staleAfterMs: 4000,
    signal,
  });

  return html.div({ class: "stack" },
    html.h1({ class: "visually-hidden", tabindex: -1 }, "Live"),
    notices,
    html.div({ class: "columns" },
      html.div({ class: "stack" }, html.section({ "aria-label": "Scanner" }, createCamera(signal), doorTags), simulationCard),
      createCard("Decisions", hasRole("receptionist") && html.a({ class: "button quiet", href: "#/enrol" }, "Enrol a person"), list, moreButton, announcement)));
}
