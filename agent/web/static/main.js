// The entry point: the session, the header and the router. A route is `#/VIEW[/ID][?QUERY]`.
import { postJson, sessionEvents, setToken } from "./api.js";
import { createTag, html, setText, updateContent } from "./dom.js";
import { formatCode } from "./format.js";
import { scannerStatus, startStatusPolling, subscribeStatus } from "./status.js";
import { renderAccount } from "./views/account.js";
import { renderActivity } from "./views/activity.js";
import { renderEnrolment } from "./views/enrolment.js";
import { renderImport } from "./views/import.js";
import { renderLive } from "./views/live.js";
import { renderPeople } from "./views/people.js";
import { renderPerson } from "./views/person.js";
import { renderScanners } from "./views/scanners.js";
import { renderSchedules } from "./views/schedules.js";
import { renderSignIn } from "./views/sign-in.js";

// Each view's function, and its link in the navigation.
const VIEWS = new Map([
  ["live", [renderLive, "live"]],
  ["people", [(route) => (route.id ? renderPerson : renderPeople)(route), "people"]],
  ["enrol", [renderEnrolment, "people"]],
  ["import", [renderImport, "people"]],
  ["schedules", [renderSchedules, "people"]],
  ["activity", [renderActivity, "activity"]],
  ["scanners", [renderScanners, "scanners"]],
  ["account", [renderAccount, null]],
]);
const [main, nav, accountLink, headerTags] = ["main", "nav", "#account-link", "#header-tags"].map((selector) => document.querySelector(selector));
let sessionController = new AbortController(), viewController = new AbortController();

/** Replaces the view with `render(signal)`. The signal aborts when the view is replaced. */
function showView(title, render) {
  viewController.abort();
  viewController = new AbortController();
  document.querySelectorAll(nav.hidden ? "dialog" : "dialog:not(.notes)").forEach((dialog) => dialog.close());
  document.title = `${title} · crossvein`;
  main.replaceChildren(render(viewController.signal));
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? main.querySelector("h1"))?.focus({ preventScroll: true });
}

function showRoute() {
  const [path, query] = location.hash.slice(2).split("?"), [requestedName, id] = path.split("/");
  const name = VIEWS.has(requestedName) ? requestedName : "live", [render, navigationName] = VIEWS.get(name);
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${navigationName}` ? "page" : null;
  showView(formatCode(name), (signal) => render({ id, query: Object.fromEntries(new URLSearchParams(query)), signal }));
}

function updateHeader({ scanner, account, state, broker, isStale }) {
  setText(document.querySelector("#scanner-name"), scanner);
  setText(accountLink, account.name ?? "Accounts");
  const tags = [
    state.origin !== "live" && [state.origin, "retry"],
    isStale && ["no connection", "no_match"],
    !isStale && state.fault && ["fault", "fault"],
    !isStale && broker !== null && (broker ? ["broker connected", "match"] : ["broker unreachable", "no_match"]),
  ];
  updateContent(headerTags, tags, () => tags.filter(Boolean).map((tag) => createTag(...tag)));
}

function stopSession() {
  sessionController.abort();
  sessionController = new AbortController();
  nav.hidden = accountLink.hidden = true;
  updateContent(headerTags, null, () => null);
}

function startSession() {
  stopSession();
  showView("Connecting", () => html.h1({ class: "visually-hidden" }, "Connecting"));
  let renderedAccount = null;
  startStatusPolling(sessionController.signal);
  subscribeStatus((status) => {
    updateHeader(status);
    nav.hidden = accountLink.hidden = false;
    // A view offers only the actions of the role that it was rendered for.
    const account = JSON.stringify(status.account);
    if (account !== renderedAccount) showRoute();
    renderedAccount = account;
  }, sessionController.signal);
}

/** Exchanges the token in the address, if any, for a session, which survives a restart of the agent. */
async function consumeAddressToken() {
  const token = /^#([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return false;
  history.replaceState(null, "", "#/live");
  stopSession();
  const previousToken = setToken(token);
  try {
    setToken((await postJson("session/token")).token);
  } catch (error) {
    // An outdated bookmark must not end a valid session. After other errors, the token itself still works.
    if (error.status === 401) setToken(previousToken);
  }
  return true;
}

sessionEvents.addEventListener("unauthorized", () => {
  const hadSession = !nav.hidden;
  stopSession();
  showView("Sign in", () => renderSignIn(hadSession, startSession));
});
addEventListener("hashchange", async () => {
  if (await consumeAddressToken()) startSession();
  else if (scannerStatus && !nav.hidden) showRoute();
});
// Another tab has signed in.
addEventListener("storage", (event) => event.newValue && nav.hidden && startSession());
await consumeAddressToken();
startSession();
