// Undoing changes, with a way on if a file has changed since.

import { perform } from "../api.js";
import { messageOf } from "../format.js";
import { confirmed } from "../ui/dialogs.js";

/** How a refusal says that it can be overruled, and what that would do. */
const OFFERS_FORCE = /(The owner's )?`[^`]*--force` would/;

/**
 * All of them, or none. Tells whether it was done.
 * @param {string[]} ids
 */
export async function undo(ids) {
  try {
    await perform("changes.undo", { ids });
  } catch (error) {
    const refusal = messageOf(error);
    if (!OFFERS_FORCE.test(refusal)) throw error;
    if (!(await confirmed("It has changed since", refusal.replace(OFFERS_FORCE, "Undoing it anyway would"), "Undo anyway"))) return false;
    await perform("changes.undo", { ids, force: true });
  }
  return true;
}
