import { h, own } from "../dom.js";
import { capital, fieldName, moment, shown } from "../format.js";
import { source } from "../route.js";
import { ask, badge, button, empty, paged } from "../widgets.js";
import { itemText } from "./items.js";

const VERBS = {
  set: ["Set", "good"],
  add: ["Added", "good"],
  remove: ["Removed", "bad"],
  clear: ["Emptied", "bad"],
  pin: ["Pinned"],
  unpin: ["Unpinned"],
  define: ["New field"],
};

function line(change) {
  const [verb, tone] = change.reason ? ["Dropped", "warn"] : VERBS[change.op];
  const isItem = change.item_id || change.value?.text,
    isValued = ["set", "add", "remove"].includes(change.op);
  const text = isValued && (isItem ? itemText(change) : shown(change.value));
  return h(
    "li.change",
    badge(verb, tone),
    h("span.note", own(fieldName(change.field))),
    h(
      "div",
      text && (change.reason ? own(text) : h("a.value", source(change), own(text))),
      change.reason && h("p.note", `${capital(change.reason)}.`),
    ),
  );
}

/** An edit empties a field before it writes it, and the model names an entity again in each of its relations. */
function telling(changes) {
  const written = changes.filter(({ op }) => op === "set" || op === "add");
  const isRewritten = ({ op, field }) =>
    op === "clear" && written.some((other) => `${other.field}.`.startsWith(`${field}.`));
  const key = (change) =>
    JSON.stringify([
      change.op,
      change.field,
      change.field === "entity" ? (change.item_id ?? change.value) : change.value,
      change.reason,
    ]);
  const wholly = changes.filter(isRewritten).map(({ field }) => field); // such a list is replaced, and not added to
  const kept = changes.filter((change) => !isRewritten(change));
  const told = kept.map((change) =>
    change.op === "add" && wholly.includes(change.field) ? { ...change, op: "set" } : change,
  );
  return [...new Map(told.map((change) => [key(change), change])).values()];
}

const isOfProfile = (change) => !change.item_id && !change.reason;

/** By version, except that the facts and entities which one author entered in one go stand together. */
function grouped(changes) {
  const groups = [];
  for (const change of changes) {
    const last = groups.at(-1)?.at(-1);
    const isRun =
      last?.by &&
      last.by === change.by &&
      last.item_id &&
      change.item_id &&
      Math.abs(new Date(last.at) - new Date(change.at)) < 300_000;
    if (isRun || last?.version === change.version) groups.at(-1).push(change);
    else groups.push([change]);
  }
  return groups;
}

const restore = (space, version) =>
  ask({
    title: `Go back to version ${version}?`,
    body: h(
      "p",
      "The profile and its pins become what they were then. Facts and entities stay as they are. This is recorded as a new version, so you can return.",
    ),
    confirm: "Restore",
    act: async () => (await space.api.rollback(version), "Restored."),
  });

export default function timeline(space) {
  function entry(changes, mayRestore) {
    const { version, by, basis, session_id: session } = changes[0],
      first = changes.at(-1).version;
    const at = changes
      .map((change) => change.at)
      .sort()
      .at(-1);
    const what = by
      ? [basis?.startsWith("rollback") ? capital(basis) : "Edited", " by ", own(by)]
      : ["Learned", session && [" from ", h("a", { href: space.href(["sessions", session]) }, own(session))]];
    return h(
      "li",
      h(
        "div.row",
        h(
          "div.meta",
          h("h2", what),
          h("time", { datetime: at }, moment(at)),
          h("span", first === version ? `Version ${version}` : `Versions ${first}–${version}`),
        ),
        mayRestore &&
          h(
            "div.actions",
            button(`Restore the profile of version ${version}`, () => restore(space, version), {
              icon: "restore",
              quiet: true,
            }),
          ),
      ),
      h("ul.card.rows", telling(changes).map(line)),
    );
  }

  function draw(changes) {
    const versions = grouped(changes),
      earlier = versions.filter((some) => some.some(isOfProfile)).slice(1);
    const mayRestore = space.user && space.mayWrite && !space.isOwn;
    return h(
      "ol.timeline",
      versions.map((some) => entry(some, mayRestore && earlier.includes(some))),
    );
  }

  return paged(
    (cursor) => space.api.timeline({ cursor }),
    draw,
    empty("Nothing has changed yet", "Whatever is learned, edited or refused is listed here, the latest first."),
  );
}
