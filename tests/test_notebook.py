from pathlib import Path

import nbclient
import nbformat

NOTEBOOK = Path(__file__).parents[1] / "docs" / "inside.ipynb"


def test_the_notebook_runs_and_draws(real_data, tmp_path):
    """`real_data` stands for leave to download SigLIP."""
    notebook = nbformat.read(NOTEBOOK, 4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900, kernel_name="python3")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert any("with the mean u" in output.get("text", "") for output in outputs)
