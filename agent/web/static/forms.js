// Forms and modal dialogs.
import { createButton, html, saveFocus, setText, showToast } from "./dom.js";
import { formatSentence } from "./format.js";

let fieldCount = 0;

/** Labels `control`. `help` is a string, or an element whose text may change. */
export function createField(label, control, help = null) {
  control.id = `field-${++fieldCount}`;
  const description = typeof help === "string" ? html.small({}, help) : help;
  if (description) control.setAttribute("aria-describedby", (description.id = `${control.id}-help`));
  return html.div({ class: "field" }, html.label({ for: control.id }, label), control, description);
}

export const createInput = (label, attributes, help) => createField(label, html.input({ autocomplete: "off", ...attributes }), help);

export const createOptions = (options, selectedValue) =>
  options.map(([value, text]) => html.option({ value, selected: value === selectedValue }, text));

/** `options` holds [value, text] pairs. */
export const createSelect = (label, name, options, selectedValue, help) =>
  createField(label, html.select({ name }, createOptions(options, selectedValue)), help);

export const createCheckbox = (label, attributes) => html.label({ class: "checkbox" }, html.input({ type: "checkbox", ...attributes }), label);

export const getValues = (form) => Object.fromEntries(new FormData(form));

/** Creates a form that awaits `onSubmit(values, form)`, and shows its error above the buttons. */
export function createForm({ fields, submitText, onSubmit, isDestructive = false, secondaryAction = null }) {
  const errorText = html.p({ role: "alert", class: "error" });
  const submitButton = html.button({ class: isDestructive ? "destructive" : null }, submitText);
  const form = html.form({}, fields, errorText, html.div({ class: "actions" }, secondaryAction, submitButton));
  form.onsubmit = async (event) => {
    event.preventDefault();
    // A `disabled` button would lose the focus.
    if (submitButton.ariaDisabled) return;
    submitButton.ariaDisabled = "true";
    setText(errorText, "");
    try {
      await onSubmit(getValues(form), form);
    } catch (error) {
      setText(errorText, formatSentence(error.message));
    }
    submitButton.ariaDisabled = null;
  };
  return form;
}

/** Opens a modal dialog, which is removed when it closes. */
export function openDialog(title, content, { className = null, hasCloseButton = true } = {}) {
  const restoreFocus = saveFocus(document.querySelector("main"));
  const dialog = html.dialog({ "aria-label": title, class: className },
    html.div({ class: "card-heading" }, html.h2({}, title), hasCloseButton && createButton("Close", () => dialog.close())),
    content);
  dialog.addEventListener("close", () => {
    if (!dialog.isConnected) return;
    dialog.remove();
    if (document.activeElement === document.body) restoreFocus();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Opens a dialog around `createForm(options)`. `onSubmit` may return a toast's text, or a function to call after closing. */
export function openFormDialog(title, { onSubmit, ...options }) {
  const form = createForm({
    ...options,
    secondaryAction: createButton("Cancel", () => dialog.close()),
    async onSubmit(...parameters) {
      try {
        const confirmation = await onSubmit(...parameters);
        dialog.close();
        // The browser's own event is asynchronous, but a following dialog needs the focus restored now.
        dialog.dispatchEvent(new Event("close"));
        if (typeof confirmation === "function") confirmation();
        else if (confirmation) showToast(confirmation);
      } catch (error) {
        if (dialog.open) throw error;
        showError(error);
      }
    },
  });
  const dialog = openDialog(title, form, { hasCloseButton: false });
  return dialog;
}

export const showError = (error) => showToast(formatSentence(error.message), "no_match");

/** Returns a function that calls `callback` once no further call has come for `delayMs`. */
export function debounce(callback, delayMs = 150) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(callback, delayMs);
  };
}
