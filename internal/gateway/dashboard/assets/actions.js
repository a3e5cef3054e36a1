// Forms that change something, and say how that went.

import { fill, h } from "./dom.js";
import { actionProblem } from "./failures.js";

// ignoreRepeats keeps the second half of a double click from pressing a button again.
export function ignoreRepeats(event) {
  if (event.detail > 1) event.preventDefault();
}

// actionForm runs run() when it is submitted, once at a time, and puts the text that it returns, or its
// failure, in outcome. If there is a warning, the form shows that first and asks again.
export function actionForm({ verb, fields = [], warning, outcome, run }) {
  const button = h(warning ? "button.danger" : "button", { type: "submit", onclick: ignoreRepeats }, verb);
  const cancel = h("button", { type: "button", hidden: true, onclick: () => (ask(false), button.focus()) }, "Cancel");
  const question = h("p.note", { hidden: true, role: "alert" }, warning);

  function ask(asking) {
    cancel.hidden = question.hidden = !asking;
    fill(button, asking ? `Yes, ${verb.toLowerCase()}` : verb);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (button.ariaDisabled) return;
    if (warning && question.hidden) return ask(true);
    button.ariaDisabled = "true";
    fill(outcome, h("p.note", null, "Waiting for the answer…"));
    fill(outcome, await run().then((text) => h("p.done", null, text), actionProblem));
    button.ariaDisabled = null;
    ask(false);
  }

  return h("form.action", { onsubmit }, fields, button, cancel, question);
}

export const outcomeBox = () => h("div.outcome", { role: "status" });

// textField returns a labelled input, and the input.
export function textField(name, attributes) {
  const input = h("input", { required: true, spellcheck: "false", autocapitalize: "off", autocomplete: "off", ...attributes });
  return [h("label", null, h("span.note", null, name), input), input];
}
