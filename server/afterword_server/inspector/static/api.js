// Every request that the page makes. The sign-in is a cookie that no script can read, and counts only with the header.

/** Who is signed in, or null. */
export let caller = null;
/** Why nobody is, if there is more to say than that. */
export let refusal = "";

export const can = (right) => caller.rights.includes("admin") || caller.rights.includes(right);
export const canWrite = () => can("write") && caller.agent_id === null;
/** In that namespace or, without one, in any. */
export const canShare = (namespace) =>
  can("shared:*") ||
  (namespace === undefined ? caller.rights.some((right) => right.startsWith("shared:")) : can(`shared:${namespace}`));

function become(who, why = "") {
  [caller, refusal] = [who, why];
  dispatchEvent(new Event("caller"));
}

async function send(method, name, given = {}, patience = 2) {
  const values = Object.entries(given).filter(([, value]) => value != null),
    isGet = method === "GET";
  const response = await fetch(`v1/${name}${isGet && values.length ? `?${new URLSearchParams(values)}` : ""}`, {
    method,
    headers: { "X-Afterword": "1", "Content-Type": "application/json" },
    body: isGet ? null : JSON.stringify(Object.fromEntries(values)),
  }).catch(() =>
    Promise.reject(new Error("The server did not answer. Check that it is running, and your connection.")),
  );
  if (response.ok) return response;
  const wait = Number(response.headers.get("Retry-After"));
  if (response.status === 429 && patience && wait <= 2) {
    await new Promise((resume) => setTimeout(resume, wait * 1000));
    return send(method, name, given, patience - 1);
  }
  if (response.status === 401 && caller && name !== "sign-in") become(null, "Your sign-in has ended.");
  const message =
    (await response.json().catch(() => null))?.error?.message ?? `the server answered with status ${response.status}`;
  throw Object.assign(
    new Error(message.replace(/^(the|this|there|a|no|it|nothing) /, (word) => word[0].toUpperCase() + word.slice(1))),
    { status: response.status },
  );
}

/** A whole number that JavaScript would round, such as an account's, is kept as its digits. */
const exact = (_, value, found) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && found ? found.source : value;
const answer = (method) => async (name, values) => JSON.parse(await (await send(method, name, values)).text(), exact);
const get = answer("GET"),
  post = answer("POST");
const unless = (status) => (error) => (error.status === status ? null : Promise.reject(error));

export const signIn = async (secret) => become(await post("sign-in", { secret }));
export const signOut = async () => (await post("sign-out"), become(null));

/** A link's secret leaves the address before anything else happens. A spent link leaves a sign-in as it is. */
export async function start() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("secret");
  if (secret !== null) history.replaceState(null, "", "#/");
  caller = null;
  const linked = secret && (await post("sign-in", { secret }).catch(unless(401)));
  const known = linked || (await get("me").catch(unless(401)));
  // But whoever opens a spent link must not find the page of the last end user of this browser.
  if (secret && !linked && known?.user_id !== null) become(null, "That link is used up, or has expired.");
  else become(known);
}

function of({ user: user_id, namespace, spec }) {
  const whose = { user_id, namespace, spec };
  const read = (name, values) => get(name, { ...whose, ...values }),
    call = (name, values) => post(name, { ...whose, ...values });
  return {
    load: (values) => call("load", values),
    explain: () => read("explain"),
    get: (id) => read("get", { id }).catch(unless(404)),
    async memories(values) {
      const { items, next } = await call("memories", values);
      const own = items.filter((item) => item.namespace === (namespace ?? null)); // a namespace's come with the tenant's
      return own.length || !next ? { items: own, next } : this.memories({ ...values, cursor: next, limit: 200 });
    },
    search: async (values) => (await call("search", values)).items,
    sessions: (values) => read("sessions", values),
    transcript: (session_id, values) => get("transcript", { user_id, session_id, ...values }),
    timeline: (values) => read("timeline", values),
    async history(values, cursor) {
      const { items, next } = await read("history", { ...values, cursor, limit: 1000 });
      return next ? [...items, ...(await this.history(values, next))] : items;
    },
    set: (field, value, pin) => call("set", { field, value, pin }),
    clear: (field, pin) => call("clear", { field, pin }),
    pin: (field) => call("pin", { field }),
    unpin: (field) => call("unpin", { field }),
    rollback: (version) => call("rollback", { version }),
    forget: (values) => call("forget", values),
    remember: (text) => call("remember", { text }),
    edit: (id, text) => call("edit", { id, text }),
    delete: (id) => call("delete", { id }),
    export: async () => (await send("GET", "export", { user_id })).blob(),
    async erase() {
      await (user_id ? post("erase", { user_id }) : post("erase-namespace", { namespace }));
      if (caller.user_id !== null) become(null, "Your memory is erased, and you are signed out."); // their tokens went too
    },
  };
}

export const api = {
  of,
  users: (values) => get("users", values),
  namespaces: (values) => get("namespaces", values),
  specs: async () => (await get("specs")).items,
  status: () => get("status"),
  activity: (values) => get("activity", values),
  retry: async (values) => (await post("retry", values)).retried,
};
