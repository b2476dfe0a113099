"""A headless Chromium that keeps off the network."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import Missing

FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@contextmanager
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise Missing("chromium is not installed")
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in FLAGS.split()]
        with closing(playwright.chromium.launch(executable_path=path, args=flags)) as browser:
            yield browser
