"""The library's messages reach the logger "kiln", and nothing is printed."""

import logging
import os
import sys

import numpy as np
import pytest

import kiln

MODEL = b"%x = input f32[n]; %y = erf %x; return %y"
FEED = {"x": np.zeros(3, np.float32)}


@pytest.fixture
def damaged_cache(tmp_path):
    flags = f"--persistent_cache_directory={tmp_path}/cache"
    kiln.Session(MODEL, flags=flags)
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(b"damaged")
    return flags


def test_messages_come_in_order_with_their_levels_and_the_models_path(
    tmp_path, damaged_cache, caplog, capfd
):
    path = tmp_path / os.fsdecode(b"100%s \xff.kiln")
    path.write_bytes(MODEL)
    with caplog.at_level(logging.INFO, "kiln"):
        kiln.Session(path, flags=damaged_cache)
    (name, first_level, first), (_, second_level, second) = caplog.record_tuples
    assert (name, first_level, second_level) == ("kiln", logging.WARNING, logging.INFO)
    assert first.startswith(f"{tmp_path}/100%s \ufffd.kiln: the persistent cache failed")
    assert "1 compiled" in second
    assert capfd.readouterr() == ("", "")


def test_a_sound_model_gives_no_warning(caplog):
    kiln.Session(MODEL).run(None, FEED)
    assert not caplog.records


def test_a_background_compilation_is_heard_by_a_later_run(damaged_cache, caplog):
    session = kiln.Session(MODEL, flags=f"{damaged_cache} --async_compilation")
    while session.stats()["compiled_signatures"] == 0:
        os.sched_yield()
    session.run(None, FEED)
    assert "it is damaged" in caplog.text


def test_destroying_a_session_waits_for_its_messages(damaged_cache, caplog):
    kiln.Session(MODEL, flags=f"{damaged_cache} --async_compilation")
    assert "it is damaged" in caplog.text


def test_a_failing_filter_does_not_fail_the_call(damaged_cache, monkeypatch):
    unraisable = []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)
    monkeypatch.setattr(logging.getLogger("kiln"), "filters", [lambda record: 1 / 0])
    assert kiln.Session(MODEL, flags=damaged_cache).run(None, FEED)[0].tolist() == [0, 0, 0]
    assert [report.exc_type for report in unraisable] == [ZeroDivisionError]
