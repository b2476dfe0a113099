// Exactly what `load` returns.

import { caller } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { go, here } from "../route.js";
import { button, empty, field, select, toast } from "../widgets.js";

export default async function context(space, { query: { session, q, tokens = "2000", namespace } }) {
  const [loaded, sessions] = await Promise.all([
    space.api.load({ session_id: session, query: q, max_tokens: Number(tokens), namespace }),
    space.api.sessions({ limit: 50 }),
  ]);
  const known = new Set([session, ...sessions.items.map((each) => each.session_id)].filter(Boolean));
  const onsubmit = (event) => (event.preventDefault(), go(here(Object.fromEntries(new FormData(event.target)))));
  const form = h(
    "form.settings",
    { onsubmit },
    field(
      "Session",
      select(
        { name: "session", onchange: () => form.requestSubmit() },
        [["", "A new session"], ...[...known].map((id) => [id, id])],
        session,
      ),
    ),
    field(
      "Token budget",
      h("input", { type: "number", name: "tokens", value: tokens, min: 0, max: 1_000_000, required: true }),
    ),
    field("Query", h("input", { name: "q", value: q, dir: "auto", placeholder: "Optional" })),
    caller.user_id == null &&
      field(
        "Namespace",
        h("input", { name: "namespace", value: namespace, autocapitalize: "off", placeholder: "Optional" }),
      ),
    h("button.primary", "Load"),
  );

  const copy = (text) =>
    navigator.clipboard &&
    button("Copy", async () => (await navigator.clipboard.writeText(text), toast("Copied.")), { icon: "copy" });
  const block = (title, note, text) =>
    h("section.card.rows", h("div.bar", h("div.grow", h("h2", title), h("p.note", note)), copy(text)), h("pre", text));
  return [
    form,
    loaded.text &&
      block(
        "Context block",
        space.isOwn
          ? "What the model is told about you. The application may add what it shares with everyone."
          : "Given to the model as one system message, exactly as it stands here.",
        loaded.text,
      ),
    loaded.messages.length &&
      block(
        "History",
        `The ${count(loaded.messages.length, "message")} of this session within the budget.`,
        JSON.stringify(loaded.messages, null, 2),
      ),
    !loaded.text &&
      !loaded.messages.length &&
      empty("An agent would get nothing", "Nothing is remembered, or nothing fits this budget."),
  ];
}
