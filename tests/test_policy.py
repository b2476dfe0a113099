"""What is never stored: secrets, and what a spec forbids."""

import json
from pathlib import Path

import pytest

from afterword import InvalidInput, Memory
from afterword.masking import mask
from tests.conftest import only_sqlite
from tests.support.chat import assistant, everything_stored, turn, user
from tests.support.http import Api
from tests.support.provider import fact
from tests.support.servers import wait_for
from tests.test_door import JOB, produce

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "q7Zk2Lm9Xw4Rt8Bn1Vc6Hy3Jd5Fs0GaP" * 4
OPENAI = "sk-" + "proj-" + RANDOM[:60]
KEY_BLOCK = "\n".join(
    ["-----BEGIN " + "RSA PRIVATE KEY-----", RANDOM[:64], RANDOM[:64], "Ab3=", "-----END RSA PRIVATE KEY-----"]
)


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("my key is ", OPENAI, ", thanks"),
        ("", "sk-" + "ant-api03-" + RANDOM[:80] + "-AA", ""),
        ("id ", "AKIA" + "IOSFODNN7EXAMPLE", "."),
        ("aws_secret_access_key = ", RANDOM[:20] + "/" + RANDOM[:19], "\n"),
        ("use ", "ghp" + "_" + RANDOM[:36], " now"),
        ("", "xoxb" + "-1234-5678-" + RANDOM[:24], ""),
        ("", "sk_" + "live_" + RANDOM[:99], ""),
        ("?key=", "AIza" + RANDOM[:35], "&q=1"),
        ("Authorization: Bearer ", RANDOM[:30], ""),
        ("jwt ", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTY3ODkwIn0." + RANDOM[:43], ""),
        ("postgres://app:", "s3cr3t", "@db/main"),
        ('{"api_key": "', RANDOM[:32], '"}'),
        ("Here:\n", KEY_BLOCK, "\nIs it right?"),
        ('{"key": "', KEY_BLOCK.replace("\n", "\\n"), '"}'),
        ("My password is ", "hunter2", "."),
        ("my password is ", "swordfish", ""),
        ("The password for my bank account is ", "Tr0ub4dor&3", ", I think"),
        ('my passphrase is "', "correct horse battery", '"'),
        ("DB_PASSWORD=", "letmein", "\n"),
        ("Mein Passwort lautet ", "geheim123", "."),
        ("My PIN is ", "4821", ""),
        ("redis://:", "p4ss!w$rd", "@host"),
        ("PGPASSWORD=", "MyPass123x", " psql"),
        ("**Password:**  ", "Xk(9$mq2!", ""),
        ("Server=x;Password=", "s3cr3tx9", ";Database=shop"),
        ('SECRET_KEY = "', "django-insecure-a8#k2@!x9z$q1w(e3r4", '"'),
        ("Change my password to ", "hunter2", "."),
        ("我的密钥是", OPENAI, "。"),
    ],
)
def test_credentials_are_masked(before, secret, after):
    assert mask(before + secret + after) == f"{before}[secret]{after}"


@pytest.mark.parametrize(
    "number", ["4111 1111 1111 1111", "5555-5555-5555-4444", "4242424242424242", "3782 822463 10005"]
)
def test_card_numbers_are_masked(number):
    assert mask(f"Charge {number}, please.") == "Charge [card number], please."


@pytest.mark.parametrize(
    "text",
    [
        "Order 4111111111111112 and order number: 4111111111111111, parcel 1Z999AA10123456784, 112-4839201-5573018",
        "at 1700000000000 ms, pi is 3.4111111111111111, call +49 30 1234 5678, ISBN 9780306406157",
        "commit da39a3ee5e6b4b0d3255bfef95601890afd80709, id 550e8400-e29b-41d4-a716-446655440000",
        "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        f'"integrity": "sha512-{RANDOM[:86]}=="',
        "password = getpass()\npassword = request.form.password\nlogin(password=password)\npassword = new_value",
        "def check(password: str, token: AccessToken): pass\npassword: SecretStr\n    password: string;",
        'api_key = os.environ["OPENAI_API_KEY"]\ntoken = fetch_oauth2_access_token()\nPASSWORD=${DB_PASSWORD}',
        "I forgot my password. My password is wrong, the password is not working, and my password is too short.",
        "Change my password to something else? The password is expired. The pin is loose.",
        "pip install scikit-learn-intelex task-runner-for-python-3 https://example.com:8080/a@b",
        "I need to reset my password to continue. Send the password to John. The password is mandatory.",
        "PWD=/home/ada\nconst { password: userPw } = req.body\npassword = hashedPw\npassword: ${{ secrets.X }}",
        '{"forgot_password":  "Forgot your password?", "orderId": "4111111111111111"}',
        "My order numbers are 4111111111111111 and 4012888888881881",
        "The file starts with -----BEGIN " + "PRIVATE KEY----- and I cannot load it.",
    ],
)
def test_ordinary_text_and_code_come_through_untouched(text):
    assert mask(text) == text


def test_json_stays_json():
    given = {"card": 4111111111111111, "dbPassword": 123456, "body": json.dumps({"note": f"x\n{OPENAI}"}), "n": 7}

    assert json.loads(mask(json.dumps(given))) == {
        "card": "[card number]",
        "dbPassword": "[secret]",
        "body": json.dumps({"note": "x\n[secret]"}),
        "n": 7,
    }


