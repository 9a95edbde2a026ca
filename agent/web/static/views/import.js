// Imports people from a spreadsheet and their images. The upload is checked first, and stored only on request.
import { findJson, postJson, sendRequest } from "../api.js";
import { createButton, createHeading, html, updateContent } from "../dom.js";
import { formatCount, formatSentence } from "../format.js";
import { createCheckbox, createForm, createInput, showError } from "../forms.js";
import { createNotes } from "../operations.js";
import { startPolling } from "../polling.js";

const UPLOAD_TIMEOUT_MS = 3600e3;

function createUploadForm() {
  return createForm({
    fields: [
      html.p({}, "Save the spreadsheet as CSV, with one row for each image and the columns ",
        ["person", "finger", "path"].map((name) => [html.code({}, name), " "]), "and optionally ",
        ["groups", "valid_from", "valid_until"].map((name) => [html.code({}, name), " "])),
      createInput("The CSV file and its images", { name: "files", type: "file", multiple: true }),
      createInput("Or a directory that holds them", { name: "directory", type: "file", webkitdirectory: true }),
      createCheckbox("Add the fingers of people who are already enrolled", { name: "add_finger" }),
      html.small({}, "Every row is checked first. Nothing is stored until you confirm."),
    ],
    submitText: "Upload and check",
    async onSubmit(_, form) {
      const files = [...form.files.files, ...form.directory.files].filter((file) => !file.name.startsWith(".")), body = new FormData();
      if (!files.length) throw new Error("choose the files first");
      for (const file of files) body.append("file", file, encodeURIComponent(file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name));
      const { id } = await sendRequest("POST", `imports?add_finger=${form.add_finger.checked}`, body, { timeoutMs: UPLOAD_TIMEOUT_MS });
      location.replace(`#/import/${id}`);
    },
  });
}

function createReport(job, refresh) {
  const createLink = (text, href, className = "button") => html.a({ class: className, href }, text);
  if (!job) return [html.p({ class: "note" }, "The scanner no longer has this upload. People shows whether it was imported."), html.div({ class: "actions" }, createLink("People", "#/people"))];
  const { id, state, report, message } = job;
  const discardUpload = () => sendRequest("DELETE", `imports/${id}`).then(() => location.replace("#/import"), showError);
  if (state === "checking" || state === "storing") return html.p({ class: "result" }, state === "checking" ? "Checking the rows…" : "Importing…");
  if (state === "failed") {
    return [
      html.p({ class: "result no_match" }, "Nothing was imported"),
      html.ul({}, (message ? [message] : report.errors).map((error) => html.li({}, formatSentence(error)))),
      html.div({ class: "actions" }, createLink("Choose other files", "#/import")),
    ];
  }
  const contents = `${formatCount(report.people, "person", "people")} with ${formatCount(report.captures, "sample")}`;
  return [
    html.p({ class: "result match" }, state === "stored" ? `Imported ${contents}` : `Ready to import ${contents}`),
    createNotes(report.notes),
    html.div({ class: "actions" }, state === "stored"
      ? createLink("Show people", "#/people")
      : [createButton("Discard", discardUpload), createButton("Import", () => postJson(`imports/${id}/commit`).then(refresh, showError), null, null)]),
  ];
}

function createJobCard(id, signal) {
  const report = html.div({ class: "stack", role: "status" }), progress = html.progress({ "aria-label": "Images processed" });
  const refresh = startPolling({
    load: () => findJson(`imports/${id}`),
    render(job) {
      progress.hidden = !["checking", "storing"].includes(job?.state);
      if (job?.total) Object.assign(progress, { max: job.total, value: job.done });
      updateContent(report, [job?.state], () => createReport(job, refresh));
    },
    intervalMs: 400,
    signal,
  });
  return html.section({}, report, progress);
}

export const renderImport = ({ id, signal }) =>
  html.div({ class: "narrow stack" }, createHeading("Import people"), id ? createJobCard(id, signal) : html.section({}, createUploadForm()));
