// Talks to the HTTP API. Addresses are relative, so the page also works under a proxy's prefix.

const tokenKey = "djinn-token";

// refusals fires "token" when the server asks for one.
export const refusals = new EventTarget();

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);

// parse keeps the numbers that JavaScript would round or respell, such as 64-bit integers and 3.0.
function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value);
}

// path`spaces/${name}` escapes each value as one segment.
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

async function send(method, route, { query = {}, body, signal, headers = {} }) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(tokenKey)}`;
  const response = await fetch(`v1/${route}?${new URLSearchParams(pairs)}`, { method, body, signal, headers });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (response.status === 401) refusals.dispatchEvent(new CustomEvent("token", { detail: problem.detail }));
  throw Object.assign(new Error(problem.detail), { status: response.status, code: problem.code });
}

export async function request(method, route, options = {}) {
  const text = await (await send(method, route, options)).text();
  return text === "" ? null : parse(text);
}

export const get = (route, options) => request("GET", route, options);

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

// poll runs work now and then at intervals, while the page is in view, until signal aborts.
export async function poll(signal, milliseconds, work) {
  while (!signal.aborted) {
    if (!document.hidden) await work();
    await sleep(milliseconds);
  }
}

// events yields {name, data, id} for each server-sent event. EventSource is of no use
// here, as it cannot send a token.
export async function* events(method, route, options) {
  const silence = new AbortController();
  const response = await send(method, route, { ...options, signal: AbortSignal.any([options.signal, silence.signal]) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    // The server speaks at least every 15 s.
    const timer = setTimeout(() => silence.abort(), 40_000);
    const { value, done } = await reader.read().finally(() => clearTimeout(timer));
    if (done) return;
    const blocks = (rest + value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split("\n").map((line) => {
        const colon = line.indexOf(":");
        return [line.slice(0, colon), line.slice(colon + 2)];
      }));
      yield { name: fields.event, id: fields.id, data: fields.data && parse(fields.data) };
    }
  }
}

// follow reads a stream until signal aborts, and resumes it after any break.
// It gives up only on a request that the server will never accept.
export async function follow(route, { signal, onEvent, onOpen, onError }) {
  const headers = {};
  while (!signal.aborted) {
    try {
      let opened = false;
      for await (const { name, id, data } of events("GET", route, { signal, headers })) {
        if (!opened) onOpen();
        opened = true;
        if (id) headers["Last-Event-ID"] = id;
        if (name === "problem") throw new Error(data.detail);
        if (name) onEvent(name, data);
      }
      throw new Error("The server ended the stream.");
    } catch (error) {
      if (signal.aborted) return;
      onError(error);
      if (error.status === 400 || error.status === 401) return;
    }
    await sleep(1000);
  }
}
