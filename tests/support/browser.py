"""A server on a thread, and a headless Chromium that keeps off the network."""

import shutil
import threading
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from afterword_server.app import create_app
from afterword_server.running import listen, server_for
from tests.support.servers import Missing, wait_for

FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@contextmanager
def running(app):
    with listen("127.0.0.1", 0) as listener:
        server = server_for(app)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            wait_for(lambda: server.started, what="the server")
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def serving(memory):
    return running(create_app(memory))


@contextmanager
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise Missing("chromium is not installed")
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in FLAGS.split()]
        with closing(playwright.chromium.launch(executable_path=path, args=flags)) as browser:
            yield browser
