"""The problems found so far, and waiting that makes no assumption about speed."""

import threading
import time

import click


class Stopped(BaseException):
    """The soak is over. No `except Exception` may hold this up."""


class Findings:
    def __init__(self, proof=None):
        """The soak stops at the first problem that has the words `proof`."""
        self.problems = []
        self.stop = threading.Event()
        self._proof = proof
        self._started = time.monotonic()

    def say(self, text):
        click.echo(f"{time.monotonic() - self._started:5.0f} s  {text}")

    def report(self, *problems):
        for problem in problems:
            if problem not in self.problems and not self.stop.is_set():
                self.problems.append(problem)
                self.say(f"FAILED: {problem}")
                if self._proof and self._proof in problem:
                    self.stop.set()

    def sleep(self, seconds):
        if self.stop.wait(seconds):
            raise Stopped


class Deadlines:
    """No wait runs out while faults go on."""

    def __init__(self, findings, patience):
        self._findings = findings
        self._patience = patience
        self._faults_began = self._faults_ended = time.monotonic()

    def faults_begin(self):
        self._faults_ended, self._faults_began = None, time.monotonic()

    def faults_end(self):
        self._faults_ended = time.monotonic()

    def until_faults_end(self):
        while self._faults_ended is None:
            self._findings.sleep(0.2)

    def until(self, check):
        """Call `check` until it raises nothing, and return its result."""
        started, pause = time.monotonic(), 0.2
        while True:
            is_last_try = self._has_run_out(started)
            try:
                return check()
            except Exception:
                if is_last_try:
                    raise
            self._findings.sleep(pause)
            pause = min(pause * 1.5, 1.5)

    def _has_run_out(self, started):
        if (ended := self._faults_ended) is None:
            return False
        # Retries double their pause, so what failed throughout the faults may wait as long again.
        back_off = ended - self._faults_began
        return time.monotonic() > max(max(started, ended) + self._patience, ended + back_off + self._patience)
