"""Workers as processes on PostgreSQL and Redis, with a scripted provider: scaling, throughput, takeover and cost."""

import argparse
import threading
import time
from contextlib import ExitStack, contextmanager

import psutil

from afterword import Memory
from benchmarks.filling import fill
from tests.support.chat import sql, turn
from tests.support.processes import WorkerProcess
from tests.support.provider import MODEL, Provider, reply
from tests.support.servers import Postgres, Redis, wait_for


@contextmanager
def fleet(workers, delay=0, **settings):
    def script(call):
        time.sleep(delay)
        return reply(
            "They talked about pastimes. " * 16, profile={"interests": [said.split()[2] for said in call.said[::2]]}
        )

    with ExitStack() as stack:
        postgres, redis = stack.enter_context(Postgres(durable=True)), stack.enter_context(Redis())
        provider = stack.enter_context(Provider(script, keep_calls=False))
        urls = {"database_url": postgres.url(), "redis_url": redis.url}
        memory = stack.enter_context(Memory(**urls))
        settings |= urls | {"model": MODEL, "api_base": provider.url, "quiet_seconds": 1800}
        processes = [stack.enter_context(WorkerProcess(**settings)) for _ in range(workers)]
        wait_for(lambda: len(memory.status().workers) == workers, 180)
        yield memory, processes, provider, postgres.url()


def submit(memory, batches, turns, session="s1", **options):
    said = (f"I enjoy pastime{n} on weekends, mostly with friends from work. " * 2 for n in range(turns))
    messages = [message for text in said for message in turn(text, "That sounds fun. " * 7)]
    for number in range(batches):
        memory.enqueue(messages, f"u{number}", session, **options)


def drain(memory, batches, turns, session="s1"):
    """Seconds from the moment that all batches fall due until the last is committed."""
    submit(memory, batches, turns, session)
    started = time.monotonic()
    memory.flush(timeout=0)
    while memory.status().pending:  # flush would wait for the vectors too
        time.sleep(0.2)
    return time.monotonic() - started


def scaling():
    rates = {}
    for workers in (1, 4):
        with fleet(workers, delay=2, concurrency=16) as (memory, *_):
            drain(memory, 16 * workers, 1, "warm-up")
            rates[workers] = 160 * workers / drain(memory, 160 * workers, 1)
    return f"{rates[1]:.1f} batches a second with one worker, {rates[4]:.1f} with four: {rates[4] / rates[1]:.2f} times"


def throughput():
    with fleet(2) as (memory, _, _, url):
        drain(memory, 50, 10, "warm-up")
        rate = 15_000 / drain(memory, 1500, 10)
        ((before,),) = sql(url, count := "SELECT count(vector) FROM afterword_entries")
        time.sleep(10)
        vectors = (sql(url, count)[0][0] - before) / 10
        return f"{rate:.0f} turns a second with two workers, 10 turns a batch; then {vectors:.0f} vectors a second"


def takeover():
    with fleet(2, delay=100) as (memory, processes, provider, _):
        memory.enqueue(turn("I enjoy chess"), "ada", "s1", final=True)
        # The report that names the holder also renews its lease, so this is the worst moment for a kill.
        holder = wait_for(lambda: [worker for worker in memory.status().workers if worker["in_flight"]], 60)
        next(process for process in processes if f"-{process.pid}-" in holder[0]["id"]).kill()
        calls, killed = provider.count, time.monotonic()
        wait_for(lambda: provider.count > calls, 120)
        return f"{time.monotonic() - killed:.1f} s from SIGKILL to the next call, with a lease of 30 s"


def shutdown():
    with fleet(1, delay=100) as (memory, (process,), provider, _):
        for number in range(200):
            memory.enqueue(turn("I enjoy chess"), f"u{number}", "s1", final=True)
        wait_for(lambda: provider.in_flight == 200, 60)
        process.terminate()
        started = time.monotonic()
        process.wait()
        return f"{time.monotonic() - started:.1f} s from SIGTERM to exit, with 200 calls that hang"


def idle():
    with fleet(1) as (_, (process,), _, url):
        shares = []
        for messages in (0, 1_000_000):
            fill(url, users=messages // 10, messages_each=10)
            time.sleep(3)
            shares.append(psutil.Process(process.pid).cpu_percent(20))
    return f"{shares[0]:.1f}% of a core with an empty store, {shares[1]:.1f}% with a million messages"


def memory_use(batches=10_000):
    with fleet(1, delay=2) as (memory, (process,), provider, url):
        samples = []

        def sample():
            samples.append((provider.count, psutil.Process(process.pid).memory_info().rss / 2**20))
            return feeder.is_alive() or provider.count < batches or provider.in_flight

        submit(memory, ahead := min(batches, 500), 10, "first")
        memory.flush(timeout=0)
        # Storing is quicker than digesting, so the worker has a backlog throughout.
        feeder = threading.Thread(target=submit, args=(memory, batches - ahead, 10), kwargs={"final": True})
        feeder.start()
        while sample():
            time.sleep(0.2)
        ((vectors,),) = sql(url, "SELECT count(vector) FROM afterword_entries")
    marks = (batches // 4, batches // 2, batches)
    peaks = ", ".join(f"{max(size for count, size in samples if count <= mark):.0f}" for mark in marks)
    return (
        f"peak {peaks} MB after {', '.join(f'{mark:,}' for mark in marks)} batches, with up to "
        f"{provider.most_in_flight} calls in flight and {vectors:,} vectors made"
    )


def main():
    parts = {part.__name__: part for part in (scaling, throughput, takeover, shutdown, idle, memory_use)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        print(f"{name}: {parts[name]()}", flush=True)


if __name__ == "__main__":
    main()
