// Where a value, a fact or an entity came from. It stands beside the view on a wide screen, and over it on a narrow one.

import { fill, h, own } from "../dom.js";
import { ago, capital, fieldName, moment, shown } from "../format.js";
import { current, digest, go, here } from "../route.js";
import { button, load, loading, pairs } from "../widgets.js";
import { itemActions, itemText, relationText } from "./items.js";
import { talk } from "./talk.js";

const wide = matchMedia("(min-width: 62rem)");

function origin(change) {
  const isEnd = change.op === "remove";
  const how = `${isEnd ? "Taken back in" : change.basis === "inferred" ? "Inferred from" : "Stated in"} the marked words`;
  return pairs([
    ["Source", change.by ? [isEnd ? "Removed by " : "Entered by ", own(change.by)] : how],
    ["When", moment(change.at)],
    ["Model", change.model],
  ]);
}

async function conversation(space, change) {
  const { session_id: session, message_id: chosen, quote } = change;
  if (!chosen || !space.user) return quote && h("q", quote);
  const { items } = await space.api.transcript(session, { around: chosen, limit: 3 });
  const said = talk(space, items, { chosen, phrases: [quote] });
  return [
    quote && !said.querySelector("mark") && h("p", h("q", h("mark", quote))), // the message is gone, or was reworded
    said,
    h("a", { href: space.href(["sessions", session], { message: chosen }) }, "Open the whole conversation"),
  ];
}

function about(entity) {
  return [
    entity.description && h("p", { dir: "auto" }, entity.description),
    pairs([
      ["Also called", entity.aliases.join(", ")],
      ...Object.entries(entity.attributes).map(([key, value]) => [capital(key), shown(value)]),
    ]),
    entity.relations.length &&
      h(
        "ul.points",
        entity.relations.map((each) =>
          h(
            "li",
            h("a.value", { href: here({ item: each.id }) }, relationText(each.source, each.relation, each.target)),
          ),
        ),
      ),
  ];
}

async function content(space, { field, value, item: id, source }) {
  const history = await space.api.history(id ? { id } : { field });
  const stated = history.filter(
    (change) =>
      !change.reason && ["set", "add", "remove"].includes(change.op) && (id || digest(change.value) === value),
  );
  // An edit of a list, or a pin, writes a value again with the words that it first came from.
  const mentions = [...Map.groupBy(stated, (change) => change.message_id)].map(([message, some]) =>
    some.at(message ? 0 : -1),
  );
  const change = mentions.find((each) => each.message_id === (source ?? (id ? undefined : null))) ?? mentions.at(-1);
  if (!change) return null;
  const item = id && stated.at(-1).op === "add" ? await space.api.get(id) : null;
  const title = id ? (item?.name ?? itemText(stated.findLast((each) => each.value) ?? change)) : shown(change.value);
  const others = mentions.filter((each) => each !== change && each.message_id).slice(-10);
  return [
    h(
      "div.stack.tight",
      h("h3", own(id ? capital(item?.type ?? item?.kind ?? `former ${change.field}`) : fieldName(field))),
      h("h2", { dir: "auto", tabindex: -1 }, title),
    ),
    item?.kind === "entity" && about(item),
    origin(change),
    await conversation(space, change),
    others.length &&
      h(
        "p.meta",
        "Also mentioned",
        others.map((each) => h("a", { href: here({ field, value, item: id, source: each.message_id }) }, ago(each.at))),
      ),
    item && h("div.bar", itemActions(space, item)),
  ];
}

export function panel(space) {
  const close = () => go(current().view),
    body = h("div.stack");
  const onkeydown = (event) => event.key === "Escape" && (event.preventDefault(), close());
  const oncancel = (event) => (event.preventDefault(), close());
  const onclick = (event) => event.target === element && event.offsetY < 0 && close(); // on the backdrop
  const element = h(
    "dialog.panel",
    { "aria-label": "Source", onkeydown, oncancel, onclick },
    button("Close", close, { icon: "close", quiet: true, tone: "close" }),
    body,
  );

  /** `quietly` is for a view that was drawn again after an edit: the focus stays, and what is gone closes the panel. */
  async function moved({ query }, { quietly } = {}) {
    const links = [...document.querySelectorAll("[data-opens]")],
      opener = links.find((link) => link.ariaCurrent);
    for (const link of links) link.ariaCurrent = link.getAttribute("href") === location.hash ? "true" : null;
    if (!query.field && !query.item) {
      if (element.open) (element.close(), opener?.focus());
      return;
    }
    const focused = document.activeElement;
    if (!element.open) (fill(body, loading()), wide.matches ? element.show() : element.showModal());
    if (quietly && wide.matches) focused.focus({ preventScroll: true });
    await load(
      body,
      async () => (await content(space, query)) ?? (quietly ? close() : h("p.soft", "This is no longer remembered.")),
    );
    if (quietly || !element.open) return;
    body.querySelector("h2")?.focus({ preventScroll: true });
    body.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  return { element, moved };
}
