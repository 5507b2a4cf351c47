import threading

from edgelint.run import progress


def test_a_log_gets_one_line_for_a_slow_step(monkeypatch):
    lines, printed = [], threading.Event()
    monkeypatch.setattr(progress, "LOG_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(
        "builtins.print", lambda line, **options: (lines.append(line), printed.set())
    )
    meter = progress.Progress(3, wanted=True)
    meter.advance("a\x1b.pte")
    meter.announce("lowering forward for xnnpack")
    with meter:
        assert printed.wait(60)
    (line,) = lines
    assert line.endswith(" s, 1/3 a\\x1b.pte: lowering forward for xnnpack")
