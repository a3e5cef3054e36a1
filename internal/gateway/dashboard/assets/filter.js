// The one filter language: words, "a phrase", type=NAME, and conditions as djinn find takes them.
// The server tests conditions, so that they mean what they do everywhere else.

import { address, amend } from "./address.js";
import { hintFor } from "./api.js";
import { h, redraw } from "./dom.js";
import { loader } from "./loader.js";
import { emptyState, searchBox, shortIDLength } from "./parts.js";

// A quote that is still open runs to the end.
const quoted = String.raw`"(?:\\.|[^"\\])*(?:"|$)|'[^']*(?:'|$)`;
const name = String.raw`(?!')(?:"(?:\\.|[^"\\])*"|[^\s=!<>~?"])+?`;
const operator = String.raw`:?(?:=>|=<|=~|==|!=|<>|<=|>=|[=<>~])`;
const json = String.raw`(?<=:\S+\s*)(?:\[.*?\]|\{.*?\})(?!\S)`;
const terms = new RegExp([
  String.raw`(?<field>${name})\s*(?<op>${operator})\s*(?<operand>${quoted}|${json}|\S*)`,
  String.raw`(?<presence>!${name}\??|${name}!?\?)(?!\S)`,
  String.raw`(?<phrase>${quoted})`,
  String.raw`(?<word>\S+)`,
].join("|"), "g");
const shellQuoted = new RegExp(String.raw`^(?:${name}${operator}.|!?${name}\?$)`);

