"""A seeded run in which everything that can fail does. Every accepted message must be applied exactly once.

Each user message holds a word of its own. The scripted model adds those words to the profile, and counts them in the
summary, so a lost or repeated batch shows in the changes or in the count.
"""

import argparse
import json
import os
import random
import re
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from redis import RedisError

from afterword import Memory, StoreUnavailable
from tests.support.chat import sql, turn
from tests.support.processes import COMMAND, WorkerProcess
from tests.support.provider import MODEL, Error, Provider, Raw, reply
from tests.support.servers import Postgres, Redis, wait_for

LEASE, CALL_TIMEOUT = 3, 20
FAULTS = ("kill", "freeze", "flush_redis", "restart_redis", "restart_postgres")


class Run:
    def __init__(self, stack, seed, workers, without):
        self.stack, self.without = stack, without
        self.random, self.dice = random.Random(seed), random.Random(seed + 1)
        self.counts, self.word, self.hunting, self.lock = Counter(), None, False, threading.Lock()
        self.target, self.caught, self.frozen = None, threading.Event(), threading.Event()
        self.postgres = stack.enter_context(Postgres(durable=True))
        self.redis = stack.enter_context(Redis())
        self.provider = stack.enter_context(Provider(self.answer, keep_calls=False))
        self.config = self.redis.folder / "afterword.toml"
        self.config.write_text(
            f'database_url = "{self.postgres.url()}"\nredis_url = "{self.redis.url}"\nlease_seconds = {LEASE}\n'
            f'[specs.default]\nmodel = "{MODEL}"\napi_base = "{self.provider.url}"\nquiet_seconds = 1\n'
            f'[models."{MODEL}"]\ntimeout_seconds = {CALL_TIMEOUT}\napi_key_env = "AFTERWORD_NUMBER"\n'
        )
        self.memory = stack.enter_context(Memory(config=self.config))
        self.jobs = self.redis.client()
        self.workers = [self.start_worker(number) for number in range(workers)]
        wait_for(lambda: len(self.memory.status().workers) == workers, 180, "the workers")

    def start_worker(self, number):
        command = [sys.executable, "-m", "benchmarks.sabotage", self.without] if self.without else COMMAND
        return self.stack.enter_context(WorkerProcess(command=command, config=self.config, number=number))

    def answer(self, call):
        with self.lock:
            is_caught = (
                self.hunting and bool(call.said) and "Summary so far" in call.user
            )  # a first one has a key to guard it
            self.hunting &= not is_caught
        if is_caught:
            self.target, self.word = int(call.headers["authorization"].split()[1]), json.dumps(call.said[0])
            self.caught.set()  # this worker is about to be hit, so it gets a good reply just too late
            self.frozen.wait(5)
        elif (roll := self.dice.random()) < 0.07:
            kind = ("429", "500", "500", "500", "garbage", "garbage", "hang")[int(roll * 100)]
            self.counts[kind] += 1
            time.sleep(CALL_TIMEOUT + 1 if kind == "hang" else 0)
            return {"429": Error(429, headers={"Retry-After": 0}), "garbage": Raw('{"summ')}.get(kind, Error(500))
        before = re.search(r"Summary so far: Counted (\d+)", call.user)
        return reply(f"Counted {int(before[1] if before else 0) + len(call.said)}", profile={"interests": call.said})

    def send(self, word, user):
        """Every tenth user comes through the Redis door. One turn in ten is sent twice."""
        arguments = {"messages": turn(word), "user_id": f"u{user}", "session_id": "s1", "turn_id": word}
        for _ in range(2 if self.random.random() < 0.1 else 1):
            self.counts["deliveries"] += 1
            if user % 10 == 0:
                persist(lambda: self.through_the_door(arguments))
            else:
                persist(lambda: self.memory.enqueue(**arguments))

    def through_the_door(self, arguments):
        job = json.dumps({"t": None, "f": "enqueue", "a": [], "k": arguments, "et": int(time.time() * 1000)})
        name = f"job{self.counts['deliveries']:08}"
        self.jobs.pipeline().set(f"arq:job:{name}", job).zadd("afterword:queue", {name: 1}).execute()

    def hit_worker(self, blow):
        """Wait until some worker has a call in flight, and strike then."""
        self.caught.clear()
        self.frozen.clear()
        self.hunting = True
        self.caught.wait()
        number = self.target
        self.workers[number].send_signal(blow)
        self.frozen.set()
        return number

    def kill(self):
        number = self.hit_worker(signal.SIGKILL)
        self.workers[number] = worker = self.start_worker(number)
        wait_for(lambda: "serving" in worker.log, 180, "the new worker")

    def freeze(self):
        number = self.hit_worker(signal.SIGSTOP)
        time.sleep(LEASE + 1)
        applied = "SELECT 1 FROM afterword_changes WHERE CAST(value AS TEXT) = :word"
        with suppress(TimeoutError):  # thaw it when another worker has done its batch, and before its call times out
            wait_for(
                lambda: time.sleep(0.3) or sql(self.postgres.url(), applied, word=self.word), CALL_TIMEOUT - LEASE - 5
            )
        self.workers[number].send_signal(signal.SIGCONT)

    def flush_redis(self):
        self.jobs.flushall()

    def restart_redis(self):
        restart(self.redis)

    def restart_postgres(self):
        restart(self.postgres)


