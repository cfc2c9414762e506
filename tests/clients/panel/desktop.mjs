// The desktop shows in the panel while a client has it, and is taken back there.
import assert from "node:assert/strict";
import { launch } from "../browser.mjs";
import { edgeward, json, lookEveryWay, openPanel } from "./support.mjs";

const browser = await launch();
const { page, go, press, see, card, row, dialog } = await openPanel(browser);
await go("Access", "Clients");
await card("New token").getByLabel("Name").fill("<b>clipper");
await page.getByLabel("Only from this browser extension").fill("chrome-extension://abcdefghijklmnopabcdefghijklmnop");
await press("Create token");
await press("Close", dialog);
await see("chrome-extension://abcdef", row("clipper"));

await edgeward("desktop", "give", "<b>clipper", "--screenshots", "--control");
await see("Uses the mouse and the keyboard", card("Desktop"));
await lookEveryWay(page, "desktop");
await go("Home");
await see("can see your screen");
await lookEveryWay(page, "desktop-home");
await go("Access", "Clients");
await press("Take it back");
await card("Desktop").waitFor({ state: "detached" });
assert.equal((await json("desktop", "status")).holder, null);

await go("Connect", "Local clients");
await page.getByLabel("Document URL").fill("https://claude.ai/oauth/claude-code-client-metadata");
await press("Add document");
await see("nothing to add");
await lookEveryWay(page, "client-documents");

console.log("passed");
await browser.close();
