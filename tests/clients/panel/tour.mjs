// Uses what a first run does not, then looks at every page: light and dark, narrow and wide.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { launch, look, PHONE } from "../browser.mjs";
import { caller, edgeward, GATE, lookEveryWay, newClient, openPanel, SHARED, WIDE, write } from "./support.mjs";

const call = await newClient("<img src=x onerror=alert(1)>");
const numbered = (word) => Array.from({ length: 200 }, (_, index) => `${word} ${index}\n`).join("");
write("long.txt", numbered("old"));
write("drafts/first.md", "A first draft\n");
await call("write_file", { path: "<i>notes.html", content: "<script>alert(1)</script>\n" });
await call("read_text_file", { path: "long.txt" });
await call("write_file", { path: "long.txt", content: numbered("new"), mode: "overwrite" });
await call("delete_path", { path: "drafts" });
await call("read_text_file", { path: "/etc/hostname" });
await call("run_cmd", { command: "mkdir '<b>made'" });
await call("run_cmd", { command: "touch second" });
const registration = { client_name: "<u>New chat", redirect_uris: ["https://chat.example/cb"] };
await fetch(`${GATE}/register`, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(registration) });

const browser = await launch();
const { page, go, button, press, confirm, see, copy, card, row, dialog } = await openPanel(browser);

await see("touch second", card("Waiting for you"));
await lookEveryWay(page, "tour-requests");
await press("Allow once", row("<b>made"));
await press("Deny", row("touch second"));
await card("Waiting for you").waitFor({ state: "detached" });
await call("run_cmd", { command: "mkdir '<b>made'" });
assert.ok(existsSync(join(SHARED, "<b>made")));

await card("Latest work").getByRole("link").click();
await see("drafts/first.md", card("Files"));
await lookEveryWay(page, "tour-run");
await card("Files").getByText("long.txt").click();
await Promise.all([see("-old 199"), see("+new 199")]);

// Many files leave the commands within reach, and an escape in a name is not taken for a folder.
const writer = await newClient("writer");
for (const name of ["a\\b", "c", "d"]) await writer("write_file", { path: `many/${name}`, content: "line\n".repeat(120) });
await go("Home");
await card("Latest work").getByRole("link", { name: /a\\+b/ }).click();
await see("+120", card("Files"));
assert.equal(await card("Files").locator("details[open]").count(), 2);

await go("Connect", "Gemini Enterprise");
assert.match(await copy("Client secret"), /^ews_/);
assert.equal(await copy("Token URL"), "https://mcp.example.com/token");
assert.ok((await copy("Instructions")).length <= 1500);
await see("<u>New chat");
await press("Allow…");
await confirm("Allow callback");
await button("Remove https://chat.example/cb").waitFor();
assert.match(await edgeward("callbacks", "list"), /chat\.example/);

await go("Access", "Commands");
for (const [words, caution] of [["bash", "runs whatever it is given"], ["sudo", "will fail"], ["no-such-program", "is not installed"]]) {
  await page.getByLabel("Starts with").fill(words);
  await press("Allow command");
  await see(caution, page.getByRole("status"));
}

// A task's output opens at its end, and follows it.
write("count.sh", "seq 500; until [ -e go ]; do sleep 0.1; done; seq 501 600; sleep 300\n");
const task = (await call("run_cmd", { command: "bash count.sh", background: true })).match(/task-\w+/)[0];
await go("Activity", "Tasks");
await see("<img src=x", row("bash count.sh"));
await press(`Output of ${task}`);
await see("500", dialog);
write("go", "");
await see("600", dialog);
assert.ok(await dialog.locator("pre").evaluate((output) => output.scrollTop > 0 && output.scrollHeight - output.scrollTop - output.clientHeight < 2));
await lookEveryWay(page, "tour-output");
await confirm("Close");
await press(`Cancel ${task}`);
await see("Stopped");

await go("Access", "Network");
await page.getByLabel("Host", { exact: true }).fill("*.example.com");
await press("Allow host");
await press("Allow the package registries");
await press("Remove *.example.com");
await see("Removed *.example.com.");

write("serve.sh", "exec python3 -m http.server 8123 --bind 127.0.0.1\n");
await call("run_cmd", { command: "bash serve.sh", background: true });
await press("Open port 8123");
assert.match(await (await fetch(await card("Ports").getByRole("link").getAttribute("href"))).text(), /serve\.sh/);
await lookEveryWay(page, "tour-port");
await press("Close port 8123");
await see("Closed port 8123.");

await go("Access", "Operations");
await page.getByRole("button", { name: /^Turn on/ }).first().click();
await page.getByRole("button", { name: /^Turn off/ }).waitFor();

