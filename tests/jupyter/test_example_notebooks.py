from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
SHOWS = {
    "1-quick-start": ["rows written", "tp-title"],
    "2-plugins": ["tp-changed", "remove per_chunk=True"],
    "3-singer-tap": ["always sent", "Read 4 rows", "<td>15</td>"],
    "4-hospital": ["Receipt from deidentify", "wrote 25 ", "image/png"],
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_from_top_to_bottom(path, jupyter_folders, transport_home):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": FOLDER}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [text for text in SHOWS[path.stem] if text not in str(outputs)] == []
    assert "TransportWarning" not in str(outputs)
    assert not transport_home.exists()
