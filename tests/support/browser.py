"""Headless Chromium, for pages of a gateway on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    """As root with apt, it installs one that is missing."""
    if named := os.environ.get("HEADRACE_TEST_CHROMIUM"):
        return shutil.which(named) or pytest.fail(f"HEADRACE_TEST_CHROMIUM: no program {named}")
    reason = "no Chromium on PATH: install it, or name it in HEADRACE_TEST_CHROMIUM"
    if not _on_path() and shutil.which("apt-get") and os.geteuid() == 0:
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for step in ("update", "install -y --no-install-recommends chromium fonts-dejavu-core"):
            command = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=60", *step.split()]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            if done.returncode:
                reason += f"; apt-get {step} said: {done.stderr[-300:]}"
    return _on_path() or (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _on_path():
    return next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)


@contextmanager
def chromium():
    """Playwright keeps an event loop on this thread, so leave this before any async test."""
    program = find_chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)
