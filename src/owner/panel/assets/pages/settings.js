// Settings: how the machine is reached, and how its owner is.

import { devices } from "../sections/devices.js";
import { doctor } from "../sections/doctor.js";
import { edges } from "../sections/edges.js";
import { notices } from "../sections/notices.js";
import { tabs } from "../ui/parts.js";

/** @param {string[]} address */
export function settings(address) {
  return tabs("settings", { Edges: edges, Devices: devices, Notifications: notices, Doctor: doctor }, address);
}
