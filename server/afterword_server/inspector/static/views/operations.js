import { api } from "../api.js";
import { chart } from "../chart.js";
import { fill, h, own } from "../dom.js";
import { capital, compact, count, date, dollars, duration, number, timeUnit } from "../format.js";
import { go, here, href } from "../route.js";
import { badge, button, done, heading, section, select } from "../widgets.js";

const SPANS = [
  ["1", "Last hour"],
  ["6", "Last 6 hours"],
  ["24", "Last 24 hours"],
  ["168", "Last 7 days"],
];
const EVERY = 5000;
const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);

function figures(status) {
  const figure = (name, value, note, isAlarm) =>
    h("div.card.padded", { class: isAlarm && "alarm" }, h("dt", name), h("dd.number", value), h("dd.note", note));
  const alive = status.workers.length;
  return h(
    "dl.figures",
    figure("Backlog", number(status.pending), `messages, ${number(status.due)} of them due`),
    figure("Lag", duration(status.lag_seconds), "since the oldest batch was due"),
    figure("Failed", number(status.failed), "messages set aside", status.failed),
    figure("Workers", number(alive), alive ? "alive" : "nothing is being digested", !alive),
  );
}

function backlog({ samples: all, step_seconds: step }, hours) {
  const samples = all.at(-1).pending === null ? all.slice(0, -1) : all; // this minute's may be yet to come
  const period = { 1: 10, 6: 60, 24: 180 }[hours] ?? 1440; // minutes between the ticks, on the reader's clock
  const slot = (at) => Math.floor((new Date(at) / 60000 - new Date(at).getTimezoneOffset() + step / 60 - 1) / period);
  const tick = (at) =>
    date(
      (slot(at) * period + new Date(at).getTimezoneOffset()) * 60000,
      hours > 24 ? { weekday: "short", day: "numeric" } : { timeStyle: "short" },
    );
  const points = (name, size = 1) =>
    samples.map((sample, index) => ({
      label: date(sample.at, { weekday: "short", hour: "numeric", minute: "2-digit" }),
      tick: index && slot(sample.at) !== slot(samples[index - 1].at) && tick(sample.at),
      values: sample[name] === null ? null : [sample[name] / size],
    }));
  const [most, longest] = ["pending", "lag_seconds"].map((name) => Math.max(...samples.map((sample) => sample[name])));
  const [unit, size] = timeUnit(longest);
  return [
    chart({
      title: "Backlog",
      unit: "messages",
      summary: most ? `At most ${count(most, "message")}` : "No waiting message was seen",
      points: points("pending"),
      axis: compact,
      say: ([value]) => count(value, "message"),
    }),
    chart({
      title: "Lag",
      unit: "past due",
      summary: longest ? `At most ${duration(longest)}` : "No late batch was seen",
      points: points("lag_seconds", size),
      axis: (value) => `${value} ${unit}`,
      say: ([value]) => duration(value * size),
    }),
  ];
}

/** The days' costs leave out the calls to these models. */
const unpriced = ({ usage }) => [
  ...new Set(usage.filter((row) => row.cost === null && row.input_tokens).map((row) => row.model)),
];

function spending(days, unknown) {
  const points = (...names) =>
    days.map((day) => {
      const label = date(day.day, { day: "numeric", month: "short", timeZone: "UTC" });
      return { label, tick: label, values: names.map((name) => day[name]) };
    });
  const tokens = ([input, output]) => `${compact(input)} in, ${compact(output)} out`,
    columns = true;
  const total = tokens([sum(days, "input_tokens"), sum(days, "output_tokens")]);
  const [calls, cost] = [sum(days, "calls"), sum(days, "cost")];
  const lacking = calls && unknown.length && `the price of ${unknown.join(", ")} is unknown`;
  const cents = (value) => `$${number(value, { minimumFractionDigits: value % 1 ? 2 : 0, maximumFractionDigits: 3 })}`;
  return [
    chart({
      title: "Tokens",
      unit: "a day",
      summary: calls ? `${total}, in ${count(calls, "call")}` : "No calls to a model",
      points: points("input_tokens", "output_tokens"),
      series: ["Input", "Output"],
      columns,
      axis: compact,
      say: tokens,
    }),
    chart({
      title: "Cost",
      unit: "US dollars a day",
      summary: lacking ? capital(cost ? `at least ${dollars(cost)}; ${lacking}` : lacking) : `${dollars(cost)} in all`,
      points: points("cost"),
      columns,
      least: 0.001,
      axis: cents,
      say: ([value]) => (!lacking ? dollars(value) : value ? `at least ${dollars(value)}` : "no known cost"),
    }),
  ];
}

