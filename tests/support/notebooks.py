"""A real IPython shell, a real kernel and a real JupyterLab, and a small clinic to read."""

import os
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.processes import BIN, free_port, program, server

_TOKEN = "test-token"
_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def clinic_db(tmp_path, monkeypatch):
    """`clinic.db`, in the working directory."""
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("clinic.db")) as database:
        database.executescript("""
            CREATE TABLE patients (id INTEGER PRIMARY KEY, last_name TEXT, ssn TEXT, age INTEGER);
            INSERT INTO patients VALUES
                (1, 'O''Brien', '900-11-0001', 34), (2, 'Zyxwell', '900-11-0002', 17),
                (3, 'Quaverly', '900-11-0003', 92);
            CREATE TABLE visits (id INTEGER PRIMARY KEY, ward TEXT, updated_at TIMESTAMP);
            INSERT INTO visits VALUES
                (10, 'east', '2024-01-01 08:00:00'), (11, 'west', '2024-01-02 09:00:00');
        """)
    return tmp_path / "clinic.db"


@pytest.fixture
def jupyter_folders(tmp_path_factory, monkeypatch):
    """Keeps IPython and Jupyter out of the real home, and makes `python3` this environment's."""
    root = tmp_path_factory.mktemp("jupyter")
    for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(root / name.lower()))
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def shell(jupyter_folders, monkeypatch):
    """An IPython shell with the extension loaded. `shell.value(code)` gives a cell's result."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config
    from transport_jupyter import host, recall

    from transport.progress import Progress

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(Progress, "quiet_seconds", Progress.quiet_seconds)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def value(code):
        result = shell.run_cell(code)
        result.raise_error()
        return result.result

    shell.value = value
    value("%load_ext transport")
    yield shell
    InteractiveShell.clear_instance()
    vars(host.preferences).update(vars(host.Preferences()))
    recall.tables.clear()
    recall.plugin_files.clear()


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, code, on_message=None, **options):
        """The cell's reply, and every message that it caused."""
        messages = []

        def keep(message):
            messages.append(message)
            if on_message:
                on_message(message)

        reply = self.client.execute_interactive(code, output_hook=keep, timeout=120, **options)
        return reply["content"], messages


@pytest.fixture
def kernel(jupyter_folders, tmp_path):
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(cwd=str(tmp_path), startup_timeout=120)
    kernel = Kernel(manager, client)
    kernel.run("%load_ext transport")
    yield kernel
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def write_notebook(path, *cells):
    import nbformat

    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernelspec})
    notebook.cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(notebook, path)
    return notebook


class Lab:
    """One notebook, open in JupyterLab."""

    def __init__(self, page):
        self.page = page

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def run_new_cell(self, code):
        """Add a cell at the end and run it. Gives its output area."""
        self.page.evaluate(
            """code => {
                const notebook = jupyterapp.shell.currentWidget.content
                notebook.model.sharedModel.addCell({cell_type: "code", source: code})
                notebook.activeCellIndex = notebook.widgets.length - 1
            }""",
            code,
        )
        self.command("notebook:run-cell")
        return self.page.locator(".jp-Cell").last.locator(".jp-OutputArea")


@contextmanager
def jupyterlab(folder: Path, *cells, **page_options):
    """Open a notebook of these cells in Chromium, and run them all."""
    from playwright.sync_api import sync_playwright

    chromium, port = program("chromium"), free_port()
    write_notebook(folder / "test.ipynb", *cells)
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        f"--port={port}",
        f"--IdentityProvider.token={_TOKEN}",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--LabApp.expose_app_in_browser=True",
    ]
    with server(command, folder, port, user={}), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_CHROMIUM_FLAGS)
        page = browser.new_page(**{"viewport": {"width": 1100, "height": 2400}, **page_options})
        page.set_default_timeout(120_000)
        page.goto(f"http://127.0.0.1:{port}/doc/tree/test.ipynb?token={_TOKEN}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        lab = Lab(page)
        lab.command("notebook:run-all-cells")
        yield lab
        browser.close()


@pytest.fixture
def clinic_tap():
    """The command line of the tap that the example notebooks use."""
    return [sys.executable, str(Path(__file__).parents[2] / "notebooks" / "tap_clinic.py")]


def widgets_in(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from widgets_in(child)


def control(view, label, position=0):
    """The widget in a picker or bench that has this label, tooltip or placeholder."""
    found = [
        widget
        for widget in widgets_in(view.widget)
        if label in (getattr(widget, a, None) for a in ("description", "tooltip", "placeholder"))
    ]
    return found[position]


def saved_state(view):
    """What a notebook would keep of a view's widgets."""
    from ipywidgets.embed import dependency_state

    return str(dependency_state(view.widget))


def add_plugin(view, name):
    menu = next(w for w in widgets_in(view.widget) if "tp-add" in w._dom_classes)
    menu.value = name
