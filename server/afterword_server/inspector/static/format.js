// Numbers, times and values in words. The page is in English, and times are on the reader's clock.

import { h } from "./dom.js";

const LOCALE = navigator.languages.find((tag) => /^en(-[A-Z]{2})?$/.test(tag)) ?? "en";
const UNITS = [
  ["year", 31557600],
  ["month", 2629800],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat(LOCALE);
const exact = new Intl.DateTimeFormat(LOCALE, { dateStyle: "medium", timeStyle: "short" });

export const number = (value, options) => value.toLocaleString(LOCALE, options);
export const compact = (value) => number(value, { notation: "compact", maximumSignificantDigits: 3 });
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const date = (at, options = { dateStyle: "medium" }) => new Date(at).toLocaleString(LOCALE, options);
export const moment = (at) => exact.format(new Date(at));

export function dollars(value) {
  const digits =
    value && value < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `$${number(value, digits)}`;
}

export const timeUnit = (seconds) =>
  [
    ["days", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];

export function duration(seconds) {
  const [name, size] = timeUnit(seconds);
  return `${number(seconds / size, { maximumFractionDigits: 1 })} ${name}`;
}

export function ago(at) {
  const seconds = (new Date(at) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const text = unit ? relative.format(Math.round(seconds / size), unit) : "just now";
  return h("time", { datetime: at, title: moment(at) }, text);
}

export const capital = (text) => text.replace(/^./u, (first) => first.toUpperCase());
export const fieldName = (name) => capital(name.replaceAll("_", " ").replaceAll(".", " › "));

export function shown(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (Array.isArray(value)) return value.map(shown).join(", ");
  if (typeof value !== "object") return String(value);
  return Object.entries(value ?? {})
    .map(([key, part]) => `${key}: ${shown(part)}`)
    .join("; ");
}

/** `text` with each of `phrases` marked, whatever its letter case and spacing. */
export function marked(text, phrases) {
  const patterns = phrases
    .filter((phrase) => phrase?.trim())
    .sort((a, b) => b.length - a.length)
    .map((phrase) =>
      phrase
        .trim()
        .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
        .replace(/\s+/g, "\\s+"),
    );
  if (!patterns.length) return [text];
  return text
    .split(new RegExp(`(${patterns.join("|")})`, "iu"))
    .map((part, index) => (index % 2 ? h("mark", part) : part));
}
