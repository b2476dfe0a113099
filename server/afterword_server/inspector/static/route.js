// The address is the state: #/users/ada/facts?item=… It is all in the fragment, so no id reaches a proxy's log this way.

const PANEL = ["field", "value", "item", "source"]; // these open the side panel, and leave the view as it is

export function href(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `#/${path.map(encodeURIComponent).join("/")}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** `view` is the address without the panel. */
export function current() {
  const [, place, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const path = place.split("/").map((part) => new URLSearchParams(`_=${part.replaceAll("+", "%2B")}`).get("_"));
  const query = Object.fromEntries(new URLSearchParams(search));
  const rest = Object.fromEntries(Object.entries(query).filter(([name]) => !PANEL.includes(name)));
  return { path, query, rest, view: href(path, rest) };
}

/** This view with other parameters, and without the panel unless they open it. */
export function here(query) {
  const { path, rest } = current();
  return href(path, { ...rest, ...query });
}

export const refresh = () => dispatchEvent(new Event("refresh"));

export function go(address) {
  if (location.hash === address) refresh();
  else location.hash = address;
}

/** For a view that has already redrawn itself. */
export function rewrite(address) {
  history.replaceState(history.state, "", address);
  dispatchEvent(new Event("rewrite"));
}

/** Tells a list's values apart in an address, which the browser's history keeps, without spelling them out. */
export const digest = (value) =>
  (
    [...JSON.stringify(value).toLowerCase()].reduce(
      (sum, letter) => Math.imul(sum ^ letter.codePointAt(0), 16777619),
      1,
    ) >>> 0
  ).toString(36);

/** The attributes of a link that opens the panel. */
export const opens = (query) => ({
  href: here(query),
  "aria-current": here(query) === location.hash && "true",
  "data-opens": "",
});

/** Those of a link to the words behind a change. */
export const source = (change) =>
  opens({
    ...(change.item_id ? { item: change.item_id } : { field: change.field, value: digest(change.value) }),
    source: change.message_id,
  });
