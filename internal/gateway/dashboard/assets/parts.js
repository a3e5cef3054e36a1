// The pieces that several views share.

import { h, icon } from "./dom.js";

const numbers = new Intl.NumberFormat("en");
const clocks = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const number = (n) => numbers.format(n);
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const clock = (time) => clocks.format(time);
export const byText = new Intl.Collator("en", { numeric: true }).compare;

export function duration(seconds) {
  if (seconds < 100) return `${Math.ceil(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${number(Math.round(seconds / 86400))} d`;
}

// valueText shows a field as people type it: text bare, and the rest as JSON.
export function valueText(value) {
  if (typeof value === "string") return value === "" ? '""' : value;
  return value?.$time ?? JSON.stringify(value);
}

export function clip(text, most) {
  return text.length > most ? `${text.slice(0, most - 1).toWellFormed()}…` : text;
}

// fieldList shows the first of a list of [name, value] on one line.
export function fieldList(entries) {
  return entries.slice(0, 12).map(([name, value]) =>
    h("span.field", null, h("span.key", null, clip(name, 60), "="), clip(valueText(value), 200)));
}

export const tag = (text) => h("span.tag", { title: text }, text);
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

export function heading(title, ...rest) {
  return h("div.heading", null, h("h1", null, title), rest);
}

export function searchBox(attributes) {
  const input = h("input", { type: "search", spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });
  return { input, box: h("label.search", null, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/")) };
}

// The flag that commands need to reach this server's group.
let groupFlag = "";

export function setGroups(groups) {
  const quoted = /^[\w.-]+$/.test(groups[0]) ? groups[0] : `'${groups[0].replaceAll("'", "'\\''")}'`;
  groupFlag = groups.includes("public") ? "" : ` --group ${quoted}`;
}

// emptyState says why there is nothing to show, and what to type to change that.
export function emptyState(iconName, title, text, ...commands) {
  return h("div.empty", null,
    h("div.empty-icon", null, icon(iconName)), h("h2", null, title), h("p", null, text),
    commands.map((command) => h("pre.command", null, command, groupFlag)));
}

export function table(columns, rows) {
  return h("div.table", null, h("table", null,
    h("thead", null, h("tr", null, columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", null, rows.map((cells) => h("tr", null, cells.map((cell, i) => h("td", { "data-label": columns[i] }, cell)))))));
}

export function stat(label, value) {
  return h("div.stat", null, h("span.stat-value", null, value), h("span.stat-label", null, label));
}

// splitQuery parts what was typed into words, and conditions such as room=201 or name="a b".
export function splitQuery(text) {
  const terms = text.match(/(?:"(?:\\.|[^"\\])*"|\S)+/g) ?? [];
  const isCondition = (term) => /^[^=<>~]+(?:[=<>~]+[^=<>~]|\?$)/.test(term);
  const isUnfinished = (term) => /[=<>~!]$/.test(term);
  return {
    conditions: terms.filter(isCondition),
    words: terms.filter((term) => !isCondition(term) && !isUnfinished(term)),
  };
}
