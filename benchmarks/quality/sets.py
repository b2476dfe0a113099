"""Public data sets, from their publishers' own formats to cases for `afterword eval`."""

import csv
import gzip
import json
import re
from collections import Counter

from afterword.submission import read_submission
from afterword_worker.evaluation.cases import Case

NO_PREFERENCE = [None, "any", "care", "matter", "preference"]  # empty, or saying so


def case(name, said, slots=None):
    """`said` are (role, text) pairs, and `slots` has the spellings of each right value."""
    messages = [{"role": role, "content": text} for role, text in said if text.strip()]
    labels = {slot: [NO_PREFERENCE if "dontcare" in values else values] for slot, values in (slots or {}).items()}
    return Case(str(name), read_submission(messages, tenant="-", user_id="-", session_id="-").messages, labels)


def schema(fields):
    """`fields` has each one's description and, where they are few, its values."""
    nodes = {
        name: {"type": "string", "description": description} | ({"enum": values} if values else {})
        for name, (description, values) in fields.items()
    }
    return {"type": "object", "properties": nodes}


def woz(data):
    """The schema, and the cases. The label is the user's wishes after the last turn."""
    fields = {"food": "the kind of food", "area": "the part of town", "price_range": "the price range"}
    cases = []
    for number, dialogue in enumerate(json.loads(next((data / "woz2").glob("woz_*_en.json")).read_bytes())):
        turns = dialogue["dialogue"]
        said = [pair for t in turns for pair in (("assistant", t["system_transcript"]), ("user", t["transcript"]))]
        informed = (pair for state in turns[-1]["belief_state"] if state["act"] == "inform" for pair in state["slots"])
        cases.append(case(number, said, {slot.replace(" ", "_"): [value] for slot, value in informed}))
    return schema({name: (f"{what} that the user wants", None) for name, what in fields.items()}), cases


def sgd(data):
    """For each service, the commonest first: the slots that its intents take, and the dialogues about it alone."""
    services = {service["service_name"]: service for service in json.loads((data / "sgd/schema.json").read_bytes())}
    files = sorted((data / "sgd").glob("dialogues_*.json*"))
    texts = (gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes() for file in files)
    dialogues = [dialogue for text in texts for dialogue in json.loads(text) if len(dialogue["services"]) == 1]
    for name, _ in Counter(dialogue["services"][0] for dialogue in dialogues).most_common():
        cases = []
        for dialogue in (dialogue for dialogue in dialogues if dialogue["services"] == [name]):
            turns = dialogue["turns"]
            said = [("user" if turn["speaker"] == "USER" else "assistant", turn["utterance"]) for turn in turns]
            last = [turn for turn in turns if turn["speaker"] == "USER"][-1]
            cases.append(case(dialogue["dialogue_id"], said, last["frames"][0]["state"]["slot_values"]))
        intents = services[name]["intents"]
        taken = {slot for intent in intents for slot in [*intent["required_slots"], *intent["optional_slots"]]}
        fields = {
            slot["name"]: (slot["description"], slot["possible_values"] if slot["is_categorical"] else None)
            for slot in services[name]["slots"]
            if slot["name"] in taken
        }
        yield name, schema(fields), cases


def personas(data):
    """Yields (case, the user's persona, the other speaker's). User 1 is the user."""
    with next((data / "synthetic-persona-chat").glob("*.csv")).open(encoding="utf-8-sig", newline="") as file:
        for number, row in enumerate(csv.DictReader(file)):
            if said := _speakers(r"^\W*User (\d)\W*:\s*(.*)", row["Best Generated Conversation"]):
                yield case(number, said), row["user 1 personas"].splitlines(), row["user 2 personas"].splitlines()


def dialogsum(data):
    """Yields (case, the summary that a person wrote), for dialogues of at least three turns. Person 1 is the user."""
    for line in next((data / "dialogsum").glob("*.jsonl")).read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        said = _speakers(r"^#Person(\d)#:\s*(.*)", row["dialogue"])
        if sum(role == "user" for role, _ in said) >= 3:
            summary = row.get("summary") or row["summary1"]
            yield case(row["fname"], said), re.sub(r"#Person\d#", "assistant", summary.replace("#Person1#", "user"))


def _speakers(pattern, text):
    return [("user" if who == "1" else "assistant", said) for who, said in re.findall(pattern, text, re.M)]
