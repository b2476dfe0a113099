"""How long the inspector's list of users takes in Chromium, until the rows are on the page. The store is PostgreSQL."""

import argparse
import statistics
import time

from afterword import Memory
from benchmarks.filling import fill
from tests.support.browser import chromium
from tests.support.http import ServerProcess, bearer, new_key
from tests.support.servers import Postgres

# On the page's own clock, which starts with the navigation. The time is taken once the frame with the rows is drawn.
WATCH = """window.listed = new Promise((resolve) => new MutationObserver(() => {
    if (document.querySelector(".listed li")) requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
}).observe(document, {childList: true, subtree: true}))"""


def report(name, measure, times):
    samples = [measure() for _ in range(times + 1)][1:]
    print(f"{name:44} median {statistics.median(samples):4.0f} ms, slowest {max(samples):4.0f} ms")


def run(url, key, browser, users, times):
    page = browser.new_page()
    page.add_init_script(WATCH)
    page.goto(f"{url}/#secret={key}")
    page.evaluate("listed")
    cache = page.context.new_cdp_session(page)

    def opened(query="", *, cold=False):
        page.goto(f"{url}/health")
        if cold:
            cache.send("Network.clearBrowserCache")
        page.goto(f"{url}/#/users{query}", wait_until="commit")
        return page.evaluate("listed")

    def fetched(query):
        started = time.perf_counter()
        assert page.request.get(f"{url}/v1/users?{query}", headers=bearer(key)).ok
        return (time.perf_counter() - started) * 1000

    report("page, empty cache", lambda: opened(cold=True), times)
    report("page", opened, times)
    report("page, filtered to one user", lambda: opened(f"?prefix=filler{users}"), times)
    report("the request alone, first page", lambda: fetched(""), times)
    report("the request alone, a late page", lambda: fetched("cursor=filler9"), times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--times", type=int, default=15)
    options = parser.parse_args()
    with Postgres() as postgres, Memory(database := postgres.new_database()) as memory:
        memory.set("ada", "name", "Ada")  # the profile that the others copy
        fill(database, options.users, messages_each=2)
        with ServerProcess("--no-worker", AFTERWORD_DATABASE_URL=database) as server, chromium() as browser:
            run(server.url, new_key(memory), browser, options.users, options.times)
