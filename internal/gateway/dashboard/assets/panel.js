// The panel that shows all of one row.

import { fill, h, icon } from "./dom.js";

// Below this width the panel covers its view, as views.css has it.
const covering = matchMedia("(max-width: 1040px)");

// sidePanel goes right after its view. close() must change the address, and list gets the focus back.
export function sidePanel({ label, signal: viewSignal, close, list }) {
  const element = h("aside.detail", { hidden: true, tabindex: "-1", "aria-label": label });
  let showing = null;

  // What is covered can be neither focused nor read out.
  const cover = () => (element.previousElementSibling.inert = covering.matches && !element.hidden);
  covering.addEventListener("change", cover, { signal: viewSignal });
  document.addEventListener("keydown", (event) => event.key === "Escape" && !element.hidden && close(), { signal: viewSignal });

  // show fills the panel with build(title, signal), unless it already shows that key. With no key it closes.
  function show(key, build) {
    if ((key || null) === (showing?.key ?? null)) return;
    showing?.leave.abort();
    showing = key ? { key, leave: new AbortController() } : null;
    element.hidden = !key;
    cover();
    if (!key) {
      fill(element);
      return list.focus();
    }
    const title = h("h2", { dir: "auto" });
    fill(element,
      h("div.detail-head", null, title, h("button.icon-button", { type: "button", "aria-label": "Close", onclick: close }, icon("close"))),
      build(title, AbortSignal.any([viewSignal, showing.leave.signal])));
    element.focus();
  }

  return { element, show };
}
