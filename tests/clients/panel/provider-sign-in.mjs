// Adds a provider that wants OAuth, which is a second edgeward, and signs in to it.
import { execFileSync, spawn } from "node:child_process";
import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { launch } from "../browser.mjs";
import { lookEveryWay, openPanel } from "./support.mjs";

mkdirSync("other");
const env = { ...process.env, HOME: resolve("other"), GATEKEEPER_PORT: "8001", PANEL_PORT: "8002" };
const other = spawn(process.env.EDGEWARD, ["--local"], { env, stdio: "ignore" });
process.on("exit", () => other.kill());
const url = "http://127.0.0.1:8001/mcp";
while (!(await fetch(url).catch(() => null))) await setTimeout(100);
const { passphrase } = JSON.parse(execFileSync(process.env.EDGEWARD, ["--json", "credentials"], { env }));

const browser = await launch();
const { page, go, press, see, row, dialog } = await openPanel(browser);
await go("Access", "Providers");
await page.getByLabel("Name").fill("far");
await page.getByLabel("Command or URL").fill(url);
await press("Add provider");
await see("Sign in to get its tools.");
await press("Sign in to far");
await dialog.waitFor();
await lookEveryWay(page, "provider-sign-in");
const [consent] = await Promise.all([page.context().waitForEvent("page"), dialog.getByRole("link").click()]);
await consent.getByLabel("Passphrase").fill(passphrase);
await press("Approve", consent);
await page.bringToFront();
await see(/^ready$/, row("far"));

console.log("passed");
await browser.close();
other.kill();
