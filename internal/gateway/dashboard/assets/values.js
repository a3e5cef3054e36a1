// Edits shared values. Each change is a compare-and-set, so it never overwrites what the reader has not seen.

import { actionForm, outcomeBox, textField } from "./actions.js";
import { failure, get, path, request } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { loader } from "./loader.js";
import { jsonBlock, pairs } from "./parts.js";

const routeOf = (space, name) => path`spaces/${space}/registers/${name}`;
const valueBox = () => h("textarea.mono", { rows: "4", required: true, spellcheck: "false", "aria-label": "Value, as JSON", placeholder: '21.5, "text" or {"any": "JSON"}' });

function checked(text) {
  try {
    JSON.parse(text);
  } catch {
    throw failure({ code: "invalid", detail: 'That is not JSON. Put text in double quotes, as in "eco".' });
  }
  return text;
}

function whenChanged(detail) {
  return (error) => Promise.reject(error.code === "changed" ? failure({ code: error.code, detail }) : error);
}

export function newValue(space, title, onChange) {
  const [[field, name], box, outcome] = [textField("Name"), valueBox(), outcomeBox()];
  fill(title, "Add a value");
  async function run() {
    await request("PUT", routeOf(space, name.value.trim()), { query: { version: 0 }, body: checked(box.value) })
      .catch(whenChanged("That name has a value already. Open it in the list to change it."));
    onChange();
    return "Added.";
  }
  return [actionForm({ verb: "Add", fields: [field, box], outcome, run }), outcome];
}

export function valueEditor(space, name, title, signal, onChange) {
  const [now, box, outcome] = [h("div"), valueBox(), outcomeBox()];
  const showNow = redraw(now, (stored) =>
    (stored.version ? [pairs([["Version", JSON.stringify(stored.version)]]), h("h3", null, "Value"), jsonBlock(stored.value)] : h("p.note", null, "It is not set.")));
  // The box follows the stored value until the reader types in it.
  let edited = false;
  let basis = null;
  box.addEventListener("input", () => (edited = true));

  const stored = loader({
    what: "The value", signal, rest: () => Math.max(1000, box.value.length / 100),
    load: (_, signal) => get(routeOf(space, name), { signal }).catch((error) => (error.code === "no-match" ? { version: 0 } : Promise.reject(error))),
    onChange() {
      if (!stored.current) return;
      forms.hidden = false;
      showNow(stored.answer);
      if (edited || JSON.stringify(basis) === JSON.stringify(stored.answer.version)) return;
      basis = stored.answer.version;
      box.value = basis ? JSON.stringify(stored.answer.value, null, 2) : "";
    },
  });

  async function change(method, body, done) {
    const error = await request(method, routeOf(space, name), { query: { version: basis }, body })
      .catch(whenChanged("Someone else has changed it since you began. Their value is above; do this again to replace it."))
      .then(() => null, (error) => error);
    if (!error) edited = false;
    await stored.refresh();
    onChange();
    if (error?.code === "changed") basis = stored.answer.version;
    if (error) throw error;
    return done;
  }

  const forms = h("div", { hidden: true }, h("h3", null, "Change it"),
    actionForm({ verb: "Save", fields: [box], outcome, run: async () => change("PUT", checked(box.value), "Saved.") }),
    actionForm({ verb: "Delete", warning: "Programs that watch this value will see it go.", outcome, run: () => change("DELETE", undefined, "Deleted.") }));
  fill(title, name);
  stored.ask(name);
  return [stored.notice, now, forms, outcome];
}
