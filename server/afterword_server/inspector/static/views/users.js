import { api } from "../api.js";
import { h, own } from "../dom.js";
import { ago, count, number } from "../format.js";
import { go, href, rewrite } from "../route.js";
import { badge, empty, heading, load, paged } from "../widgets.js";

const row = (user) =>
  h(
    "li",
    h(
      "div",
      h("a.whole", { href: href(["users", user.user_id]) }, own(user.user_id)),
      user.name && h("span.soft", own(user.name)),
    ),
    h("span", user.pending && badge(`${number(user.pending)} pending`, "warn")),
    h("span", count(user.sessions, "session")),
    h("span", user.last_at ? ago(user.last_at) : "No messages"),
  );

const list = (prefix) =>
  paged(
    (cursor) => api.users({ prefix: prefix || null, cursor }),
    (users) => h("ul.card.rows.linked.listed", { "aria-label": "Users" }, users.map(row)),
    prefix
      ? empty("Nobody by that id", ["No user’s id begins with “", own(prefix), "”."])
      : empty("Nobody is here yet", [
          "A user appears as soon as your application enqueues their first turn, or ",
          h("code", "afterword ingest"),
          " reads a conversation.",
        ]),
  );

export default async function users({ query }) {
  const found = await load(h("div"), () => list(query.prefix));
  const input = h("input", {
    type: "search",
    name: "prefix",
    value: query.prefix,
    maxlength: 255,
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
    placeholder: "Id begins with…",
    "aria-label": "Find users by the start of their id",
  });
  let timer;

  function filter() {
    clearTimeout(timer);
    if (!input.isConnected) return;
    rewrite(href(["users"], { prefix: input.value.trim() }));
    return load(found, () => list(input.value.trim()));
  }

  async function onsubmit(event) {
    event.preventDefault();
    const links = (await filter()).querySelectorAll("a.whole");
    const exact = [...links].find((link) => link.textContent === input.value.trim());
    if (exact || links.length === 1) go((exact ?? links[0]).hash);
  }

  const oninput = () => (clearTimeout(timer), (timer = setTimeout(filter, 150)));
  const form = h("form.finder", { role: "search", onsubmit, oninput }, input);
  return {
    title: "Users",
    content: h("div.page", heading("Users", "Everyone of whom something is remembered, by id.", form), found),
  };
}
