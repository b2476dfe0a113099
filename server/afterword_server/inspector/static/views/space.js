// The page of one user or one namespace: its heading, its tabs, and the panel beside them.

import { api, caller, can, canShare, canWrite } from "../api.js";
import { h, own } from "../dom.js";
import { count } from "../format.js";
import { go, href } from "../route.js";
import { ask, badge, button, empty, failure, field, heading, select } from "../widgets.js";
import { panel } from "./panel.js";

const OF_USER = {
  profile: "Profile",
  facts: "Facts",
  entities: "Entities",
  sessions: "Sessions",
  timeline: "Timeline",
  search: "Search",
  context: "Context",
};
const OF_NAMESPACE = { facts: "Facts", entities: "Entities", timeline: "Timeline", search: "Search" };

async function download(space) {
  const address = URL.createObjectURL(await space.api.export());
  h("a", { href: address, download: `${space.user.replace(/[^\p{L}\p{N}@.-]+/gu, "_").slice(0, 80)}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

function erase(space) {
  const what = space.user
    ? "Every conversation, summary, profile value, fact and entity is deleted, with all history. Export first to keep a copy."
    : "Every fact, entity and relation that is shared here is deleted, with its history.";
  const typed = h("input", {
    required: true,
    pattern: "\\s*[Ee][Rr][Aa][Ss][Ee]\\s*",
    title: "The word erase",
    autocomplete: "off",
    autocapitalize: "off",
  });
  ask({
    title: space.isOwn
      ? "Erase all of your memory?"
      : ["Erase ", space.namespace === "" ? "what everyone shares" : own(space.user ?? space.namespace), "?"],
    body: [h("p", what, " ", h("strong", "This cannot be undone.")), field("Type “erase” to confirm", typed)],
    confirm: "Erase",
    danger: true,
    async act() {
      await space.api.erase();
      go(href(space.isOwn ? [] : [space.user ? "users" : "shared"]));
      return "Erased.";
    },
  });
}

export default async function page(route) {
  const [place, id, given] = route.path,
    { spec } = route.query,
    isUser = place === "users";
  const whose = isUser ? { user: id } : { namespace: id },
    tabs = isUser ? OF_USER : OF_NAMESPACE;
  const tab = given || Object.keys(tabs)[0],
    client = api.of({ ...whose, spec });
  const [specs, context, module] = await Promise.all([
    isUser ? api.specs() : [],
    isUser && client.load({ max_tokens: 0 }),
    Object.hasOwn(tabs, tab) && import(`./${tab}.js`),
  ]);
  const name = typeof context.profile?.name === "string" && context.profile.name.trim();
  const space = {
    ...whose,
    api: client,
    name: name || (isUser ? id : id || "Everyone"),
    isOwn: isUser && id === caller.user_id,
    mayWrite: isUser ? canWrite() : canShare(id),
    outline: specs.find((each) => each.name === (spec ?? "default")),
    href: (path, query) => href([place, id, ...path], { spec, ...query }),
  };

  const onchange = (event) => go(space.href([tab], { spec: event.target.value }));
  const top = heading(
    own(space.name),
    [
      space.isOwn
        ? h("span", "What is remembered about you")
        : isUser
          ? name && h("code", own(id))
          : h("span", "Shared memory"),
      context.pending && badge(`${count(context.pending, "message")} not digested yet`, "warn"),
    ],
    specs.length > 1 &&
      select(
        { "aria-label": "Spec", onchange },
        specs.map((each) => [each.name, `Spec: ${each.name}`]),
        spec ?? "default",
      ),
    isUser && caller.agent_id === null && button("Export", () => download(space), { icon: "export" }),
    (isUser ? space.mayWrite : can("admin")) && button("Erase", () => erase(space), { icon: "forget", tone: "danger" }),
  );
  const links = Object.entries(tabs).map(([key, label]) =>
    h("a", { href: space.href([key]), "aria-current": key === tab && "page" }, label),
  );
  const content = module
    ? await module.default(space, route).catch(failure)
    : empty("No such page", "Choose one of the tabs above.");
  const { element, moved } = panel(space);
  return {
    title: tabs[tab] ?? "No such page", // no name, since the browser's history outlives an erasure
    content: h(
      "div.page",
      top,
      h("nav.tabs", { "aria-label": "Kinds of memory" }, links),
      h("div.split", h("div.stack", content), element),
    ),
    moved,
  };
}
