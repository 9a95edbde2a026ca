// The camera's image, and the instruction to the person at the scanner.
import { getJson } from "./api.js";
import { html, setText } from "./dom.js";
import { capitalize, formatCode } from "./format.js";
import { startPolling } from "./polling.js";
import { hasRole, subscribeStatus } from "./status.js";

const PHASE_PROMPTS = {
  starting: "Starting",
  waiting: "Place a finger",
  capturing: "Hold still",
  deciding: "Hold still",
  waiting_for_lift: "Lift the finger",
  stopped: "Stopped",
};

export const createJpegUrl = (base64) => `data:image/jpeg;base64,${base64}`;

/** `getInstruction()` may replace the prompt for a scanner that is waiting. */
export function createCamera(signal, getInstruction = () => null) {
  const image = html.img({ alt: "The camera’s image", hidden: true }), placeholder = html.p();
  const prompt = html.p({ class: "prompt" }), showsImage = hasRole("receptionist");
  let preview = {};

  function showPreview(isStale) {
    image.hidden = isStale || !preview.image;
    setText(placeholder, image.hidden ? "No image" : "");
  }

  subscribeStatus(({ state, isStale }) => {
    if (isStale) setText(prompt, "The scanner’s state is unknown", "");
    else if (state.state === "fault") setText(prompt, `Fault: ${formatCode(state.fault ?? "unknown")}`, "fault");
    else if (state.state === "capturing" && preview.hint) setText(prompt, capitalize(preview.hint), "retry");
    else setText(prompt, (state.state === "waiting" && getInstruction()) || PHASE_PROMPTS[state.state], "");
    if (isStale) showPreview(true);
  }, signal);
  if (showsImage) {
    startPolling({
      load: () => getJson("preview"),
      render(response) {
        if (response.image && response.image !== preview.image) image.src = createJpegUrl(response.image);
        preview = response;
        showPreview(false);
      },
      onStale: () => showPreview(true),
      intervalMs: 120,
      signal,
    });
  }
  return [showsImage && html.div({ class: "screen" }, image, placeholder), prompt];
}