await go("Access", "Providers");
const everything = join(import.meta.dirname, "../node_modules/@modelcontextprotocol/server-everything/dist/index.js");
write("../provider.sh", `[ "$API_KEY" = hunter2-hunter2 ] || { echo The key was refused >&2; exit 1; }; exec node '${everything}'`);
await page.getByLabel("Name").fill("demo");
await page.getByLabel("Command or URL").fill(`sh ${SHARED}/../provider.sh`);
await page.getByLabel("Secrets").fill("API_KEY=hunter2-hunter2");
await press("Add provider");
for (const [key, shown] of [["outdated-value", "The key was refused"], ["hunter2-hunter2", /^ready$/]]) {
  await press("Secrets of demo");
  await dialog.getByLabel("Secrets").fill(`API_KEY=${key}`);
  await confirm("Save");
  await see(shown, row("demo"));
  await look(page, `tour-provider-${key.slice(0, 3)}`);
}
await press("Tools of demo");
await page.getByRole("listitem").filter({ has: page.getByText("echo", { exact: true }) }).getByLabel("Read-only").check();
await lookEveryWay(page, "tour-provider-tools");
await confirm("Save");

async function createToken(profile) {
  await page.getByLabel("Name", { exact: true }).fill("nightly");
  await card("New token").getByLabel("Profile").selectOption(profile);
  await press("Create token");
  const token = await copy("Token");
  await page.keyboard.press("Escape");
  return caller(token);
}
await go("Access", "Clients");
const nightly = await createToken("observe");
assert.match(await nightly("demo__echo", { message: "hello" }), /hello/);
await press("Limits of nightly");
await dialog.getByLabel("Expires after").fill("30d");
await lookEveryWay(page, "tour-limits");
await confirm("Save");
await see("· Expires");
await press("Profile of nightly");
await dialog.getByRole("radio", { name: /^Autonomous/ }).check();
await lookEveryWay(page, "tour-profile");
await confirm("Save");
await confirm("Cancel");
await confirm("Close");
assert.match(await nightly("overview"), /`observe`/);

const twin = await createToken("operate");
await button("Revoke all named nightly").first().waitFor();
await lookEveryWay(page, "tour-twins");
await button("Revoke all named nightly").first().click();
await confirm("Revoke all");
await see("Revoked nightly.");
for (const client of [nightly, twin]) assert.equal(await client("overview"), "HTTP 401");

await go("Access", "Folders");
await press("Make read-only");
await button("Allow changes").waitFor();
await page.getByLabel("Folder", { exact: true }).fill(SHARED);
await press("Share folder");
await see("is read-only now");
assert.match(await call("write_file", { path: "new.txt", content: "" }), /read-only/);
await confirm("Allow");
await button("Make read-only").waitFor();

await go("Activity", "Changes");
await page.getByRole("searchbox").fill("LONG");
await page.waitForFunction(() => document.querySelectorAll("main li").length === 1);

await go("Activity", "Audit");
await see("shared folder", row("/etc/hostname"));
await see("Added a provider");
await page.getByRole("searchbox").fill(join(SHARED, "<i>notes.html"));
await page.waitForFunction(() => document.querySelectorAll("main li").length === 1);
const [download] = await Promise.all([page.waitForEvent("download"), press("Export")]);
assert.equal(JSON.parse(readFileSync(await download.path(), "utf8")).action, "write_file");
await row("write_file").getByRole("link").click();
await see("+<script>alert(1)</script>");

for (const name of ["Home", "Activity", "Access", "Connect", "Settings"]) {
  await go(name);
  const tabs = await page.getByRole("navigation", { name: "Sections" }).getByRole("link").allInnerTexts();
  for (const tab of tabs.length ? tabs : [""]) {
    if (tab) await page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name: tab, exact: true }).click();
    if (tab === "Doctor") await press("Run doctor").then(() => card("Result").waitFor());
    await lookEveryWay(page, ["panel", name, tab].filter(Boolean).join("-"));
    assert.equal(await page.getByRole("alert").count(), 0, `${name} ${tab}`);
  }
}

// With text twice as large, the tabs stay apart.
await go("Access");
await page.setViewportSize(PHONE.viewport);
await page.evaluate(() => (document.documentElement.style.fontSize = "200%"));
await look(page, "tour-large-text");
const boxes = await page.locator(".tabs a").evaluateAll((tabs) => tabs.map((tab) => tab.getBoundingClientRect().toJSON()));
assert.ok(boxes.slice(1).every((box, index) => box.left > boxes[index].right || box.top > boxes[index].bottom));
await page.setViewportSize(WIDE);

console.log("passed");
await browser.close();