// What phones, word processors and other languages write for our signs.
const signs = { "“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "≥": ">=", "≤": "<=", "≠": "!=" };
const operators = { "=>": ">=", "=<": "<=", "=~": "~", "==": "=" };
const typographic = /[≥≤≠“”„‘]|’(?!\p{L})/gu;

const isQuoted = (text) => /^["']/.test(text);
const closed = (text) => (text.length > 1 && text.at(-1) === text[0] ? text : text + text[0]);
const unquote = (text) => (text[0] === '"' ? closed(text).slice(1, -1).replace(/\\(["\\])/g, "$1") : closed(text).slice(1, -1));

function addComparison(filter, field, typed, operand) {
  const op = operators[typed] ?? typed;
  operand = isQuoted(operand) ? closed(operand) : operand.replace(/,$/, "");
  const value = isQuoted(operand) ? unquote(operand) : operand;
  if (operand === "") filter.hints.push(`${field}${op} is left out until a value follows it.`);
  else if (field.toLowerCase() !== "type") filter.conditions.push({ text: field + op + operand, field, value });
  else if (op === "=" && value !== "") filter.types.push(value);
  else filter.hints.push(`${field}${op}${operand} is left out. Write type=NAME, or "type"${op}${operand} for a field of that name.`);
}

function addWord(filter, word) {
  if (/^(and|&&?|,)$/i.test(word)) return;
  if (/^(or|\|\|?)$/i.test(word)) filter.hints.push(`Every part must match: there is no "${word}". For one of several values, write name~door|gate.`);
  else if (/^[=!<>~:]+[\d.]*$/.test(word)) filter.hints.push(`${word} is left out. A condition starts with a field, as in ppm>=20.`);
  else filter.words.push(word.replace(/(?<=.),$/, "").toLowerCase());
}

// parseFilter returns {words, types, conditions, where, hints}. Words are in lower case, and where has the conditions as text.
export function parseFilter(text = "") {
  const filter = { words: [], types: [], conditions: [], hints: [] };
  for (const { groups } of text.replace(typographic, (sign) => signs[sign]).matchAll(terms)) {
    const phrase = groups.phrase && unquote(groups.phrase);
    if (groups.field) addComparison(filter, groups.field, groups.op, groups.operand);
    else if (groups.presence) filter.conditions.push({ text: groups.presence });
    else if (groups.word) addWord(filter, groups.word);
    else if (shellQuoted.test(phrase)) filter.conditions.push({ text: phrase });
    else if (phrase) filter.words.push(phrase.toLowerCase());
  }
  return { ...filter, where: filter.conditions.map((condition) => condition.text) };
}

export const isEmpty = ({ words, types, where }) => words.length + types.length + where.length === 0;
// An ID counts only from its start, and by as much as a row shows of it: any short number is somewhere in some ID.
export const hasWords = (filter, text, id = "") => filter.words.every((word) => text.includes(word) || (word.length >= shortIDLength && id.startsWith(word)));
export const hasTypes = (wanted, types) => wanted.every((type) => types.some((has) => has === type || has.startsWith(`${type}/`)));

// fieldHints says where a condition is unlikely to mean what it says, given services that it could apply to.
export function fieldHints(filter, services) {
  if (services.length === 0) return [];
  return filter.conditions.flatMap(({ field, value }) => {
    if (!field || field === "name" || field.includes('"')) return [];
    const wanted = field.replace(/^Attr\./, "");
    const bare = (known) => (wanted.includes(".") ? known : known.slice(known.indexOf(".") + 1));
    const alike = services.flatMap((service) => service.fields.filter(([known]) => bare(known).toLowerCase() === wanted.toLowerCase()));
    if (alike.length === 0) return `Nothing here has a field named ${field}. To search all text, type ${value} alone.`;
    if (!alike.some(([known]) => bare(known) === wanted)) return `Names of fields are case-sensitive: write ${bare(alike[0][0])}, not ${field}.`;
    return [];
  });
}

// versionHints asks the server whether a filter's plain comparisons misjudge the version of some service. If that fails, there is no hint.
export function versionHints(signal, onChange) {
  const hint = loader({ what: "A hint", signal, onChange, load: hintFor, rest: () => 5000 });
  return {
    ask: ({ types, where }) => hint.ask(where.some((text) => /[<>]/.test(text)) ? { type: types, where } : null),
    texts: () => (hint.current && hint.answer ? [`${hint.answer}.`] : []),
  };
}

// wordsOnly gives the hints for a list of things that have no fields.
export function wordsOnly({ hints, types, where }, thing) {
  return [...hints, ...[...types.map((type) => `type=${type}`), ...where].map((text) => `${text} is left out: ${thing} has no fields, so type words.`)];
}

// noMatch spells out how a filter was read.
export function noMatch(noun, { words, types, where }) {
  const parts = [...types.map((type) => `the type ${type}`), ...where.map((text) => `the condition ${text}`), ...words.map((word) => `the text “${word}”`)];
  return emptyState("search", `No ${noun} matches`, [
    parts.length > 0 && `None has ${new Intl.ListFormat("en").format(parts)}. `,
    "Test a field as in ppm>=20 or scene=\"Big Hall\", with quotes around spaces. Types and conditions are case-sensitive.",
  ]);
}

// filterBox edits the parameter q of the address. read() returns the filter, and showHints fills hints.
export function filterBox({ label, placeholder, signal, onLeave }) {
  let typing = null;
  function commit() {
    clearTimeout(typing);
    typing = null;
    if (!signal.aborted) amend({ q: input.value });
  }
  const { input, box } = searchBox({
    "aria-label": label, placeholder, maxlength: 1000,
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(commit, 120);
    },
    onblur: () => typing && commit(),
    onkeydown(event) {
      if (event.isComposing || (event.key !== "ArrowDown" && event.key !== "Enter")) return;
      event.preventDefault();
      commit();
      onLeave();
    },
  });
  const hints = h("div", { role: "status" });
  return {
    box, hints,
    showHints: redraw(hints, (texts) => texts.length > 0 && h("p.hint", null, texts.join(" "))),
    read() {
      const { q = "" } = address();
      if (!typing && input.value !== q) input.value = q;
      return parseFilter(q.slice(0, 1000));
    },
  };
}
