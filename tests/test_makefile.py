import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(("minor", "refused"), [(9, True), (11, False), (14, False), (15, True)])
def test_make_run_checks_the_python_version_before_it_installs(tmp_path, minor, refused):
    python = tmp_path / "python.py"  # runs `-c` as that version, and goes no further than `-m venv`
    python.write_text(
        f"import sys; sys.version_info = (3, {minor}, 0)\n"
        "exec(sys.argv[2]) if sys.argv[1] == '-c' else sys.exit('would install')"
    )
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    done = subprocess.run(["make", "run", f"PYTHON={sys.executable} {python}"], cwd=tmp_path, capture_output=True)
    assert (f"3.11 to 3.14, not 3.{minor}".encode() in done.stderr) == refused != (b"would install" in done.stderr)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_python_with_no_ensurepip_lends_its_own_pip(tmp_path):
    python = tmp_path / "python.py"
    python.write_text("import sys; print(*sys.argv[1:]); sys.exit(sys.argv[1:] == ['-m', 'venv', '.venv'])")
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    command = ["make", "-s", "--no-print-directory", "run", f"PYTHON={sys.executable} {python}"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert ran[-2:] == ["-m venv --without-pip .venv", "-m pip --python .venv install pip"]
