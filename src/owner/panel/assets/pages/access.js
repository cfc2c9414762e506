// Access: who is connected, and what they may use.

import { clients } from "../sections/clients.js";
import { commands, operations } from "../sections/commands.js";
import { folders } from "../sections/folders.js";
import { network } from "../sections/network.js";
import { providers } from "../sections/providers.js";
import { tabs } from "../ui/parts.js";

/** @param {string[]} address */
export function access(address) {
  return tabs("access", { Clients: clients, Folders: folders, Commands: commands, Network: network, Operations: operations, Providers: providers }, address);
}