function failures(status) {
  const retry = (user_id, spec) => async () =>
    done(`${count(await api.retry({ user_id, spec }), "message")} pending again.`);
  const batches = Map.groupBy(status.failures, (each) =>
    JSON.stringify([each.user_id, each.session_id, each.spec, each.error]),
  );
  const isCut = status.failed > status.failures.length;
  const row = ([{ user_id: user, session_id: session, spec, error }, ...more]) =>
    h(
      "li.row",
      h(
        "div.stack.tight",
        h("p", capital(error)),
        h(
          "div.meta",
          user &&
            h("a", { href: href(["users", user, ...(session ? ["sessions", session] : [])], { spec }) }, own(user)),
          session && h("span", "session ", own(session)),
          spec
            ? [h("span", "spec ", own(spec)), h("span", count(more.length + 1, "message"))]
            : h("span", count(more.length + 1, "job"), " from Redis"),
        ),
      ),
      user &&
        button("Retry", retry(user, spec), {
          icon: "retry",
          title: "Retry all that failed for this user",
          "data-key": `${user} ${session}`,
        }),
    );
  return h(
    "section.stack",
    h(
      "div.bar",
      h("h2.grow", "Failed batches"),
      (batches.size > 1 || isCut) && button("Retry all", retry(), { icon: "retry" }),
    ),
    batches.size
      ? h("ul.card.rows.bounded", [...batches.values()].map(row))
      : h("p.card.padded.soft", "Nothing has failed."),
    isCut && h("p.note", `These are the latest ${status.failures.length} of ${number(status.failed)} messages.`),
  );
}

function workers(status) {
  const row = ({ id, specs, paused, outages }) => {
    const troubles = [
      ...paused.map((model) => `The model ${model} is paused.`),
      ...outages.map((name) => `${capital(name)} is unavailable.`),
    ];
    return h(
      "li.stack.tight",
      h(
        "div.row",
        h("p", "Worker ", h("code", id)),
        troubles.length ? badge("held up", "warn") : badge("running", "good"),
      ),
      h("div.meta", h("span", "Serves ", own(specs.join(", ")))),
      troubles.length && h("p.notice", troubles.join(" "), " ", h("code", "afterword status"), " has the cause."),
    );
  };
  const none = h(
    "p.card.padded.soft",
    "No worker is alive, so messages wait. Start one with ",
    h("code", "afterword worker"),
    ".",
  );
  return section("Live workers", status.workers.length ? h("ul.card.rows.bounded", status.workers.map(row)) : none);
}

export default async function operations({ query: { hours = "24" } }) {
  const [now, lists, recent, daily] = [h("div.stack"), h("div.charts.lists"), h("div.charts"), h("div.charts")];
  const state = h("span", { role: "status" }),
    drawn = new Map();
  let checks = 0;

  /** What has not changed, or is being used, is left alone. */
  function redraw(element, data, draw) {
    if (drawn.get(element) === JSON.stringify(data) || element.querySelector(":focus-visible")) return;
    drawn.set(element, JSON.stringify(data));
    fill(element, draw(data));
  }

  async function update() {
    const [status, activity] = await Promise.all([
      api.status(),
      checks++ % 12 === 0 && api.activity({ hours, days: 30 }),
    ]);
    const delay = ({ spec, cause, messages }) =>
      h("p.notice", `${count(messages, "message")} of the spec `, own(spec), ` waiting: ${cause}.`);
    redraw(now, status, () => [figures(status), status.delays.map(delay)]);
    redraw(lists, [status.failures, status.failed, status.workers], () => [failures(status), workers(status)]);
    if (activity)
      (redraw(recent, activity.samples, () => backlog(activity, Number(hours))),
        redraw(daily, [activity.days, unpriced(status)], (data) => spending(...data)));
    state.textContent = "Kept up to date while this page is open.";
  }

  async function poll() {
    if (!now.isConnected) return;
    if (!document.hidden)
      await update().catch((error) => fill(state, badge(`Not up to date: ${error.message}`, "bad")));
    setTimeout(poll, EVERY);
  }

  await update();
  setTimeout(poll, EVERY);
  const span = select(
    { "aria-label": "Time span", onchange: (event) => go(here({ hours: event.target.value })) },
    SPANS,
    hours,
  );
  return {
    title: "Operations",
    content: h(
      "div.stack.wide",
      h("div.page", heading("Operations", state), now, lists),
      h("section.stack", h("div.bar", h("h2.grow", "Waiting work"), span), recent),
      section("Spending in the last 30 days (UTC)", daily),
    ),
  };
}
