// The signed-in account and, for an admin, all accounts.
import { getJson, postJson, sendRequest, setToken } from "../api.js";
import { createButton, createCard, createDetails, createHeading, html, updateList } from "../dom.js";
import { capitalize } from "../format.js";
import { createInput, createSelect, openFormDialog } from "../forms.js";
import { startPolling } from "../polling.js";
import { hasRole, scannerStatus } from "../status.js";
import { INSECURE_CONNECTION_TEXT } from "./sign-in.js";

const MIN_PASSWORD_LENGTH = 12;
const ROLE_DESCRIPTIONS = {
  viewer: "sees everything except finger images",
  receptionist: "also enrols and changes people",
  admin: "also manages accounts and schedules",
};

const createRoleField = (role) => createSelect("Role", "role", Object.keys(ROLE_DESCRIPTIONS).map((name) => [name, capitalize(name)]), role,
  Object.entries(ROLE_DESCRIPTIONS).map(([name, description]) => `${capitalize(name)}: ${description}.`).join(" "));

function createPasswordFields() {
  const attributes = { type: "password", required: true, autocomplete: "new-password" };
  return [
    createInput("New password", { ...attributes, name: "password", minlength: MIN_PASSWORD_LENGTH }, `At least ${MIN_PASSWORD_LENGTH} characters.`),
    createInput("Repeat it", { ...attributes, name: "repetition" }),
  ];
}

function postPassword(path, { repetition, ...body }) {
  if (repetition !== body.password) throw new Error("the two passwords differ");
  return postJson(path, body);
}

function changeOwnPassword() {
  openFormDialog("Change password", {
    fields: [
      createInput("Current password", { name: "current_password", type: "password", required: true, autocomplete: "current-password" }),
      createPasswordFields(),
    ],
    submitText: "Change password",
    async onSubmit(values) {
      await postPassword("session/password", values);
      return "Changed your password, and ended your other sessions.";
    },
  });
}

async function signOut() {
  // This browser forgets the session even if the agent is unreachable. It then expires there.
  await sendRequest("DELETE", "session", undefined, { timeoutMs: 3000 }).catch(() => {});
  setToken(null);
  location.replace(location.pathname);
}

function createAccountsCard(signal) {
  const list = html.ul({ "data-empty": "No accounts yet. Add one for each colleague, so that the activity log names them." });
  const openAccountDialog = (title, options, submit, confirmation) => openFormDialog(title, {
    ...options,
    async onSubmit(values) {
      await submit(values);
      await refresh();
      return confirmation;
    },
  });
  const addAccount = () => openAccountDialog("Add account", {
    fields: [createInput("Name", { name: "name", required: true, maxlength: 64 }), createRoleField("receptionist"), createPasswordFields()],
    submitText: "Add account",
  }, (values) => postPassword("accounts", values), "Added the account.");
  const createActions = ({ name, role }) => html.div({ class: "actions" },
    createButton("Role", () => openAccountDialog(`Role of ${name}`, { fields: createRoleField(role), submitText: "Save" },
      (values) => postJson("accounts/role", { name, ...values }), `Changed the role of ${name}.`), `Role of ${name}`),
    isSecureContext && createButton("Password", () => openAccountDialog(`Password of ${name}`, { fields: createPasswordFields(), submitText: "Save" },
      (values) => postPassword("accounts/password", { name, ...values }), `Changed the password of ${name}.`), `Password of ${name}`),
    createButton("Remove", () => openAccountDialog(`Remove ${name}?`,
      { fields: html.p({}, "The account is signed out at once."), submitText: "Remove", isDestructive: true },
      () => postJson("accounts/remove", { name }), `Removed ${name}.`), `Remove ${name}`));
  const refresh = startPolling({
    load: () => getJson("accounts"),
    render: ({ accounts }) => updateList(list, accounts, (account) => html.li({},
      html.div({}, html.b({}, account.name), html.small({}, capitalize(account.role))),
      account.name !== scannerStatus.account.name && createActions(account))),
    intervalMs: 5000,
    signal,
  });
  return createCard("Accounts on this scanner", isSecureContext && createButton("Add account", addAccount, null, null),
    !isSecureContext && html.p({ class: "note" }, INSECURE_CONNECTION_TEXT), list);
}

export function renderAccount({ signal }) {
  const { name, role } = scannerStatus.account;
  return html.div({ class: "narrow stack" },
    createHeading("Account", createButton("Sign out", signOut)),
    html.section({}, createDetails([
      ["Signed in", name ?? "With the scanner’s token"],
      ["Role", capitalize(role)],
      name && ["Password", "", createButton("Change password", changeOwnPassword)],
    ])),
    hasRole("admin") && createAccountsCard(signal));
}
