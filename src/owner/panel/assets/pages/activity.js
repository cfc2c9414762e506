// Activity: what has happened, and what can be put back.

import { audit } from "../sections/audit.js";
import { changes } from "../sections/changes.js";
import { runs } from "../sections/runs.js";
import { tasks } from "../sections/tasks.js";
import { tabs } from "../ui/parts.js";

/** @param {string[]} address */
export function activity(address) {
  return tabs("activity", { Runs: runs, Changes: changes, Tasks: tasks, Audit: audit }, address);
}
