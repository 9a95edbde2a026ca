// Changes to people and schedules.
import { postJson } from "./api.js";
import { html } from "./dom.js";
import { formatSentence } from "./format.js";
import { openDialog, openFormDialog } from "./forms.js";

export const createNotes = (notes) => notes.map((note) => html.p({ class: "note" }, formatSentence(note)));

/**
 * Opens a form that posts `createOperation(values)`, and then awaits `onChange(isApplied)`.
 * The agent's notes on the change stay on screen until they are closed, even if the view changes.
 */
export function openOperationDialog(title, { createOperation, confirmation, onChange, ...formOptions }) {
  openFormDialog(title, {
    submitText: "Save",
    ...formOptions,
    async onSubmit(values) {
      const { notes } = await postJson("operations", createOperation(values)).catch(async (error) => {
        await onChange(false);
        throw error.code === "stale_revision"
          ? new Error("not saved, because somebody else changed this person meanwhile. Cancel to see their change, and then try again")
          : error;
      });
      await onChange(true);
      return notes.length ? () => openDialog(confirmation, createNotes(notes), { className: "notes" }) : confirmation;
    },
  });
}
