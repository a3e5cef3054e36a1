// Lists a service's methods, each with a form that calls it.

import { ignoreRepeats } from "./actions.js";
import { get, path, results } from "./api.js";
import { fill, h } from "./dom.js";
import { actionProblem } from "./failures.js";
import { loader } from "./loader.js";
import { badge, clock, counted, jsonBlock, number } from "./parts.js";

const maxResults = 100;
const maxResultText = 2000;

// A call goes on until it is stopped, or for as long as the server allows.
const timeout = "1h";

async function callOnce(route, options, state, output) {
  const started = performance.now();
  const [result] = await Array.fromAsync(results(route, { ...options, query: { timeout } }));
  fill(state, `Returned in ${number(Math.ceil(performance.now() - started))} ms`);
  fill(output, jsonBlock(result));
}

async function callStream(route, options, state, output) {
  const lines = [];
  const block = h("pre.result", { tabindex: "0" });
  let count = 0;
  const tally = () => counted(count, "result") + (count > maxResults ? `, of which the last ${maxResults} are shown` : "");
  fill(state, `Streaming: ${tally()}`);
  for await (const result of results(route, { ...options, query: { stream: "true" } })) {
    const text = JSON.stringify(result);
    const line = text.length > maxResultText ? `${text.slice(0, maxResultText)}… (${number(text.length)} characters; djinn call prints them all)` : text;
    if (lines.push(line) > maxResults) lines.shift();
    if (count++ === 0) fill(output, block);
    fill(block, lines.join("\n")).scrollTop = block.scrollHeight;
    fill(state, `Streaming: ${tally()}`);
  }
  fill(state, `Stream ended after ${tally()}`);
}

// Each call keeps its outcome on show, the newest first.
function methodForm(id, method, panelSignal) {
  const argument = method.arg && h("textarea.mono", { rows: "2", spellcheck: "false", "aria-label": `Argument of ${method.name}, as JSON`, placeholder: "Argument, as JSON" });
  const button = h("button.primary", { type: "submit", onclick: ignoreRepeats }, "Call");
  const stop = h("button.stop", { type: "button", hidden: true, onclick: () => running.abort() }, "Stop");
  const calls = h("div.calls", { "aria-live": "polite" });
  let running = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    running = new AbortController();
    // Closing the panel ends a stream, but lets a call finish.
    const signal = method.stream ? AbortSignal.any([panelSignal, running.signal]) : running.signal;
    const [state, output] = [h("span", null, "Calling…"), h("div")];
    calls.prepend(h("div.call", null, h("p.note", null, h("time", null, clock(Date.now())), " · ", state), output));
    [button.ariaDisabled, stop.hidden] = ["true", false];
    try {
      const call = method.stream ? callStream : callOnce;
      await call(path`services/${id}/methods/${method.name}`, { body: argument ? argument.value : undefined, signal }, state, output);
    } catch (error) {
      fill(state, !signal.aborted ? "Failed" : method.stream ? state.textContent.replace(/^Streaming/, "Stopped") : "Stopped waiting. The method may have run.");
      if (!signal.aborted) output.append(actionProblem(error));
    }
    if (document.activeElement === stop) button.focus();
    [running, button.ariaDisabled, stop.hidden] = [null, null, true];
  }

  const signature = [["takes", method.arg], [method.stream ? "sends" : "returns", method.result]]
    .map(([verb, shape]) => shape && h("div", null, h("span.key", null, verb, " "), shape));
  return h("details.method", null,
    h("summary", null, h("span.cell", null, h("strong", null, method.name), method.doc && h("span.note", null, method.doc)), method.stream && badge("info", "stream")),
    h("form", { onsubmit }, h("code.signature", null, signature), argument || null, h("div.controls", null, button, stop), calls));
}

export function methodList(id, signal) {
  const list = h("div", null, h("p.note", null, "Asking the service…"));
  const methods = loader({
    what: "The list", signal, rest: () => Infinity,
    load: (_, signal) => get(path`services/${id}/methods`, { signal }),
    onChange() {
      if (!methods.current) fill(list);
      else fill(list, methods.answer.length > 0 ? methods.answer.map((method) => methodForm(id, method, signal)) : h("p.note", null, "It lists none."));
    },
  });
  methods.ask(id);
  return [h("h3", null, "Methods"), methods.notice, list];
}
