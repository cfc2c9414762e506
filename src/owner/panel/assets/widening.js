// A change that would widen more than it says is put to the owner first.

import { perform } from "./api.js";
import { confirmed } from "./widgets.js";

/**
 * Whether it was done.
 * @param {"folders.add" | "commands.add" | "clients.change"} action
 * @param {unknown} parameters
 */
export async function performIfAgreed(action, parameters) {
  const widening = await perform("preview", { operation: action, parameters });
  if (widening && !(await confirmed("Give clients more?", widening, "Allow"))) return false;
  await perform(action, parameters);
  return true;
}
