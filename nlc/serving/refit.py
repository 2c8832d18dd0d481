"""A run again, with the decisions so far."""

import subprocess
import sys
from pathlib import Path

from nlc.auditing import audit
from nlc.errors import require
from nlc.reviewing.commands import audit_options, fit_words
from nlc.reviewing.run import Run


def refit(run: Run, review: Path, out: Path) -> None:
    """An audit runs here, to spare it the imports. A fit may start processes of its own, so it gets one."""
    if run.is_audit:
        options = audit_options(run)
        audit(options.pop("path"), out=out, review=review, **options)
        return
    require(not run.needs_python, "the run was made in Python from objects of its own, so fit it again there")
    command = [sys.executable, "-m", "nlc", *fit_words(run), f"--data.review={review}", f"--out={out}"]
    ended = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    require(not ended.returncode, ended.stderr.strip().rpartition("\n")[2] or "the fit was stopped")
