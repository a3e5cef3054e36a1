// A line of links with counts. It keeps its height until the reader unfolds it.

import { fill, h, keyed, reveal } from "./dom.js";
import { label, number } from "./parts.js";

function chip({ key, text, count, href, chosen }) {
  return h("a.chip", { href, "data-key": key, "aria-current": chosen && "true", title: text }, label(text), count != null && h("span.count", null, number(count)));
}

// chipBar returns the bar, and show(chips), which takes {key, text, count, href, chosen}.
export function chipBar(name, signal) {
  const chips = h("div.chips", { role: "group", "aria-label": name });
  const unfold = h("button.chip", { type: "button", hidden: true, "aria-expanded": "false", onclick: toggle });
  const element = h("div.chip-bar", null, chips, unfold);
  const showChips = keyed(chips, chip);

  function toggle() {
    unfold.ariaExpanded = element.classList.toggle("is-open");
    offerRest();
  }

  function offerRest() {
    const isOpen = element.classList.contains("is-open");
    const text = isOpen ? "Fewer" : "More";
    unfold.hidden = !isOpen && chips.scrollWidth <= element.clientWidth;
    if (unfold.textContent !== text) fill(unfold, text);
  }

  const resizes = new ResizeObserver(() => requestAnimationFrame(() => {
    offerRest();
    reveal(chips);
  }));
  resizes.observe(chips);
  signal.addEventListener("abort", () => resizes.disconnect());

  function show(next) {
    const hadCounts = chips.querySelector(".count");
    showChips(next);
    offerRest();
    // The first counts widen every chip, and may push the chosen one out of view.
    if (!hadCounts && chips.querySelector(".count")) reveal(chips);
  }

  return { element, show };
}
