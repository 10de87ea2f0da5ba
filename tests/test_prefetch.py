import threading

from transport import prefetch


def test_a_read_that_ignores_cancel_is_left_to_close_by_itself(monkeypatch):
    monkeypatch.setattr(prefetch, "PATIENCE_SECONDS", 0.01)
    answered, closed = threading.Event(), threading.Event()

    def items():
        try:
            yield 1
            answered.wait(60)
            yield 2
        finally:
            closed.set()

    ahead = prefetch.prefetched(items(), lambda: None)
    assert next(ahead) == 1
    ahead.close()
    assert not closed.is_set()
    answered.set()
    assert closed.wait(60)
