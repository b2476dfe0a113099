// Signs in, draws the frame, and shows the view that the address names.

import { caller, can, signOut, start } from "./api.js";
import { fill, h, own } from "./dom.js";
import { current, href, refresh } from "./route.js";
import { button, empty, failure, loading } from "./widgets.js";

const main = document.querySelector("main"),
  root = document.documentElement;
const PLACES = [
  ["users", "Users", "read"],
  ["shared", "Shared memory", "read"],
  ["operations", "Operations", "admin"],
];
const places = () => PLACES.filter(([, , right]) => caller.user_id == null && can(right));
const scrolled = new Map();
let shown = {},
  latest;

/** A view's module gives its `title` and `content`, and may give `moved`, which follows the panel's parameters. */
async function view(route) {
  const open = async (name) => (await import(`./views/${name}.js`)).default(route);
  if (!caller) return open("sign-in");
  const [place, id] = route.path,
    allowed = places().map(([name]) => name);
  const isOwn = place === "users" && id && id === caller.user_id;
  if (isOwn || (allowed.includes(place) && place !== "operations" && id !== undefined)) return open("space");
  if (allowed.includes(place)) return open(place);
  const home = h("a.button", { href: "#/" }, "Go to the start");
  const why =
    !allowed.length && caller.user_id == null
      ? "This key has no right to read."
      : "The address is mistyped, or your sign-in does not reach it.";
  return { title: "No such page", content: empty("No such page", why, place && home) };
}

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("afterword-theme", (root.dataset.theme = chosen === system ? "" : chosen));
}

function frame({ path }) {
  const link = ([name, label]) => h("a", { href: href([name]), "aria-current": name === path[0] && "page" }, label);
  const who =
    caller &&
    caller.user_id == null &&
    [caller.tenant !== "default" && caller.tenant, caller.name].filter(Boolean).join(" · ");
  fill(
    document.getElementById("top"),
    h(
      "div",
      button("Skip to the content", () => main.focus(), { tone: "skip" }),
      h("a.brand", { href: "#/" }, "After", h("span", "word")),
      caller && places().length && h("nav", { "aria-label": "Main" }, places().map(link)),
      h(
        "div.bar",
        who && h("span.note", own(who)),
        button("Switch between light and dark", toggleTheme, { icon: "theme", quiet: true }),
        caller && button("Sign out", signOut, { icon: "leave", quiet: true }),
      ),
    ),
  );
}

/** What finds a control again after the view is redrawn. */
const identity = (element) =>
  ["data-key", "href", "name", "aria-label"].map((name) => element.getAttribute(name)).find(Boolean) ??
  element.textContent;

async function render({ anew = false } = {}) {
  const home =
    caller &&
    (caller.user_id == null
      ? places()
          .slice(0, 1)
          .map(([name]) => name)
      : ["users", caller.user_id]);
  if (home?.length && !current().path[0]) history.replaceState(null, "", href(home));
  const route = current(),
    turn = (latest = Symbol()),
    isReturn = history.state?.seen;
  history.replaceState({ seen: true }, "");
  if (!anew && route.view === shown.view && shown.moved) {
    main.ariaBusy = null;
    return shown.moved(route);
  }

  const before = shown,
    focus = main.contains(document.activeElement) && identity(document.activeElement);
  const isSame = route.view === before.view,
    isNear = String(route.path.slice(0, 2)) === String(before.path?.slice(0, 2));
  scrolled.set(before.view, scrollY);
  if (!anew) document.querySelector("dialog.ask")?.close();
  if (!isNear) ((shown = {}), frame(route), fill(main, loading()));
  main.ariaBusy = "true";
  const page = await view(route).catch((error) => ({ title: "Error", content: failure(error) }));
  if (turn !== latest) return;

  shown = { ...route, moved: page.moved };
  document.title = `${page.title} · Afterword`;
  fill(main, page.content).ariaBusy = null;
  const again =
    isNear && focus && [...main.querySelectorAll("a, button, input, select")].find((each) => identity(each) === focus);
  if (before.view) (again || main.querySelector("h1") || main).focus({ preventScroll: true });
  page.moved?.(route, { quietly: isSame });
  if (!isSame) scrollTo(0, (isReturn && scrolled.get(route.view)) || 0);
}

const begin = () => start().catch((error) => fill(main, failure(error, begin)));

root.dataset.theme = localStorage.getItem("afterword-theme") ?? "";
history.scrollRestoration = "manual";
addEventListener("hashchange", () => (location.hash.startsWith("#secret=") ? begin() : render()));
addEventListener("refresh", () => render({ anew: true }));
addEventListener("rewrite", () => Object.assign(shown, current()));
addEventListener("caller", () => ((shown = {}), document.querySelector("dialog.ask")?.close(), refresh()));
begin();
