import { h, own } from "../dom.js";
import { capital, count, marked } from "../format.js";
import { go, here, opens } from "../route.js";
import { badge, empty, select } from "../widgets.js";
import { itemMeta } from "./items.js";

const LIMIT = 30,
  AROUND = 400;
const KINDS = [
  ["", "Everything"],
  ["fact", "Facts"],
  ["entity", "Entities"],
  ["summary", "Summaries"],
  ["message", "Messages"],
  ["shared", "Shared memory"],
];

/** Of a long message, the part around the first of `words` that it has. */
function excerpt(text, words) {
  const first = words.map((word) => text.toLowerCase().indexOf(word.toLowerCase())).find((place) => place >= 0) ?? 0;
  const start = text.length > AROUND ? Math.max(first - AROUND / 4, 0) : 0;
  return `${start ? "…" : ""}${text.slice(start, start + AROUND).toWellFormed()}${start + AROUND < text.length ? "…" : ""}`;
}

function row(space, hit, words) {
  const isElsewhere = hit.namespace !== (space.namespace ?? null),
    text = marked(excerpt(hit.text, words), words);
  const link = ["message", "summary"].includes(hit.kind)
    ? { href: space.href(["sessions", hit.session_id], { message: hit.kind === "message" ? hit.id : null }) }
    : !isElsewhere && opens({ item: hit.id });
  const kind = isElsewhere ? "Shared" : hit.role ? `${capital(hit.role)} message` : capital(hit.kind);
  return h(
    "li.stack.tight",
    h("p.text", { dir: "auto" }, link ? h("a.value", link, text) : text),
    h("div.meta", badge(kind, "good"), hit.session_id && own(hit.session_id), itemMeta(hit)),
  );
}

export default async function search(space, { query: { q = "", kind } }) {
  const onsubmit = (event) => (event.preventDefault(), go(here(Object.fromEntries(new FormData(event.target)))));
  const form = h(
    "form.bar",
    { role: "search", onsubmit },
    h("input.grow", {
      type: "search",
      name: "q",
      value: q,
      dir: "auto",
      placeholder: "Words, or a question",
      "aria-label": "Search for",
    }),
    space.user &&
      select({ name: "kind", "aria-label": "Search in", onchange: () => form.requestSubmit() }, KINDS, kind),
    h("button.primary", "Search"),
  );
  if (!q.trim())
    return [form, empty("Search as an agent would", "The matches, and their order, are those that an agent gets.")];
  const hits = await space.api.search({ query: q, kinds: kind || null, limit: LIMIT });
  if (!hits.length) return [form, empty("Nothing matches", "Try other words, or fewer.")];
  const words = q.split(/[^\p{L}\p{M}\p{N}]+/u).filter((word) => word.length > 3 || /[^a-z]/i.test(word));
  const total = hits.length < LIMIT ? count(hits.length, "match", "matches") : `The best ${LIMIT} matches`;
  return [
    form,
    h("p.note", { role: "status" }, total),
    h(
      "ol.card.rows",
      hits.map((hit) => row(space, hit, words)),
    ),
  ];
}
