import { refusal, signIn } from "../api.js";
import { h } from "../dom.js";
import { field } from "../widgets.js";

export default function page() {
  const problem = h("p.problem", { role: "alert" });
  const secret = h("input", { type: "password", name: "secret", required: true, maxlength: 200, autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    signIn(secret.value).catch((error) => (problem.textContent = error.message));
  }
  const content = h(
    "form.sign-in.card.stack",
    { onsubmit },
    h("h1", { tabindex: -1 }, "Sign in"),
    refusal && h("p.notice", { role: "status" }, refusal),
    h("p.soft", "To see your own memory, open the link that your application gives you."),
    field("Key or token", secret),
    problem,
    h("button.primary", "Sign in"),
    h("p.note", "If you run this server, ", h("code", "afterword keys link"), " prints a link that signs you in."),
  );
  return { title: "Sign in", content };
}