def test_secrets_reach_neither_the_store_nor_the_model_by_any_door(redis_server, app):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": json.dumps({"password": "hunter2"})}}
    said = [user(f"Use {OPENAI} and 4111 1111 1111 1111."), assistant(None, tool_calls=[call])]

    app.say(said, options={"metadata": {"password": "hunter2"}}, profile={"name": "[secret]"})
    app.memory.set("ada", "goals", [f"rotate {OPENAI}"])
    produce(redis_server, JOB | {"messages": said, "session_id": "door"}, JOB | {"messages": said, "spec": "unknown"})
    wait_for(lambda: app.memory.status().failed)
    app.memory.flush("ada")

    everywhere = everything_stored(app.database) + str([call.body for call in app.provider.calls])
    assert not any(secret in everywhere for secret in (OPENAI, "1111 1111", "hunter2"))
    assert app.provider.calls[0].said == ["Use [secret] and [card number]."]
    assert app.memory.load("ada").profile == {"goals": ["rotate [secret]"]}


@only_sqlite
def test_masking_can_be_switched_off(app):
    app.start("mask_secrets = false").say(OPENAI)
    assert app.provider.calls[0].said == [OPENAI]


def test_a_spec_keeps_forbidden_topics_out_of_profiles_quotes_and_summaries(app):
    Path("checks.py").write_text(
        "def no_rivals(field, value):\n    return 'a rival' if 'Globex' in str(value) else None"
    )
    app.start("""
        [specs.default]
        history = false
        policy.only = ["travel"]
        policy.never = ["Health", "finances", "religious beliefs"]
        policy.never_matching = ['case-\\d+']
        policy.check = "checks:no_rivals"
    """)

    profile = app.say(
        turn("I'm Ada and have diabetes. Peanuts hurt. I'll clear my mortgage, win case-12, join Globex and sail."),
        summary="Ada has diabetes. She wants to sail. She likes Globex.",
        notes=["Clear the mortgage", "Learn to sail"],
        profile={
            "name": "Ada",
            "allergies": ["Peanuts"],
            "diet": "insulin",
            "goals": ["clear my mortgage", "win case-12", "join Globex", "sail"],
        },
    )

    assert profile == {"name": "Ada", "goals": ["sail"]}
    assert app.memory.load("ada", "s1").summary == "She wants to sail.\n- Learn to sail"
    stored = everything_stored(app.database).replace("allergies", "")  # the schema itself is published
    assert not any(word in stored for word in ("diabetes", "Peanuts", "insulin", "mortgage", "case-12", "Globex"))
    assert sorted(reason.partition("(")[2][:-1] for *_, reason in app.dropped()) == [
        "a rival",
        "finances",
        "health",
        "health",
        "pattern 1",
    ]
    assert (
        "concerns: travel.\nLeave out everywhere, the summary too: Health; finances; religious beliefs."
        in app.provider.calls[0].system
    )


def test_the_policy_reads_the_names_of_fields_and_attributes(app):
    app.start("[specs.default]\nschema = 'dynamic'\npolicy.never = ['health', 'finances']")
    app.say("Mara has an allergy to peanuts.", entities=[{"name": "Mara", "attributes": ["allergy: peanuts"]}])

    assert "peanuts" not in str(app.memory.memories("ada", kinds="entity"))
    with pytest.raises(InvalidInput, match="finances"):
        app.memory.set("ada", "credit_score", 700, by="user")


def test_a_pattern_does_not_match_the_times_that_are_kept_beside_a_fact(app):
    app.start("[specs.default]\npolicy.never_matching = ['\\d{4}']")
    app.say("I row. I own locker 4711.", facts=[fact("Rows"), fact("Owns locker 4711")])
    app.memory.remember("Is in Rome", "ada", ttl=86400, checked=True)

    assert sorted(item.text for item in app.memory.memories("ada").items) == ["Is in Rome", "Rows"]


def test_an_end_users_writes_pass_the_policy_and_the_applications_need_not(database):
    Path("afterword.toml").write_text("[specs.default.policy]\nnever = ['health']\nnever_matching = ['case-\\d+']")
    writes = [
        ("set", {"field": "goals", "value": ["sail", "win case-12"]}),
        ("set", {"field": "goals", "value": '["cure \\u0061sthma"]'}),
        ("set", {"field": "allergies", "value": ["peanuts"], "pin": True}),
        ("remember", {"text": "Has asthma"}),
        ("add-entity", {"name": "Mara", "description": "has asthma"}),
        ("add-entity", {"name": "Mara", "attributes": {"blood_type": "A"}}),
        ("relate", {"source": "user", "relation": "runs", "target": "case-12"}),
    ]
    with Memory() as memory, Api(memory) as api:
        token = api.token("ada")
        for name, arguments in writes:
            assert "the policy forbids it" in api.send(token, name, user_id="ada", **arguments).text
        assert memory.history("ada") == []

        api.call(token, "set", user_id="ada", field="goals", value=["sail"])
        api.call(token, "clear", user_id="ada", field="allergies")
        api.call(token, "add-entity", name="Mara")
        for name, arguments in writes:
            api.call(api.admin, name, user_id="ada", **arguments)
