// The panel that shows all of one service.

import { methodList } from "./call.js";
import { fill, h, icon, redraw } from "./dom.js";
import { leaseMeter } from "./leases.js";
import { model, onChange } from "./model.js";
import { badge, tag, valueText } from "./parts.js";

function pairs(entries) {
  return h("dl.pairs", null, entries.map(([name, value]) => [h("dt", null, name), h("dd.mono", null, value)]));
}

function facts({ item, gone }) {
  return [
    h("div.tags", null, gone && badge("bad", "No longer registered"), item.types.map(tag)),
    pairs([["ID", item.id], ...(gone ? [] : [["Lease", leaseMeter(item.id)]])]),
    item.endpoints.length > 0 && [h("h3", null, "Endpoints"), pairs(item.endpoints.map((e) => [e.protocol, e.addr]))],
    item.attributes.map(({ type, fields }) => [
      h("h3", null, type === "Attr" ? "Attributes" : type),
      pairs(Object.entries(fields).map(([name, value]) => [name, valueText(value)])),
    ]),
  ];
}

// detailPanel returns the panel and show(id), which closes it when given no ID.
export function detailPanel(viewSignal, onClose) {
  const close = () => (location.hash = "#/services");
  const element = h("aside.detail", { hidden: true, tabindex: "-1", "aria-label": "Service details" });
  document.addEventListener("keydown", (event) => event.key === "Escape" && !element.hidden && close(), { signal: viewSignal });
  let showing = null;

  function show(id) {
    showing?.abort();
    const wasOpen = !element.hidden;
    element.hidden = !id;
    if (!id) {
      fill(element);
      if (wasOpen) onClose();
      return;
    }
    showing = new AbortController();
    const signal = AbortSignal.any([viewSignal, showing.signal]);
    const title = h("h2");
    const body = h("div");
    const methods = h("div");
    const showFacts = redraw(body, facts);
    fill(element,
      h("div.detail-head", null, title, h("button.icon-button", { type: "button", "aria-label": "Close", onclick: close }, icon("close"))),
      body, methods);
    element.focus();

    // A service that leaves stays on show, marked as gone.
    let last = null;
    onChange(signal, () => {
      const service = model.byID.get(id);
      if (!service && !last) return fill(title, model.loaded ? "No such service" : "Loading…");
      if (service && service !== last) fill(title, service.label);
      last = service ?? last;
      showFacts({ item: last.item, gone: !service });
      if (!methods.firstChild && last.item.endpoints.some((e) => e.protocol === "djinn")) fill(methods, methodList(id, signal));
    });
  }

  return { element, show };
}
