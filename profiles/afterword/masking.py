"""Masking credentials and payment card numbers, before anything is stored or sent to a model."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from afterword.rewriting import as_json, replace_spans

SECRET, CARD, FORGOTTEN = "[secret]", "[card number]", "[forgotten]"

# The detectors of detect-secrets that know a key by its form. Its entropy detectors would also mask hashes and ids.
_DETECTORS = {
    "aws": "AWSKeyDetector",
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
_KEY_NAME = r"(?i:api[ _-]?key|access[ _-]?key|account[ _-]?key|secret(?:[ _-]?key)?|(?<!page_)(?<!page)token)"
_GIVES = r"[\"'*]{0,2}(?: is:? |[ \t]{0,9}[:=][ \t*]{0,9})"
_KEY_IS, _KEY_WORDS = _KEY_NAME + _GIVES, ("key", "secret", "token")
_BARE_KEY = r"(?!0x)((?=[\w+/-]{0,200}\d)(?=[\w+/-]{0,200}[A-Za-z0-9]{10})[\w+/-]{16,}+=*+)(?![(\[]|\.\w)"
_BY_FORM = (
    r"(?<![\w-])(?:sk-(?=[\w-]{0,40}(?:[A-Z]|[a-z0-9]{20}))[\w-]{20,}+|AIza[\w-]{35}"
    r"|(?:gsk_|hf_|xai-|pplx-|r8_|sk_test_|whsec_)[A-Za-z0-9]{24,}+|(?:github_pat_|glpat-|pypi-AgE|ya29\.)[\w-]{20,}+)"
)
# Each with the words of which a match must hold one. Looking for those is far quicker than the rule.
_BY_WORD = {
    r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*": ("eyj",),
    r"://[^\s:/@]{0,200}+:([^\s/@]{4,200}+)@": ("://",),
    r"(?i:\bbearer) {1,9}((?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}+=*)": ("bearer",),
    r"(?i:authorization)[\"']?[:=] ?[\"']?(?i:basic) ([A-Za-z0-9+/]{12,}+=*)": ("authorization",),
    _KEY_IS + r"[\"'`](?!0x)((?=[^\s\"'`]{0,200}\d)[^\s\"'`]{16,300}+)[\"'`]": _KEY_WORDS,
    _KEY_IS + _BARE_KEY: _KEY_WORDS,
}
# Text is also sifted by the kinds of its bytes: every key has a long run, and most messages do not.
_SOLID = bytes(ord("x") if 33 <= byte <= 126 else 32 for byte in range(256))
_ALPHANUMERIC = bytes(ord("x") if bytes([byte]).isalnum() else 32 for byte in range(256))
_JOINERS = b"_+/\\-"
_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
_RUN = b"x" * 16
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\[rn])*+(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=[\r\n\\-])|[A-Z][\w-]{2,20}: [^\n\\]*+))++"
    r"(?:(?:\s|\\[rn])*+-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?"
)
_PASSWORD_WORDS = "passw,passp,passc,_pass,de passe,pwd,contraseña,senha,пароль,密码".split(",")
_PIN = re.compile(r"p[iı]\u0307?n\b")
_PASSWORD = re.compile(
    r"(?P<name>(?i:pass(?:word|wd|phrase|code|wort)|_pass|pwd|contraseña|mot de passe|senha|пароль|密码"
    r"|\bpin\b(?: code| number)?(?=[^\n]{1,50}\d{4})))"
    r"(?P<says>[\"'*]{0,2}(?: (?:for|to|on) (?:[\w@' -]|\.(?! )){1,40}?)?"
    r"(?: (?:is now|is|was|to|ist|lautet|es|est|é):? |'s |[ \t]{0,9}[:=：是](?!=)[ \t*]{0,9}))"
    r"(?:[\"'`“](?P<quoted>[^\"'`”\n]{3,100})[\"'`”]"
    r"|(?P<bare>[^\s\"'`]{3,100}?)(?=[.,)]?(?:\s|$|[\"。，])|[;}]|&\w{1,40}=))"
)
# A plain word after "my password is" describes the password about as often as it is the password.
_DESCRIPTIONS = frozenset(
    "wrong incorrect invalid expired expiring weak strong long short secure safe insecure required needed missing "
    "empty correct right fine valid broken locked blocked reset changed saved stored hashed encrypted compromised "
    "leaked stolen lost forgotten gone old new different the not too very still now also working case-sensitive "
    "rejected accepted unknown secret private optional bad good okay what that this something none null true false "
    "string str bytes text it there here".split()
)
_ADJECTIVE_ENDINGS = ("ed", "ing", "ly", "ble", "ful", "ive", "ous", "ory", "al", "ent")
_CARD = re.compile(
    r"(?<![\w.+-])(?:\d{13,19}|\d{4}([ \xa0-])\d{4}\1\d{4}\1\d{4}|\d{4}([ \xa0-])\d{6}\2\d{4,5})(?![\w-]|\.\d)",
    re.ASCII,
)
_ISSUED = re.compile(r"4\d{15}(\d{3})?|(5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
_OTHER_NUMBER = re.compile(
    r"(?i)(?:order|invoice|ticket|tracking|serial|reference|ref|booking|shipment|parcel|transaction|imei|[\W_]id)s?"
    r"(?:[\W_]{0,2}(?:numbers?|no|nr|ids?|is|are|and|or|\d{5,}+)){0,9}\W{0,4}$|#$"
)
_TOKEN_REST = re.compile(r"[\w-]{0,300}", re.ASCII)


def mask(text: str, before: str = "") -> str:
    """`before` is what stands in front of the text, where that may say what it is."""
    if (structured := as_json(text, mask_data)) is not None:
        return structured
    whole = f'{before}"{text}"' if before else text
    data, folded = whole.encode(errors="surrogatepass"), whole.casefold()
    spans = [(*span, SECRET) for span in _keys(whole, data, folded)]
    if any(map(folded.__contains__, _PASSWORD_WORDS)) or _PIN.search(folded):
        spans += [(*span, SECRET) for span in _passwords(whole)]
    if b"0000" in data.translate(_DIGITS):
        spans += [(*match.span(), CARD) for match in _CARD.finditer(whole) if _is_card(match)]
    if not spans:
        return text
    shift = len(before) + bool(before)
    return replace_spans(
        text, [(max(start - shift, 0), end - shift, marker) for start, end, marker in spans if end > shift]
    )


def mask_data(value: Any, name: str = "") -> Any:
    """JSON data, where a key such as "password" says what its value is."""
    if isinstance(value, dict):
        return {key: mask_data(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_data(item, name) for item in value]
    if type(value) not in (str, int):
        return value
    masked = mask(str(value), f"{name}: " if name else "")
    return value if masked == str(value) else masked


@cache
def _by_form() -> list[re.Pattern[str]]:
    kinds = (getattr(import_module(f"detect_secrets.plugins.{module}"), name) for module, name in _DETECTORS.items())
    return [*(rule for kind in kinds for rule in kind().denylist), re.compile(_BY_FORM, re.ASCII)]


@cache
def _by_word() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(rule, re.ASCII), word) for rule, words in _BY_WORD.items() for word in words]


def _keys(text: str, data: bytes, folded: str) -> Iterator[tuple[int, int]]:
    if _RUN not in data.translate(_SOLID):
        return
    if "PRIVATE KEY" in text:
        yield from (match.span() for match in _KEY_BLOCK.finditer(text))
    named = {rule for rule, word in _by_word() if word in folded}
    for rule in (*named, *(_by_form() if _RUN in data.translate(_ALPHANUMERIC, _JOINERS) else ())):
        for match in rule.finditer(text):
            if match.lastindex and len(match[match.lastindex]) > 3:
                if not _is_placeholder(match[match.lastindex]):
                    yield match.span(match.lastindex)
                continue
            found = match[0].strip(' \n=:"')
            start = match.start() + match[0].index(found)
            if not re.search(r"(?<!\\)[A-Za-z0-9]\Z", text[max(start - 2, 0) : start]):  # not inside a longer run
                rest = _TOKEN_REST.match(text, start + len(found))
                yield start, rest.end() if rest else match.end()


def _passwords(text: str) -> Iterator[tuple[int, int]]:
    for match in _PASSWORD.finditer(text):
        secret = match["quoted"] or match["bare"]
        if _is_placeholder(secret) or secret.rstrip("!?").lower() in _DESCRIPTIONS or secret.startswith("/"):
            continue
        is_label = " " in secret and "password" in secret.lower()
        if (match["quoted"] and not is_label) or (match["bare"] and _is_stated(match)):
            yield match.span("quoted" if match["quoted"] else "bare")


def _is_stated(match: re.Match[str]) -> bool:
    """Whether what follows "password" unquoted is one, and not code or the rest of a sentence."""
    secret, says, text = match["bare"], match["says"].strip(" \t*"), match.string
    before, after = text[max(match.start() - 30, 0) : match.start()], text[match.end() : match.end() + 20]
    if match["says"] == "=" and match["name"].isupper() and not re.fullmatch(r"[A-Z_]+", secret):
        return True  # a line of an environment file
    if re.match(r"[A-Za-z_][\w.]{2,}[(\[]|[A-Za-z_]+\d?(\.[A-Za-z_]\w*)+$", secret):
        return False  # a call or an attribute
    says = says.rpartition(" ")[2]
    if says == "to" and not re.search(r"(?i)\b(?:re)?set|chang|updat", before):
        return False
    if not re.fullmatch(r"[^\W\d]+(-[^\W\d]+)*[!?]?", secret):
        is_variable = says[-1] in "=:" and re.fullmatch(r"[a-z]+_\w+|\w{3}", secret)
        return not is_variable and not re.match(r"\d+(-\d+)?(%| (char|digit|letter))", secret + after)
    # Letters alone count only at the end of a sentence or a line, and where they do not read as a description.
    is_name = says[-1] == "=" or says == "to" or (says[-1] == ":" and before.endswith(("  ", "\t")))
    is_name = is_name or (says[-1] == ":" and bool(re.search(r"_|Str$|Field$|^[a-z]+[A-Z]", secret)))
    ends_there = re.match(r"[.,!]?[ \t]*(\r?\n|$)|[.,!] ", after)
    ends_there = ends_there or (re.match(r" (and|but|so) ", after) if before.lower().endswith("my ") else None)
    return bool(ends_there) and not is_name and not secret.endswith(_ADJECTIVE_ENDINGS)


def _is_placeholder(text: str) -> bool:
    return bool(re.fullmatch(r"\$\{?[A-Za-z_]+\}?|\$?\{.*|<.*>|%\w*s|\*+|x+|\.+|\[secret\]", text))


def _is_card(match: re.Match[str]) -> bool:
    digits = re.sub(r"\D", "", match[0])
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    if sum(number - 9 * (number > 9) for number in doubled) % 10 or not _ISSUED.fullmatch(digits):  # Luhn's check
        return False
    before = " " + match.string[max(match.start() - 60, 0) : match.start()]
    return "card" in before[-25:].lower() or not _OTHER_NUMBER.search(before)
