"""Makes docs/inspector.png. Everyone and everything in it is example data: the model's replies are scripted here.

Run `python -m scripts.screenshot` from the repository's root, with Chromium on PATH.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from afterword_worker.testing import ScriptedMemory
from tests.support.browser import chromium
from tests.support.http import new_key, serving

USER = "example-data"
SESSIONS = {
    "first-chat": (
        [
            "Hi, I'm Ada Moreno. I work as a cartographer at Northlight Maps, and I live in Oslo.",
            "Good to meet you, Ada. What can I help with?",
            "I speak Spanish and English, and I want to learn Italian. Please keep your answers short.",
            "Short it is. Shall we begin with ten minutes a day?",
        ],
        {
            "summary": "Ada introduced herself and asked for help with learning Italian.",
            "notes": ["Ada will practise Italian for ten minutes a day."],
            "profile": {"name": "Ada Moreno", "occupation": "cartographer", "location": "Oslo"}
            | {"languages": ["Spanish", "English"], "goals": ["learn Italian"], "reply_style": "short"},
            "entities": [{"name": "Northlight Maps", "type": "organisation"}],
            "relations": [{"source": "user", "relation": "works at", "target": "Northlight Maps"}],
        },
    ),
    "the-move": (
        [
            "Can you help me plan a housewarming dinner for six?",
            "Gladly. Where will it be, and is there anything to avoid?",
            "At our new flat. We moved last week, so I live in Turin now. I'm vegetarian, and allergic to walnuts.",
            "Congratulations! Then how about agnolotti with spinach, and a bonet to finish?",
            "Perfect. My sister Inés is bringing her dog Pico. After that it's back to sea kayaking and chess.",
            "I'll leave the chocolate out of Pico's reach.",
        ],
        {
            "summary": "Ada has moved to Turin and planned a vegetarian housewarming dinner for six.",
            "profile": {"location": "Turin", "diet": "vegetarian", "allergies": ["walnuts"]}
            | {"interests": ["sea kayaking", "chess"], "relationships": ["sister Inés"]},
            "facts": [{"text": "Is planning a housewarming dinner for six", "topics": "home"}],
            "entities": [{"name": "Inés", "type": "person"}, {"name": "Pico", "type": "pet"}],
            "relations": [
                {"source": "Inés", "relation": "sister of", "target": "user"},
                {"source": "Pico", "relation": "dog of", "target": "Inés"},
            ],
        },
    ),
}


def fill(memory):
    for age, (session, (said, reply)) in zip((40, 2), SESSIONS.items(), strict=True):
        start = datetime.now(UTC) - timedelta(days=age)
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": text, "at": start + timedelta(minutes=n // 2)}
            for n, text in enumerate(said)
        ]
        memory.reply(**reply)
        memory.enqueue(messages, USER, session)
        memory.flush(USER)
    memory.pin(USER, "allergies", by="support")


if __name__ == "__main__":
    with ScriptedMemory() as memory, serving(memory) as url, chromium() as browser:
        fill(memory)
        page = browser.new_page(viewport={"width": 1200, "height": 850}, device_scale_factor=1.5)
        page.goto(f"{url}/#secret={new_key(memory, name='Example data')}")
        page.get_by_role("link", name=USER).click()
        page.get_by_role("link", name="Turin").click()
        page.locator("mark").wait_for()
        page.mouse.move(0, 0)
        page.screenshot(path=Path(__file__).parent.parent / "docs" / "inspector.png")
