"""A command waits only for the libraries that it needs."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
import rotrbm.cli._image_job, rotrbm.images.inventory, rotrbm.objects.nuclei, rotrbm.report.outlines
assert not {"sklearn", "matplotlib"} & set(sys.modules)
import rotrbm.cli._job
from rotrbm.report import write_report
assert "matplotlib" not in sys.modules
"""


@pytest.mark.slow
def test_segment_and_info_import_no_scikit_learn_and_a_report_no_matplotlib():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
