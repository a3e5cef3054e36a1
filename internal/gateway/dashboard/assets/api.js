// Talks to the HTTP API. Addresses are relative, so the page also works under a proxy's prefix.

const tokenKey = "djinn-token";

// After slowAfter the page says that an answer is late. The server gives up on a request within 10 s, and we after giveUpAfter.
export const slowAfter = 3000;
const giveUpAfter = 15_000;

// refusals fires "token" when the server asks for one.
export const refusals = new EventTarget();

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);

// failure makes an error of a problem. The page's own codes are "offline" and "slow".
export const failure = ({ code, detail = code, status }) => Object.assign(new Error(detail), { code, status });

function offline({ name }) {
  throw failure({ code: name === "TimeoutError" ? "deadline" : "offline" });
}

// parse keeps the numbers that JavaScript would round or respell, such as 64-bit integers and 3.0.
function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value);
}

// path`spaces/${name}` escapes each value as one segment.
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

async function send(method, route, { query = {}, body, signal, headers = {}, keepalive }) {
  // A browser resolves these, escaped or not, and so would ask for something else.
  if (/\/\.\.?(\/|$)/.test(route)) throw failure({ code: "invalid", status: 400, detail: 'A browser cannot ask for the names "." and "..". Use the djinn command.' });
  const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value.rawJSON ?? value]));
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(tokenKey)}`;
  // With a cache, a browser may make a request wait for another tab's to the same address.
  const response = await fetch(`v1/${route}?${new URLSearchParams(pairs)}`, { method, body, signal, headers, keepalive, cache: "no-store" }).catch(offline);
  if (response.ok) return response;
  const problem = await response.json().catch(offline); // Only a proxy answers with anything but JSON.
  if (response.status === 401) refusals.dispatchEvent(new CustomEvent("token", { detail: problem.detail }));
  throw failure(problem);
}

export async function request(method, route, { signal, patience = giveUpAfter, ...options } = {}) {
  const signals = [AbortSignal.timeout(patience), signal].filter(Boolean);
  const response = await send(method, route, { ...options, signal: AbortSignal.any(signals) });
  const text = await response.text().catch(offline);
  return text === "" ? null : parse(text);
}

export const get = (route, options) => request("GET", route, options);

// hintFor returns what the server has to say of a lookup's conditions, or null.
export async function hintFor(query, signal) {
  const response = await send("GET", "services", { query: { ...query, limit: 1 }, signal: AbortSignal.any([signal, AbortSignal.timeout(giveUpAfter)]) });
  await response.text().catch(offline);
  return response.headers.get("Djinn-Hint");
}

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

function parseEvent(block) {
  const fields = Object.fromEntries(block.split("\n").map((line) => {
    const colon = line.indexOf(":");
    return [line.slice(0, colon), line.slice(colon + 2)];
  }));
  return { name: fields.event, id: fields.id, data: fields.data && parse(fields.data), size: block.length };
}

// events yields {name, data, id, size} for each server-sent event. EventSource is of no use here, as it cannot send a token.
// It calls onSlow when the server is silent for long, and in the end fails.
async function* events(method, route, { onSlow = () => {}, signal, ...options }) {
  const silence = new AbortController();
  const timed = (promise) => {
    const timers = [setTimeout(onSlow, slowAfter), setTimeout(() => silence.abort(), giveUpAfter)];
    return promise.finally(() => timers.forEach(clearTimeout));
  };
  const response = await timed(send(method, route, { ...options, signal: AbortSignal.any([signal, silence.signal].filter(Boolean)) }));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await timed(reader.read().catch(offline));
    if (done) return;
    const blocks = (rest + value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) yield parseEvent(block);
  }
}

// rest waits for the next poll, unless the last one brought so much that more is likely to be ready.
async function rest(received, milliseconds = 250) {
  if (received <= 500) await sleep(document.hidden ? 1000 : milliseconds);
}

// follow reads a stream until signal aborts, also while the tab is hidden. It gives up only on a request that the
// server will never accept. A browser has six connections to a server for all its tabs, so follow holds none:
// it asks again and again for the events since the last, which the server keeps for it.
export async function follow(route, { signal, onEvent, onAnswer, onError }) {
  const headers = { Prefer: "wait=0" };
  let open = false;
  const fail = (error) => {
    open = false;
    onError(error);
  };
  while (!signal.aborted) {
    let received = 0;
    try {
      const onSlow = () => fail(failure({ code: "slow" }));
      for await (const { name, id, data, size } of events("GET", route, { signal, headers, onSlow })) {
        if (signal.aborted) return;
        if (id) headers["Last-Event-ID"] = id;
        if (name === "problem") throw failure(data);
        open = true;
        if (!name) onAnswer();
        else onEvent(name, data, size);
        received++;
      }
    } catch (error) {
      if (signal.aborted) return;
      fail(error);
      if (error.status === 400 || error.status === 401) return;
    }
    await (open ? rest(received) : sleep(1000));
  }
}

// results calls a method once, and yields what it returns or sends. Like follow, it polls and holds no connection.
// When signal aborts, the call is stopped and results fails. A stream is also stopped when the page closes.
export async function* results(route, { query, body, signal }) {
  const headers = { Prefer: "wait=0", Accept: "text/event-stream" };
  const started = performance.now();
  let last = null;
  const stop = () => last && send("DELETE", path`calls/${last}`, { keepalive: true }).catch(() => {}); // Unasked, it stops in a minute.
  if (query.stream) addEventListener("pagehide", stop);
  try {
    // No request is cut short by signal, since the first one's answer is needed to stop the call.
    for (let answer = events("POST", route, { query, body, headers }); ; answer = events("GET", path`calls/${last}`, { headers })) {
      let received = 0;
      for await (const { name, id, data } of answer) {
        last = id ?? last;
        if (name === "end" || name === "problem") last = null;
        if (name === "problem") throw failure(data);
        if (name === "end") return;
        signal.throwIfAborted();
        if (name === "result") yield data;
        received++;
      }
      // A short call is asked for often, so that its time is about right.
      await rest(received, Math.min(250, (performance.now() - started) / 10));
      signal.throwIfAborted();
    }
  } finally {
    removeEventListener("pagehide", stop);
    stop();
  }
}
