#!/usr/bin/env node
// A fan in Node.js, with no packages. It speaks docs/reference/agent.md to a child, "djinn agent".
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";

const text = { type: "string" };
const { values } = parseArgs({ options: { name: text, group: text, iface: text, help: { type: "boolean" } } });
const { name = "ceiling", help, ...flags } = values;
if (help) {
  console.log('usage: fan.mjs [--name NAME] [--group GROUP] [--iface IFACE]\nA fan. "djinn call fan" lists its methods.');
  process.exit();
}

// When this program ends, however it ends, the agent's stdin closes and the fan leaves the group.
const agent = spawn("djinn", ["agent", ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)], {
  stdio: ["pipe", "pipe", "inherit"],
});
const fail = (reason) => { console.error(`fan: ${reason}`); process.exit(1); };
agent.on("error", (error) => fail(`cannot start djinn: ${error.message}`));
agent.on("close", () => fail("the agent has ended"));
agent.stdin.on("error", () => {}); // "close" follows

let lastID = 0;
const send = (message) => agent.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
const request = (method, params) => { send({ id: ++lastID, method, params }); return lastID; };

const offer = request("offerService", { body: {
  types: ["fan"], name, attributes: [{ type: "Location", fields: { room: "201" } }],
  methods: [{ name: "spin", arg: "{speed: int}", result: "{speed: int}", doc: "Sets the speed, from 0 to 3" }],
  events: [{ name: "changes", result: "{speed: int}" }],
} });

let itemID;
function spin(speed) {
  if (![0, 1, 2, 3].includes(speed)) {
    return { error: { code: -32000, message: "the speed must be from 0 to 3", data: { code: "fan.speed" } } };
  }
  request("emitEvent", { id: itemID, events: "changes", body: { speed } });
  return { result: { speed } };
}

for await (const line of createInterface({ input: agent.stdout })) {
  const { id, method, params, error } = JSON.parse(line);
  if (method === "call") {
    send({ id, ...spin(params.body?.speed) });
  } else if (method === "event" && params.id === offer && params.event === "open") {
    itemID = params.data.id;
    console.log(`registered as ${itemID}`);
  } else if (error) {
    fail(error.message);
  }
}
