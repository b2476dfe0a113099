import { api, canShare } from "../api.js";
import { h, own } from "../dom.js";
import { count } from "../format.js";
import { go, href } from "../route.js";
import { ask, button, empty, field, heading, paged } from "../widgets.js";

const row = ({ namespace, items }) =>
  h(
    "li.row",
    h(
      "div.stack.tight",
      h("a.whole", { href: href(["shared", namespace]) }, namespace ? own(namespace) : "Everyone"),
      h(
        "span.note",
        namespace ? "Given to agents that ask for this namespace" : "Given to every agent, for every user",
      ),
    ),
    h("span.note", count(items, "item")),
  );

const share = () =>
  ask({
    title: "Share a fact",
    body: [
      field("Fact", h("textarea", { name: "text", rows: 3, required: true, dir: "auto" })),
      field(
        "Namespace",
        h("input", { name: "namespace", maxlength: 255, autocapitalize: "off" }),
        "Leave it empty to share with every agent, for every user.",
      ),
    ],
    confirm: "Share",
    async act({ text, namespace }) {
      await api.of({ namespace: namespace.trim() }).remember(text);
      go(href(["shared", namespace.trim()]));
      return "Shared.";
    },
  });

export default async function shared() {
  const list = await paged(
    (cursor) => api.namespaces({ cursor }),
    (namespaces) => h("ul.card.rows.linked", namespaces.map(row)),
    empty(
      "Nothing is shared yet",
      "Opening hours, a refund policy or a team’s conventions belong here. Nothing that a user says gets here by itself.",
    ),
  );
  const top = heading(
    "Shared memory",
    "What agents know whoever they talk to.",
    canShare() && button("Share a fact", share, { icon: "add" }),
  );
  return { title: "Shared memory", content: h("div.page", top, list) };
}
