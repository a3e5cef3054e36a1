// Builds elements. Text only ever enters the page here, as text nodes.

// Control characters, and those that reorder or hide the text around them.
const unprintable = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g;

export function visible(text) {
  return String(text).replace(unprintable, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, name === "title" ? visible(value) : value);
  }
  return fill(element, children);
}

// h("span.tag.quiet", {title: "…"}, "text", child) makes an HTML element.
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return build(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// fill replaces an element's children. Lists are flattened; null and false are skipped.
export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : visible(child))));
  return element;
}

// redraw returns a function that fills element from data only when the data differs,
// so that polling does not take away focus or a selection.
export function redraw(element, draw) {
  let last;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== last) fill(element, draw(data));
    last = text;
  };
}

// keyed returns a function that shows one child for each item. An item's key keeps its element,
// so that a change takes away neither the focus nor a click that has begun. An item that becomes chosen is revealed.
export function keyed(parent, draw) {
  let children = new Map();
  let chosen;
  return (items) => {
    const before = children;
    children = new Map(items.map((item) => {
      const text = JSON.stringify(item);
      const old = before.get(item.key);
      return [item.key, old?.text === text ? old : { text, element: old ? become(old.element, draw(item)) : draw(item) }];
    }));
    for (const [key, { element }] of before) if (!children.has(key)) element.remove();
    [...children.values()].forEach(({ element }, i) => parent.children[i] === element || parent.insertBefore(element, parent.children[i] ?? null));
    const chosenNow = items.find((item) => item.chosen)?.key;
    if (chosenNow !== chosen) requestAnimationFrame(() => reveal(parent));
    chosen = chosenNow;
  };
}

// reveal scrolls the chosen one of a line of links into view.
export function reveal(parent) {
  parent.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function become(element, model) {
  for (const name of element.getAttributeNames()) if (!model.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of model.attributes) element.setAttribute(name, value);
  return fill(element, [...model.childNodes]);
}

const icons = {
  services: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  timeline: "M3 12h4l3-7 4 14 3-7h4",
  spaces: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  subjects: "M12 11v2M8 8a6 6 0 0 0 0 8M16 8a6 6 0 0 1 0 8M5 5a10 10 0 0 0 0 14M19 5a10 10 0 0 1 0 14",
  channels: "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4",
  status: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  mailboxes: "M3 6h18v12H3zM3 7l9 6 9-6",
  search: "M17 11a6 6 0 1 1-12 0 6 6 0 0 1 12 0zM20 20l-4.5-4.5",
  close: "M6 6l12 12M18 6L6 18",
  theme: "M20 14a8 8 0 1 1-10-10 6.5 6.5 0 0 0 10 10z",
  locks: "M6 11h12v9H6zM9 11V7a3 3 0 0 1 6 0v4",
};

export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icons[name] }));
}
