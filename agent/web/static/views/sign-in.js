import { postJson, setToken } from "../api.js";
import { html } from "../dom.js";
import { createForm, createInput } from "../forms.js";

export const INSECURE_CONNECTION_TEXT =
  "This connection is not encrypted, so it takes no password. Set tls = true under [page] in the scanner’s configuration, and use HTTPS.";

export function renderSignIn(hadSession, onSignIn) {
  // A secure context is HTTPS or loopback. Without one, a password must not even be sent.
  const form = isSecureContext && createForm({
    fields: [
      createInput("Account", { name: "name", required: true, autofocus: true, autocomplete: "username", autocapitalize: "none" }),
      createInput("Password", { name: "password", type: "password", required: true, autocomplete: "current-password" }),
    ],
    submitText: "Sign in",
    async onSubmit(credentials) {
      setToken((await postJson("session", credentials)).token);
      onSignIn();
    },
  });
  return html.section({ class: "narrow sign-in" },
    html.h1({ tabindex: -1 }, "Sign in"),
    hadSession && html.p({ class: "note" }, "Your session has ended."),
    form || html.p({ class: "note" }, INSECURE_CONNECTION_TEXT),
    html.p({ class: "muted" }, "No account yet, or a forgotten password? Run ", html.code({}, "crossvein page"),
      " on the scanner, and open the address that it prints."));
}
