"""Readers of public data sets, in their publishers' own formats. None of the data is in this repository."""

import json
from datetime import datetime


def locomo_samples(data):
    return {item["sample_id"]: item for item in json.loads(next((data / "locomo").glob("locomo*.json")).read_bytes())}


def locomo_sessions(data, sample="conv-26", sessions=5, named=False):
    """Yields (time, messages). The first speaker is the user. `named` gives "speaker: text" under the line's id."""
    chat = locomo_samples(data)[sample]["conversation"]
    roles = {chat["speaker_a"]: "user", chat["speaker_b"]: "assistant"}
    for number in (number for number in range(1, sessions + 1) if f"session_{number}" in chat):
        at = datetime.strptime(chat[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y")
        yield (
            at,
            [
                {"role": roles[line["speaker"]], "content": line["text"]}
                | ({"content": f"{line['speaker']}: {line['text']}", "id": line["dia_id"]} if named else {})
                for line in chat[f"session_{number}"]
            ],
        )
