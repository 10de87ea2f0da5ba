"""Both widgets in real JupyterLab, in Chromium."""

import json

import pytest

from tests.support.connectors import installed
from tests.support.notebooks import jupyterlab

pytestmark = pytest.mark.slow

PLUGIN = """%%transport plugin-add demo
import transport

@transport.Plugin()
def adults(frame, minimum=18):
    return frame[frame.age >= minimum]
"""
SLOW_PLUGIN = """import time

def slow(frame, seconds=0):
    time.sleep(seconds)
    return frame

%transport plugin-test $slow
"""


def test_a_real_tap_is_picked_and_a_plugin_is_tried(jupyter_folders, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    people = [{"id": n, "surname": f"Quaverly{n}", "ssn": "x", "age": 15 * n} for n in (1, 2, 3)]
    (tmp_path / "people.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in people))
    tap = installed("tap-jsonl==0.3.1") / "tap-jsonl"
    config = {"path": str(tmp_path / "people.jsonl"), "primary_keys": ["id"]}
    connection = {"provider": "singer", "tap": str(tap), "config": config}
    (tmp_path / "tap.json").write_text(json.dumps(connection))
    cells = [
        "%load_ext transport\n%transport connection-add people tap.json",
        PLUGIN,
        "picker = %transport catalog people\npicker.selection = []\npicker",
    ]
    with jupyterlab(tmp_path, *cells) as lab:
        page, picker = lab.page, lab.page.locator(".tp-picker")
        picker.locator(".tp-streams").get_by_role("checkbox").first.check()
        expect(picker.get_by_label("ssn")).to_be_checked()
        picker.get_by_label("ssn").uncheck()
        expect(picker.locator(".tp-code")).to_contain_text(".ssn")
        picker.get_by_role("button", name="Preview").click()
        expect(page.locator(".tp-rows")).to_contain_text("Quaverly3")
        expect(page.locator(".tp-rows")).not_to_contain_text("ssn")

        code = picker.locator(".tp-code").inner_text()
        output = lab.run_new_cell(f"{code}\nprint(len(df), df.equals(picker.preview()))")
        expect(output).to_have_text("3 True")

        output = lab.run_new_cell("%transport plugin-test demo.adults --data df")
        expect(output.locator("tr.tp-dropped")).to_have_count(1)
        output.get_by_label("minimum").fill("40")
        output.get_by_label("minimum").press("Enter")
        expect(output.locator("tr.tp-dropped")).to_have_count(2)
        expect(output.locator(".tp-code")).to_contain_text('"minimum": 40')
        output.get_by_label("minimum").fill("forty")
        output.get_by_label("minimum").press("Enter")
        expect(output.locator(".tp-bench .tp-problem")).to_contain_text("TypeError")

        output = lab.run_new_cell(SLOW_PLUGIN)
        output.get_by_label("seconds").fill("600")
        output.get_by_label("seconds").press("Enter")
        expect(output.locator(".tp-top")).to_contain_text("Running")
        lab.command("notebook:interrupt-kernel")
        expect(output.locator(".tp-notice")).to_have_text("Stopped.")

        output = lab.run_new_cell(
            "import ipywidgets\nstate = str(ipywidgets.Widget.get_manager_state())\n"
            "print('surname' in state, 'Quaverly' in state)"
        )
        expect(output).to_have_text("True False")
