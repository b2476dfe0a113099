// Messages as a conversation, for a session's page and for the panel.

import { h, own } from "../dom.js";
import { capital, marked, moment } from "../format.js";
import { button, forgetting } from "../widgets.js";

function bubble({ text, forgotten, tool_calls: calls, role }, phrases) {
  if (text === null)
    return h("p.bubble.gone", forgotten ? "This message was forgotten." : "The text is no longer kept.");
  if (role === "tool") return h("pre.bubble", text);
  const called = calls.map((call) => h("pre", `${call.function?.name ?? "tool"}(${call.function?.arguments ?? ""})`));
  return h("div.bubble", text && h("p.said", { dir: "auto" }, marked(text, phrases)), called);
}

/** `phrases` are marked in the message `chosen`. With `session`, each message can be forgotten. */
export function talk(space, messages, { chosen, phrases = [], session }) {
  const forget = ({ message_id, text }) =>
    forgetting(
      "Forget this message?",
      text,
      "Its text is deleted, with everything that was learned from it alone. Other messages stay, even an answer that repeats it.",
      () => space.api.forget({ message_id, session_id: session }),
    );

  function item(message) {
    const isChosen = message.message_id === chosen,
      isUser = message.role === "user";
    const who = isUser
      ? space.isOwn
        ? "You"
        : "User"
      : (message.role === "assistant" && message.agent_id) || capital(message.role);
    const removable = session && space.mayWrite && message.text !== null;
    return h(
      "li",
      { class: isUser && "user", "aria-current": isChosen && "true" },
      h(
        "div.meta",
        own(who),
        h("time", { datetime: message.at }, moment(message.at)),
        removable &&
          h(
            "span.actions",
            button("Forget this message", () => forget(message), {
              icon: "forget",
              quiet: true,
              tone: "danger",
              "data-key": message.message_id,
            }),
          ),
      ),
      bubble(message, isChosen ? phrases : []),
    );
  }

  return h(
    "ol.talk",
    { class: session && "long" },
    messages.filter(({ text, tool_calls }) => text !== "" || tool_calls.length).map(item),
  );
}
