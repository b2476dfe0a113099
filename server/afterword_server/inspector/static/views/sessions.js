import { h, own } from "../dom.js";
import { ago, count, number } from "../format.js";
import { go, here } from "../route.js";
import { badge, button, check, empty, forgetting, paged } from "../widgets.js";
import { talk } from "./talk.js";

/** A summary is a narrative, and then a note on each line. */
function summary(text) {
  const [narrative, ...notes] = text.split("\n- ");
  return [
    h("p.text", { dir: "auto" }, narrative),
    notes.length &&
      h(
        "ul.points",
        notes.map((note) => h("li", { dir: "auto" }, note)),
      ),
  ];
}

const row = (space, session) =>
  h(
    "li.stack.tight",
    h(
      "div.bar",
      h("a.whole.grow", { href: space.href(["sessions", session.session_id]) }, own(session.session_id)),
      h(
        "span.meta",
        session.pending && badge(`${number(session.pending)} pending`, "warn"),
        h("span", count(session.messages, "message")),
        ago(session.last_at),
      ),
    ),
    session.summary ? summary(session.summary) : h("p.soft", session.pending ? "No summary yet." : "No summary."),
  );

async function transcript(space, session, { message, cursor, tools }) {
  const [page, context] = await Promise.all([
    space.api.transcript(session, { around: cursor ? null : message, cursor, include_tools: Boolean(tools) }),
    space.api.load({ session_id: session, max_tokens: 0 }),
  ]);
  const forget = () =>
    forgetting(
      "Forget this session?",
      session,
      "Its messages and its summary are deleted, with everything that was learned from it alone.",
      async () => {
        await space.api.forget({ session_id: session });
        go(space.href(["sessions"]));
      },
    );
  const turn = (label, to) => to && h("a.button.more", { href: here({ cursor: to }) }, label);
  const calls = check("Show tool calls", "tools", Boolean(tools));
  calls.addEventListener("change", (event) => go(here({ tools: event.target.checked ? 1 : null })));
  const said = talk(space, page.items, { chosen: message, session });
  // Once it is on the page, and the router has scrolled to the top.
  const arrival = new ResizeObserver(
    () => (arrival.disconnect(), said.querySelector("[aria-current]")?.scrollIntoView({ block: "center" })),
  );
  arrival.observe(said);
  return [
    h(
      "div.bar.spaced",
      h("h2.grow", h("a", { href: space.href(["sessions"]) }, "All sessions"), h("span.soft", " / "), own(session)),
      !space.isOwn && calls,
      space.mayWrite && button("Forget session", forget, { icon: "forget", tone: "danger" }),
    ),
    context.summary && h("section.card.padded.stack.tight", h("h3", "Summary"), summary(context.summary)),
    h(
      "div.card.padded.stack",
      turn("Earlier messages", page.previous),
      page.items.length ? said : h("p.soft", "It has no messages to show."),
      turn("Later messages", page.next),
    ),
  ];
}

export default function sessions(space, { path, query }) {
  if (path[3]) return transcript(space, path[3], query);
  return paged(
    (cursor) => space.api.sessions({ cursor, limit: 25 }),
    (items) =>
      h(
        "ul.card.rows.linked",
        items.map((session) => row(space, session)),
      ),
    empty("No sessions", "Each conversation is listed here with its summary."),
  );
}
