// Who holds which lock or device, who waits, and the forms that change that.

import { actionForm, outcomeBox, textField } from "./actions.js";
import { get, path, request } from "./api.js";
import { h, redraw } from "./dom.js";
import { hasTypes } from "./filter.js";
import { loader } from "./loader.js";
import { model, onChange, services } from "./model.js";
import { badge, clock, number, pairs } from "./parts.js";

export const devicePrefix = "device:";

export const who = ({ name, host }) => (name && host && name !== host ? `${name} on ${host}` : name || host || "someone");
export const isWaiting = (entry) => entry.state === "waiting";
export const holderBadge = (holder) => badge("warn", `Reserved by ${holder.name || who(holder)}`);

// listLocks gives holders and waiters.
export const listLocks = (query, signal) => get("locks", { query, signal });

// A store that is too old to list reservations has none.
const listReservations = (query, signal) => listLocks(query, signal).catch((error) => (error.code === "store.upgrade" ? [] : Promise.reject(error)));

// askOnceThereIsAStore spares a site that has no store the notice that it cannot be reached.
function askOnceThereIsAStore(locks, query, signal) {
  onChange(signal, () => locks.current || (services().some((service) => service.item.types[0] === "djinn.store") && locks.ask(query)));
}

// watchReservations calls onChange when a device's holder changes, or can no longer be learnt.
export function watchReservations(signal, onChange) {
  let holders = new Map();
  let last;
  const locks = loader({ what: "Reservations", signal, load: listReservations, onChange: update });
  function update() {
    holders = new Map(locks.answer?.filter((entry) => entry.device && !isWaiting(entry)).map((entry) => [entry.device, entry]));
    const state = JSON.stringify([[...holders], locks.current, locks.error?.code]);
    if (state !== last) onChange();
    last = state;
  }
  const query = { prefix: devicePrefix };
  askOnceThereIsAStore(locks, query, signal);
  return { locks, holders: () => holders, askAnyway: () => locks.ask(query) };
}

// remark says what an entry's state means for the others.
export function remark({ state, until, place, wants, revoked_by: by }) {
  if (state === "booked") return `Until ${clock(until)}`;
  if (state === "revoked") return `Unlocked by force${by ? ` by ${by}` : ""}; free ${until ? `at ${clock(until)}` : "when its lease ends"}`;
  if (state === "waiting") return [place && `Number ${number(place)} in line`, wants && `wants ${wants.join(" and ")}`].filter(Boolean).join(", ");
  return "For as long as its holder runs";
}

function unlockForm(holder, outcome, refresh) {
  return actionForm({
    verb: "Unlock", outcome,
    warning: `This takes it from ${who(holder)}. A holder that is running is told so, and the next one waits until its lease is over.`,
    async run() {
      // With the token, a holder who came in the meantime is left alone.
      const after = await request("DELETE", path`locks/${holder.lock}`, { query: { token: holder.token } }).finally(refresh);
      return after.state === "free" ? "Unlocked." : `${remark(after)}.`;
    },
  });
}

function extendForm(holder, outcome, refresh) {
  const [field, time] = textField("From now, for", { value: "1h", size: 5 });
  return actionForm({
    verb: "Extend", fields: [field], outcome,
    run: async () => `Booked until ${clock((await request("PUT", path`locks/${holder.lock}`, { query: { for: time.value.trim() } }).finally(refresh)).until)}.`,
  });
}

function bookingForm(id, outcome, refresh) {
  const [[nameField, name], [timeField, time]] = [textField("Your name", { size: 10 }), textField("For", { value: "1h", size: 5 })];
  return actionForm({
    verb: "Reserve", fields: [nameField, timeField], outcome,
    async run() {
      await request("POST", "reservations", { query: { id, as: name.value.trim(), for: time.value.trim() } }).finally(refresh);
      return "Reserved.";
    },
  });
}

// mayWant reports whether a reservation asks for a device's type or ID. Its conditions may still rule the device out.
function mayWant({ wants = [] }, service) {
  return wants.some((want) => {
    const [types, id] = want.split(" ");
    return /^[\da-f-]{36}$/.test(id) ? id === service.id : types === "*" || hasTypes(types.split("+"), service.item.types);
  });
}

// lockSection shows one lock's holder and waiters. A device's lock can also be booked.
export function lockSection(lock, signal) {
  const device = lock.startsWith(devicePrefix) && lock.slice(devicePrefix.length);
  const [title, state, forms, line, outcome] = [h("h3", { hidden: true }, device ? "Reservation" : "Holder"), h("div"), h("div"), h("div"), outcomeBox()];
  const showState = redraw(state, (holder) => (
    holder ? pairs([["Held by", who(holder)], ["Since", holder.since && clock(holder.since)], ["Term", remark(holder)], ["Fence", JSON.stringify(holder.token)]])
      : h("p.note", null, "Nobody has it.")));
  const showLine = redraw(line, (waiters) => waiters.length > 0 &&
    [h("h3", null, "Waiting"), h("ol.line", null, waiters.map((waiter) => h("li", null, who(waiter), waiter.wants && `, for ${waiter.wants.join(" and ")}`, waiter.since && h("span.key", null, ` since ${clock(waiter.since)}`))))]);
  const showForms = redraw(forms, ({ holder, canBook }) => [
    canBook && bookingForm(device, outcome, locks.refresh),
    holder?.state === "booked" && extendForm(holder, outcome, locks.refresh),
    holder && holder.state !== "revoked" && unlockForm(holder, outcome, locks.refresh),
  ]);
  const locks = loader({ what: "The holder", signal, load: listLocks, onChange: update });
  function update() {
    title.hidden = false;
    if (!locks.current) return;
    const entries = locks.answer.filter((entry) => entry.lock === lock);
    const holder = entries.find((entry) => !isWaiting(entry));
    showState(holder ?? null);
    const service = model.byID.get(device);
    showLine(locks.answer.filter((entry) => isWaiting(entry) && (entry.lock ? entry.lock === lock : service && mayWant(entry, service))));
    // The forms must outlast a change of the term, as they make one.
    showForms({ holder: holder && { ...holder, until: null }, canBook: !holder && model.byID.has(device) });
  }
  askOnceThereIsAStore(locks, { prefix: device ? devicePrefix : lock }, signal);
  return [title, locks.notice, state, forms, outcome, line];
}

export const reservationSection = (id, signal) => lockSection(devicePrefix + id, signal);
