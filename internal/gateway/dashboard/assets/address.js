// The page's address, #/VIEW/ITEM?PARAMETERS. It holds all that the reader has chosen, so views only read it.

// moves fires "move" when the address changes.
export const moves = new EventTarget();
const announce = () => moves.dispatchEvent(new Event("move"));
addEventListener("hashchange", announce);

// address returns {view, item, ...parameters}.
export function address() {
  const [, view, item = "", query] = /^#?\/?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?/.exec(location.hash);
  // Unlike decodeURIComponent, this takes a stray %.
  return { ...Object.fromEntries(new URLSearchParams(query)), view, item: new URLSearchParams(`item=${item}`).get("item") };
}

export function link({ view, item, ...parameters }) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return `#/${view}${item ? `/${encodeURIComponent(item)}` : ""}${query && `?${query}`}`;
}

// linkWith is the present address with some changes. An empty value removes a parameter.
export const linkWith = (changes) => link({ ...address(), ...changes });

// go makes changes that Back undoes, and amend those that it skips.
export const go = (changes) => (location.hash = linkWith(changes));

export function amend(changes) {
  history.replaceState(null, "", linkWith(changes));
  announce();
}
