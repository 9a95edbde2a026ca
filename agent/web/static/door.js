import { createTag } from "./dom.js";

const DOOR_TAGS = {
  lock: { locked: ["Locked"], unlocked: ["Unlocked", "match"] },
  position: { closed: ["Door closed"], open: ["Door open", "retry"] },
  alarm: { held_open: ["Held open", "no_match"], forced_open: ["Forced open", "no_match"] },
  panel: { online: ["Panel online"], offline: ["Panel offline", "fault"] },
  feedback: {
    ready: ["Light: ready"],
    accepted: ["Light: accepted", "match"],
    refused: ["Light: refused", "no_match"],
    try_again: ["Light: try again", "retry"],
    fault: ["Light: fault", "fault"],
  },
};

/** Creates a tag for each device that the door has. */
export const createDoorTags = (door) =>
  Object.entries(DOOR_TAGS).filter(([device, tags]) => tags[door?.[device]]).map(([device, tags]) => createTag(...tags[door[device]]));
