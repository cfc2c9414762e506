// Access: who is connected, and what they may use.

import { clients } from "../sections/clients.js";
import { commands, operations } from "../sections/commands.js";
import { folders } from "../sections/folders.js";
import { providers } from "../sections/providers.js";
import { tabs } from "../widgets.js";

/** @param {string} [tab] */
export function access(tab) {
  return tabs("access", { Folders: folders, Commands: commands, Operations: operations, Providers: providers, Clients: clients }, tab);
}
