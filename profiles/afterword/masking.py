"""Masking credentials and payment card numbers, before anything is stored or sent to a model."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

SECRET, CARD, FORGOTTEN = "[secret]", "[card number]", "[forgotten]"

# The detectors of detect-secrets that know a key by its form. Its entropy detectors would also mask hashes and ids.
_DETECTORS = {
    "artifactory": "ArtifactoryDetector",
    "aws": "AWSKeyDetector",
    "basic_auth": "BasicAuthDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "mailchimp": "MailchimpDetector",
    "npm": "NpmDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "twilio": "TwilioKeyDetector",
}
# What it lacks: the keys of model providers and code hosts, and keys that are known only by what stands before them.
_MORE = (
    r"(?<![\w-])(?:sk-(?=[\w-]{0,200}\d)[\w-]{20,}|AIza[\w-]{35}|(?:gsk_|hf_|xai-|pplx-|r8_|sk_test_|whsec_)[A-Za-z0-9]{24,}"
    r"|(?:github_pat_|glpat-|pypi-AgE|ya29\.)[\w-]{20,})",
    r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*",
    r"\b(?:Bearer|Authorization: Basic) +((?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}=*)",
    r"(?i:api[ _-]?key|access[ _-]?key|account[ _-]?key|secret(?:[ _-]?key)?|token)[\"']?(?: is:? | ?[:=] ?)[\"'`]?"
    r"((?=[\w+/-]{0,200}\d)(?=[\w+/-]{0,200}[A-Za-z])[\w+/-]{16,}+=*+)(?![(\[]|\.\w)",
)
_LONG_RUN = re.compile(r"[\w+/=-]{16}|://[^\s/@]{3,300}@")  # every key has one, and most messages do not
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\[rn])*+(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=[\r\n\\-])|[A-Z][\w-]{2,20}: [^\n\\]*+))++"
    r"(?:(?:\s|\\[rn])*+-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?"
)
_PASSWORD = re.compile(
    r"(?i:(?<![a-z])(?:pass(?:word|wd|phrase|code|wort)|pwd|contraseña|mot de passe|senha|пароль)"
    r"|\bPIN\b(?: code| number)?(?=[^\n]{1,50}\d{4})|密码)"
    r"(?P<says>[\"']?(?: (?:for|to|on) [\w.@' -]{1,40}?)?"
    r"(?: (?:is now|is|was|to|ist|lautet|es|est|é):? |'s |\s?[:=：是]\s?))"
    r"(?:(?P<mark>[\"'`“])(?P<quoted>[^\"'`”\n]{3,100})[\"'`”]|(?P<bare>[^\s\"'`]{3,100}?)(?=[.,;)]?(?:\s|$|[\"。，])))"
)
# A plain word after "my password is" describes the password about as often as it is the password.
_DESCRIPTIONS = frozenset(
    "wrong incorrect invalid expired expiring weak strong long short secure safe insecure required needed missing "
    "empty correct right fine valid broken locked blocked reset changed saved stored hashed encrypted compromised "
    "leaked stolen lost forgotten gone old new different the not too very still now also working case-sensitive "
    "rejected accepted unknown secret private optional bad good okay what that this something none null true false "
    "string str it there here".split()
)
_CARD = re.compile(
    r"(?<![\w.+-])(?:\d{13,19}|\d{4}([ -])\d{4}\1\d{4}\1\d{4}|\d{4}([ -])\d{6}\2\d{4,5})(?![\w-]|[.,]\d)"
)
_ISSUED = re.compile(r"4\d{15}(\d{3})?|(5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
_OTHER_NUMBER = re.compile(
    r"(?i)(?:order|invoice|ticket|tracking|serial|reference|ref|booking|shipment|parcel|transaction|imei|[\W_]id)"
    r"(?:[\W_]{0,2}(?:number|no|nr|id|is))*\W{0,4}$|#$"
)
_TOKEN_REST = re.compile(r"[\w-]*")


def mask(text: str) -> str:
    spans = [(*span, SECRET) for span in (*_keys(text), *_passwords(text))]
    spans += [(*match.span(), CARD) for match in _CARD.finditer(text) if _is_card(match)]
    return replace_spans(text, spans)


def replace_spans(text: str, spans: list[tuple[int, int, str]]) -> str:
    parts, done = [], 0
    for start, end, marker in sorted(spans):
        if start >= done:
            parts += [text[done:start], marker]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """JSON data with `change` applied to each string in it."""
    if isinstance(value, dict):
        return {key: each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def in_body(body: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A chat message with `change` applied to what it says, and not to its roles, names and ids."""

    def target(call: dict[str, Any]) -> dict[str, Any]:
        return {key: change(item) if key in ("arguments", "input") else item for key, item in call.items()}

    body = body | {"content": body["content"] and change(body["content"])}
    if "function_call" in body:
        body["function_call"] = target(body["function_call"])
    if "tool_calls" in body:
        body["tool_calls"] = [call | {call["type"]: target(call[call["type"]])} for call in body["tool_calls"]]
    return body


