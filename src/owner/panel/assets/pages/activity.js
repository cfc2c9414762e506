// Activity: what has happened, and what can be put back.

import { audit } from "../sections/audit.js";
import { changes } from "../sections/changes.js";
import { tasks } from "../sections/tasks.js";
import { tabs } from "../widgets.js";

/** @param {string} [tab] */
export function activity(tab) {
  return tabs("activity", { Audit: audit, Tasks: tasks, Changes: changes }, tab);
}
