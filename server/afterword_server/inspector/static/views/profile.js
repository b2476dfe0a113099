import { caller } from "../api.js";
import { fill, h, own } from "../dom.js";
import { ago, fieldName, shown } from "../format.js";
import { source } from "../route.js";
import { ask, badge, button, check, done, empty, field, select } from "../widgets.js";

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** The control for a field's value, and how to read it. The server turns text into the field's type. */
function editor(slot, held) {
  const isList = slot ? slot.kind === "list" : held[0]?.op === "add",
    text = held.map(({ value }) => asText(value));
  const type = slot?.type ?? typeof held[0]?.value;
  if (isList) {
    // A line that was not touched gives back the very value, whatever its type and line breaks.
    const lines = text.map((line) => line.replace(/\s*\n\s*/g, " ").trim());
    const parsed = (line) =>
      lines.includes(line)
        ? held[lines.indexOf(line)].value
        : ["string", "undefined"].includes(type)
          ? line
          : json(line);
    const hint = `One on each line${slot?.choices.length ? `, out of: ${slot.choices.join(", ")}` : ""}.`;
    return {
      control: field(
        "Values",
        h("textarea", { name: "value", rows: Math.min(lines.length + 2, 12), dir: "auto" }, lines.join("\n")),
        hint,
      ),
      read: (given) =>
        given
          .split("\n")
          .map((line) => line.trim())
          .filter(Boolean)
          .map(parsed),
    };
  }
  const choices = type === "boolean" ? [true, false] : (slot?.choices ?? []);
  const control = choices.length
    ? select({ name: "value" }, [["", "(empty)"], ...choices.map((choice) => [asText(choice), shown(choice)])], text[0])
    : /\n|.{60}/.test(text[0] ?? "")
      ? h("textarea", { name: "value", rows: 4, dir: "auto" }, text[0])
      : h("input", { name: "value", value: text[0], dir: "auto", autocomplete: "off" });
  const hint = slot?.kind === "map" ? 'As JSON, like {"key": "value"}.' : slot?.description;
  return {
    control: field("Value", control, hint),
    read: (given) => (type === "boolean" && given ? given === "true" : given.trim()),
  };
}

function json(line) {
  try {
    return JSON.parse(line);
  } catch {
    return line; // the server says what does not fit
  }
}

async function save(space, name, value, pin) {
  const isEmpty = value.length === 0;
  await (isEmpty ? space.api.clear(name, pin) : space.api.set(name, value, pin));
  return isEmpty ? "Emptied." : "Saved.";
}

function edit(space, name, slot, held, pinned) {
  const { control, read } = editor(slot, held);
  ask({
    title: ["Edit ", own(fieldName(name).toLowerCase())],
    body: [
      control,
      check("Pin it, so that the model cannot change it", "pin", pinned),
      h("p.note", "The earlier value stays in the timeline. To remove it for good, forget it."),
    ],
    confirm: "Save",
    async act({ value, pin }) {
      const said = await save(space, name, read(value), Boolean(pin));
      if (pinned && !pin) await space.api.unpin(name);
      return said;
    },
  });
}

function add(space, unused) {
  const holder = h("div"),
    listed = unused.map(({ name }) => [name, fieldName(name)]);
  let chosen;
  function choose(name) {
    chosen = editor(
      unused.find((slot) => slot.name === name),
      [],
    );
    fill(holder, chosen.control).querySelector("[name]").required = true;
  }
  const attributes = { name: "name", required: true, onchange: (event) => choose(event.target.value) };
  const isFree = space.outline.dynamic || !unused.length;
  const named = isFree
    ? [
        h("input", { ...attributes, list: "fields", autocapitalize: "off", placeholder: "favourite_tea" }),
        h(
          "datalist",
          { id: "fields" },
          unused.map(({ name }) => h("option", { value: name })),
        ),
      ]
    : select(attributes, listed);
  choose(isFree ? "" : unused[0].name);
  ask({
    title: "Add a value",
    body: [field("Field", named), holder, check("Pin it, so that the model cannot change it", "pin")],
    confirm: "Save",
    act: ({ name, value, pin }) => save(space, name.trim(), chosen.read(value), Boolean(pin)),
  });
}

