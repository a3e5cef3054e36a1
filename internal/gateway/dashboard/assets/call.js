// Lists a service's methods, each with a form that calls it.

import { events, get, path, request } from "./api.js";
import { fill, h } from "./dom.js";
import { badge, clip, problem } from "./parts.js";

const maxResults = 100;

const pretty = (value) => clip(JSON.stringify(value, null, 2), 100_000);

async function callOnce(route, options, output) {
  const started = performance.now();
  const result = await request("POST", route, options);
  fill(output, h("p.note", null, `Returned in ${Math.ceil(performance.now() - started)} ms`), h("pre.result", null, pretty(result)));
}

async function callStream(route, options, output) {
  const lines = [];
  const results = h("pre.result");
  const state = h("p.note", null, "Streaming…");
  fill(output, state, results);
  try {
    for await (const { name, data } of events("POST", route, { ...options, query: { stream: "true" } })) {
      if (name === "problem") throw new Error(data.detail);
      if (name !== "result") continue;
      if (lines.push(clip(JSON.stringify(data), 2000)) > maxResults) lines.shift();
      fill(results, lines.join("\n")).scrollTop = results.scrollHeight;
    }
  } finally {
    fill(state, "Stream ended");
  }
}

function methodForm(id, method, panelSignal) {
  const argument = method.arg && h("textarea.mono", { rows: "2", spellcheck: "false", "aria-label": `Argument of ${method.name}, as JSON`, placeholder: "Argument, as JSON" });
  const button = h("button.primary", { type: "submit" }, "Call");
  const output = h("div", { "aria-live": "polite" });
  let running = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return running.abort();
    running = new AbortController();
    const signal = AbortSignal.any([panelSignal, running.signal]);
    fill(button, "Stop");
    fill(output);
    try {
      const call = method.stream ? callStream : callOnce;
      await call(path`services/${id}/methods/${method.name}`, { body: argument ? argument.value : undefined, signal }, output);
    } catch (error) {
      if (!signal.aborted) output.append(problem(error));
    }
    running = null;
    fill(button, "Call");
  }

  const signature = [["takes", method.arg], [method.stream ? "sends" : "returns", method.result]]
    .map(([verb, shape]) => shape && h("div", null, h("span.key", null, verb, " "), shape));
  return h("details.method", null,
    h("summary", null, h("span.cell", null, h("strong", null, method.name), method.doc && h("span.note", null, method.doc)), method.stream && badge("info", "stream")),
    h("form", { onsubmit }, h("code.signature", null, signature), argument || null, button, output));
}

export function methodList(id, signal) {
  const list = h("div", null, h("p.note", null, "Asking the service…"));
  get(path`services/${id}/methods`, { signal }).then(
    (methods) => fill(list, methods.length > 0 ? methods.map((method) => methodForm(id, method, signal)) : h("p.note", null, "It lists none.")),
    (error) => fill(list, problem(error)));
  return [h("h3", null, "Methods"), list];
}