def mask_data(value: Any, name: str = "") -> Any:
    """JSON data, where a key such as "password" says what its value is."""
    if isinstance(value, dict):
        return {key: mask_data(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_data(item, name) for item in value]
    if not isinstance(value, str):
        return value
    masked = mask(value)
    return SECRET if name and masked == value and mask(pair := f'{name}="{value}"') != pair else masked


@cache
def _rules() -> list[re.Pattern[str]]:
    kinds = (getattr(import_module(f"detect_secrets.plugins.{module}"), name) for module, name in _DETECTORS.items())
    return [*(rule for kind in kinds for rule in kind().denylist), *map(re.compile, _MORE)]


def _keys(text: str) -> Iterator[tuple[int, int]]:
    if not _LONG_RUN.search(text):
        return
    yield from (match.span() for match in _KEY_BLOCK.finditer(text))
    for rule in _rules():
        for match in rule.finditer(text):
            if match.lastindex and len(match[match.lastindex]) > 3:
                if not _is_placeholder(match[match.lastindex]):
                    yield match.span(match.lastindex)
                continue
            found = match[0].strip(' \n=:"')
            start = match.start() + match[0].index(found)
            if not text[start - 1 : start].isalnum() or text[start - 2 : start - 1] == "\\":  # not inside a longer run
                rest = _TOKEN_REST.match(text, start + len(found))
                yield start, rest.end() if rest else match.end()


def _passwords(text: str) -> Iterator[tuple[int, int]]:
    for match in _PASSWORD.finditer(text):
        secret = match["quoted"] or match["bare"]
        if _is_placeholder(secret) or secret.rstrip("!?").lower() in _DESCRIPTIONS:
            continue
        if match["bare"] and not _is_stated(match):
            continue
        yield match.span("quoted" if match["quoted"] else "bare")


def _is_stated(match: re.Match[str]) -> bool:
    """Whether what follows "password" unquoted is one, and not code or the rest of a sentence."""
    secret, says, text = match["bare"], match["says"].strip(), match.string
    if re.search(r"[(\[]|^[A-Za-z_]+\d?(\.[A-Za-z_]\w*)+$", secret) or "pass" in secret.lower().rstrip("0123456789!"):
        return says[-1] not in "=:" and "(" not in secret
    if not secret.rstrip("!?").replace("_", "").replace("-", "").isalpha() or not (
        secret.islower() or secret.istitle()
    ):
        return not (says[-1] in "=:" and re.fullmatch(r"[A-Z_]+|([A-Z][a-z]+){2,}", secret))
    ends_there = re.match(r"[.,;!]?[ \t]*(\r?\n|$)|[.,;!] ", text[match.end() : match.end() + 20])
    in_capitals = says == "=" and match[0][:3].isupper()  # a line of an environment file
    is_adjective = secret.endswith(("ed", "ing", "ly", "ble", "ful", "ive", "ous"))
    return bool(ends_there) and not is_adjective and (in_capitals or says[-1] != "=")


def _is_placeholder(text: str) -> bool:
    return bool(re.fullmatch(r"\$\{?[A-Za-z_]+\}?|<.*>|\{.*\}|%\w*s|\*+|x+|\.+|\[secret\]", text))


def _is_card(match: re.Match[str]) -> bool:
    digits = re.sub(r"\D", "", match[0])
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    if sum(number - 9 * (number > 9) for number in doubled) % 10 or not _ISSUED.fullmatch(digits):  # Luhn's check
        return False
    return not _OTHER_NUMBER.search(" " + match.string[max(match.start() - 40, 0) : match.start()])
