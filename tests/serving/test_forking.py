"""Servers such as gunicorn fork their workers from a process that has loaded the model."""

import os
import signal
from threading import Event, Thread

import pytest

from gbdtlr_spark import Scorer
from tests.storage.test_stored import STORED


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_reload_can_reload(monkeypatch):
    scorer, parent, listdir = Scorer.load(STORED / "registry"), os.getpid(), os.listdir
    inside, forked = Event(), Event()

    def slow_disk(path):
        if os.getpid() == parent:
            inside.set()
            forked.wait()
        return listdir(path)

    monkeypatch.setattr(os, "listdir", slow_disk)
    reloader = Thread(target=scorer.reload)
    reloader.start()
    inside.wait()
    if (child := os.fork()) == 0:
        code = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)  # ends a child that hangs
            code = int(scorer.reload())
        finally:
            os._exit(code)
    forked.set()
    reloader.join()
    assert os.waitpid(child, 0)[1] == 0
