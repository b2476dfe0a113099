// What can be done with a fact, a note, an entity or a relation, wherever it is shown.

import { h, own } from "../dom.js";
import { ago, date, shown } from "../format.js";
import { ask, badge, button, field, forgetting } from "../widgets.js";

export const textField = (text) =>
  field("Text", h("textarea", { name: "text", rows: 4, required: true, dir: "auto" }, text));

export const relationText = (...parts) =>
  parts.map((part) => `\u2068${part === "user" ? "The user" : part}\u2069`).join(" → ");

/** An item as one of its changes states it. */
export function itemText({ value }) {
  if (value?.relation) return relationText(value.entities[0], value.relation, value.entities[1]);
  return value?.text ?? value?.name ?? shown(value);
}

export const itemMeta = (item) => [
  ago(item.at),
  item.by && h("span", "by ", own(item.by)),
  item.confirmations > 1 && h("span", `said ${item.confirmations} times`),
  item.current && item.expires_at && h("span", `until ${date(item.expires_at)}`),
  item.topics.map((topic) => badge(own(topic))),
  !item.current ? badge("no longer current", "warn") : item.stale && badge("may be out of date", "warn"),
];

export function itemActions(space, item, quiet = false) {
  const edit = () =>
    ask({
      title: `Edit the ${noun}`,
      body: textField(item.text),
      confirm: "Save",
      act: async ({ text }) => (await space.api.edit(item.id, text), "Saved."),
    });
  const noun = item.kind === "shared" ? "fact" : item.kind;
  const effect = [
    item.kind === "entity" ? "It is deleted with its relations and its history." : "It is deleted with its history.",
    item.message_ids.length
      ? " The words that it rests on are masked in the conversations, and what else rested on them goes too."
      : "",
  ];
  const forget = () => forgetting(`Forget this ${noun}?`, item.text, effect.join(""), () => space.api.delete(item.id));
  const options = (act) => ({ icon: act, quiet, "data-key": `${act} ${item.id} ${quiet}` });
  return (
    space.mayWrite && [
      item.current &&
        ["fact", "note"].includes(noun) &&
        button(quiet ? `Edit this ${noun}` : "Edit", edit, options("edit")),
      button(quiet ? `Forget this ${noun}` : "Forget", forget, { ...options("forget"), tone: "danger" }),
    ]
  );
}