def restart(server):
    server.stop()
    time.sleep(1)
    server.start()


def persist(action):
    def succeeded():
        with suppress(StoreUnavailable, RedisError):
            return [action()]

    return wait_for(succeeded, 120)[0]


def run(turns=20_000, users=500, workers=4, rounds=4, seed=1, without=None, patience=120):
    """Returns what happened. `problems` is empty when every message was applied exactly once."""
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    with ExitStack() as stack:
        it, started, sent = Run(stack, seed, workers, without), time.monotonic(), []
        faults = [fault for _ in range(rounds) for fault in it.random.sample(FAULTS, len(FAULTS))]
        share = turns // (len(faults) + 1)

        def talk(until, slowly_while=None):
            while len(sent) < until:
                user = it.random.randrange(users)
                for _ in range(min(it.random.randint(1, 7), until - len(sent))):
                    sent.append((f"word{len(sent)}", user))
                    it.send(*sent[-1])
                if slowly_while and slowly_while.is_alive():
                    time.sleep(50 / share)  # so that the share lasts as long as the fault

        for number, fault in enumerate(faults, 1):
            (thread := threading.Thread(target=getattr(it, fault), daemon=True)).start()
            talk(number * share, thread)
            while thread.join(2) or thread.is_alive():  # a blow waits for a call, so calls must go on
                talk(len(sent) + 1)
            it.counts[fault] += 1
        # A job is only as durable as Redis until a worker has stored it, so its producer sends it again.
        for word, user in sent:
            if user % 10 == 0:
                it.send(word, user)
        wait_for(lambda: not it.jobs.zcount("afterword:queue", 0, 1), 300, "the door")
        talk(turns - 1)
        wait_for(lambda: not it.jobs.zcount("afterword:queue", 0, 1), 300, "the door")
        with suppress(TimeoutError):
            wait_for(lambda: time.sleep(0.5) or not it.memory.status().pending, patience)
        sent.append(("last", 1))  # with all else quiet, the last turn's wake-up is lost
        it.send(*sent[-1])
        it.flush_redis()
        with suppress(TimeoutError):
            wait_for(lambda: time.sleep(0.5) or not it.memory.status().pending, patience)

        state, url = it.memory.status(), it.postgres.url()
        applied = Counter(word for (word,) in sql(url, "SELECT value FROM afterword_changes WHERE dropped IS NULL"))
        counted = dict(sql(url, "SELECT user_id, summary FROM afterword_current_summaries"))
        problems = {
            "lost": sum(not applied[word] for word, _ in sent),
            "repeated": sum(times > 1 for times in applied.values()),
            "wrong_summaries": sum(
                counted.get(f"u{u}") != f"Counted {n}" for u, n in Counter(u for _, u in sent).items()
            ),
            "stored_twice": sql(url, "SELECT count(*) FROM afterword_messages")[0][0] - 2 * len(sent),
            "pending": state.pending,
            "failed": state.failed,
            "workers_that_exited": sum(worker.poll() is not None for worker in it.workers),
        }
        it.counts["leases_lost"] = sum(worker.log.count("lease lost") for worker in it.workers)
        totals = {"turns": len(sent), "calls": it.provider.count, "seconds": round(time.monotonic() - started)}
        return totals | {"faults": dict(it.counts), "problems": {name: n for name, n in problems.items() if n}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"turns": 20_000, "users": 500, "workers": 4, "rounds": 4, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--without", choices=["fencing", "sweep"], help="take out a safeguard; the run should fail")
    result = run(**vars(parser.parse_args()))
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["problems"]))


if __name__ == "__main__":
    main()
