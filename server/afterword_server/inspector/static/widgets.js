// What the views share: states, paged lists, buttons and dialogs.

import { fill, h, icon } from "./dom.js";
import { current, refresh } from "./route.js";

export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const heading = (title, below, ...actions) =>
  h(
    "div.heading",
    h("div.stack.tight", h("h1", { tabindex: -1 }, title), below && h("div.meta", below)),
    h("div.bar", actions),
  );
export const section = (title, ...content) => h("section.stack", h("h2", title), content);
export const empty = (title, text, action) => h("div.empty", h("h2", title), h("p", text), action);
export const loading = () => h("div.loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));
export const field = (label, control, hint) => h("label", label, control, hint && h("small", hint));
export const check = (label, name, checked) => h("label.check", h("input", { type: "checkbox", name, checked }), label);
export const pairs = (rows) =>
  h(
    "dl.pairs",
    rows.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** `options` are pairs of a value and its label. */
export const select = (attributes, options, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

export function failure(error, again = refresh) {
  if (error instanceof TypeError) again = () => location.reload(); // a module did not load, as after an upgrade
  const shown = empty("This could not be loaded", error.message, button("Try again", again, { icon: "retry" }));
  return h("div", { role: "alert" }, shown);
}

/** Shows what `make` gives once it is there, unless something newer has been asked for meanwhile. */
export async function load(element, make) {
  const turn = (element.turn = Symbol());
  const content = await make().catch((error) => failure(error, () => load(element, make)));
  if (element.turn === turn) fill(element, content);
  return element;
}

export function toast(text) {
  const note = h("p", text);
  fill(document.getElementById("toast"), note);
  setTimeout(() => note.remove(), 3000 + 40 * text.length);
}

/** A button that waits for its act, and says so if that fails. `quiet` shows the icon alone. */
export function button(label, act, { icon: name, quiet, tone, ...more } = {}) {
  async function onclick() {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true"; // a disabled button would lose the focus
    try {
      await act(element);
    } catch (error) {
      toast(error.message);
    }
    element.ariaDisabled = null;
  }
  const named = quiet && { "aria-label": label, title: label };
  const element = h(
    quiet ? "button.quiet" : "button",
    { type: "button", class: tone, onclick, ...named, ...more },
    name && icon(name),
    !quiet && label,
  );
  return element;
}

/** Say what was done, and show the view anew. */
export function done(text) {
  toast(text);
  refresh();
}

/** A modal form. It stays open, with the cause, while `act` fails. */
export function ask({ title, body, confirm, danger, act }) {
  const problem = h("p.problem", { role: "alert" });
  const submit = h("button.primary", { class: danger && "danger" }, confirm);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    try {
      const said = await act(Object.fromEntries(new FormData(event.target)));
      dialog.close();
      done(said);
    } catch (error) {
      problem.textContent = error.message;
    }
    submit.ariaDisabled = null;
  }
  const form = h(
    "form.stack",
    { onsubmit },
    h("h2", { id: "question" }, title),
    body,
    problem,
    h("div.bar", cancel, submit),
  );
  const dialog = h("dialog.ask", { "aria-labelledby": "question", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  if (danger && !form.querySelector("input:not([type])")) cancel.focus();
}

/** Confirm an act that cannot be undone. */
export const forgetting = (title, words, effect, act) =>
  ask({
    title,
    body: [
      words && h("blockquote.said", { dir: "auto" }, words),
      h("p", effect, " ", h("strong", "This cannot be undone.")),
    ],
    confirm: "Forget",
    danger: true,
    act: async (form) => (await act(form), "Forgotten."),
  });

const opened = new Map(); // how many pages each view has shown, so that an edit or the back button keeps the place

/** A list that grows by a page at a time. `draw` gets all items so far, and returns one element whose children are rows. */
export async function paged(fetchPage, draw, ifEmpty) {
  const { view } = current(),
    items = [],
    holder = h("div.stack");
  let pages = 0,
    next;
  async function grow() {
    const page = await fetchPage(next);
    items.push(...page.items);
    next = page.next;
    pages += 1;
  }
  const show = () => fill(holder, draw(items), next && more);
  const more = button(
    "Show more",
    async () => {
      const before = holder.firstChild.children.length;
      await grow();
      opened.set(view, pages);
      const first = show().firstChild.children[before] ?? holder.firstChild;
      first.tabIndex = -1;
      first.focus({ preventScroll: true });
    },
    { tone: "more" },
  );
  do await grow();
  while (next && pages < opened.get(view));
  return items.length ? show() : ifEmpty;
}
