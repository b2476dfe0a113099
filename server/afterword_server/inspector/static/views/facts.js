import { h } from "../dom.js";
import { go, here, opens } from "../route.js";
import { ask, badge, button, check, empty, paged } from "../widgets.js";
import { itemActions, itemMeta, textField } from "./items.js";

export default async function facts(space, { query }) {
  const row = (item) =>
    h(
      "li.row",
      h(
        "div.stack.tight",
        h("p.text", { dir: "auto" }, h("a.value", opens({ item: item.id }), item.text)),
        h("div.meta", item.kind === "note" && badge("session note", "good"), itemMeta(item)),
      ),
      h("div.actions", itemActions(space, item, true)),
    );
  const add = () =>
    ask({
      title: "Add a fact",
      body: textField(),
      confirm: "Save",
      act: async ({ text }) => (await space.api.remember(text), "Remembered."),
    });

  const list = await paged(
    (cursor) => space.api.memories({ cursor, limit: 50, past: Boolean(query.past) }),
    (items) => h("ul.card.rows", items.map(row)),
    empty(
      "No facts",
      space.user
        ? "What does not fit the profile is kept here, one sentence at a time."
        : "Add what agents should know whoever they talk to.",
    ),
  );
  const past = check("Include what was replaced or has expired", "past", Boolean(query.past));
  past.addEventListener("change", (event) => go(here({ past: event.target.checked ? 1 : null })));
  return [h("div.bar", h("div.grow", past), space.mayWrite && button("Add a fact", add, { icon: "add" })), list];
}