function forget(space, name, held) {
  const choice = (value, label) =>
    h(
      "label.check",
      h("input", { type: "radio", name: "which", value, required: true, checked: held.length < 2 && value === "all" }),
      label,
    );
  const choices = [
    held.map(({ value }, index) => choice(index, h("span", "Only “", own(shown(value)), "”"))),
    choice("all", "All that it has ever held"),
  ];
  ask({
    title: ["Forget ", own(fieldName(name).toLowerCase()), "?"],
    body: [
      h("fieldset", h("legend", "What to forget"), choices),
      h(
        "p",
        "It goes from the profile and the timeline, and its words are masked in the conversations. If you forget only the current value, an earlier one may come back. ",
        h("strong", "This cannot be undone."),
      ),
    ],
    confirm: "Forget",
    danger: true,
    act: async ({ which }) => (await space.api.forget({ field: name, value: held[which]?.value }), "Forgotten."),
  });
}

const value = (held) =>
  h(
    "span",
    h("a.value", source(held), own(shown(held.value))),
    held.basis === "inferred" && badge("inferred"),
    held.stale && badge("may be out of date", "warn"),
  );

function row(space, name, held, pins, locked) {
  const label = fieldName(name),
    slot = space.outline.fields.find((each) => each.name === name);
  const pin = pins.find((each) => `${name}.`.startsWith(`${each}.`)),
    isPinned = pin !== undefined;
  const toggle = async () => (
    await (isPinned ? space.api.unpin(pin) : space.api.pin(name)),
    done(isPinned ? "Unpinned." : "Pinned. The model can no longer change it.")
  );
  const latest = held.toSorted((a, b) => new Date(a.at) - new Date(b.at)).at(-1);
  return h(
    "div",
    h("dt", own(label)),
    h("dd.values", held.length ? held.map(value) : h("span.none", "Kept empty"), isPinned && badge("pinned", "good")),
    h(
      "dd.words.note",
      latest && [
        latest.quote ? h("q", { dir: "auto" }, latest.quote) : h("span", "Entered by ", own(latest.by)),
        ago(latest.at),
      ],
    ),
    space.mayWrite &&
      h(
        "dd.actions",
        !locked.some((each) => `${name}.`.startsWith(`${each}.`)) && [
          button(`Edit ${label}`, () => edit(space, name, slot, held, pin === name), { icon: "edit", quiet: true }),
          button(`Pin ${label}`, toggle, { icon: "pin", quiet: true, "aria-pressed": String(isPinned) }),
          button(`Forget ${label}`, () => forget(space, name, held), { icon: "forget", quiet: true, tone: "danger" }),
        ],
      ),
  );
}

/** An end user cannot change what the application has pinned, or what the spec makes read-only. */
async function closedFields(space, pins) {
  const history = await Promise.all(pins.map((field) => space.api.history({ field })));
  const pinned = pins.filter(
    (name, index) => history[index].findLast(({ op, field }) => op === "pin" && field === name)?.by !== caller.name,
  );
  return [...pinned, ...space.outline.fields.filter((each) => each.read_only).map((each) => each.name)];
}

export default async function profile(space) {
  if (!space.outline?.profile)
    return empty("No profile is kept", "This spec keeps other kinds of memory. Look in the other tabs.");
  const { values, pins } = await space.api.explain();
  const locked = space.isOwn ? await closedFields(space, pins) : [];
  const fields = Map.groupBy(values, (held) => held.field);
  const holds = (name) => values.some((held) => `${held.field}.`.startsWith(`${name}.`));
  for (const name of pins) if (!holds(name)) fields.set(name, []);
  const unused = space.outline.fields.filter(({ name }) => !holds(name) && !fields.has(name) && !locked.includes(name));
  const hasRoom = unused.length || space.outline.dynamic || !space.outline.fields.length;
  const adding = space.mayWrite && hasRoom && button("Add a value", () => add(space, unused), { icon: "add" });
  if (!fields.size)
    return empty(
      "Nothing is in the profile",
      "It fills as conversations are digested, and each value keeps the words that it rests on.",
      adding,
    );
  return [
    h(
      "dl.card.rows.profile",
      [...fields].map(([name, held]) => row(space, name, held, pins, locked)),
    ),
    h("div.bar", h("p.note.grow", "Choose a value to see the words that it rests on."), adding),
  ];
}
