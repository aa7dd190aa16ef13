import os
import subprocess
import sys


def test_an_offline_job_starts_without_a_warning():
    """On a processor with bf16, bitsandbytes looks for a kernel on the Hub."""
    result = subprocess.run(
        [sys.executable, "-c", "import worldprobe.lm.loading, bitsandbytes"],
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr == ""
