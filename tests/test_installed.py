"""Tests of the wheel, installed outside the checkout, with the plug-in examples from the docs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.helpers import read_result, start_process

ROOT = Path(__file__).parents[1]


def test_wheel_runs_documented_plugins(tmp_path):
    source = tmp_path / "source"
    site = tmp_path / "site"
    for directory in ("gan_cli", "conf"):
        shutil.copytree(ROOT / directory, source / directory)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    build_command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--skip-dependency-check",
    ]
    subprocess.run(build_command, cwd=source, check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*pip, *source.glob("dist/*.whl")], check=True, capture_output=True)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    }

    def run_script(command, args, status=0):
        process = start_process(args, program=[site / "bin" / command], env=environment)
        out = process.communicate()[0]
        assert process.returncode == status, out
        return out

    manual = (ROOT / "docs" / "plugins.md").read_text("utf-8")
    path_statement = "import gan_cli.conf; print('CONF', gan_cli.conf.__file__)\n"
    Path("mylab.py").write_text(
        path_statement + "".join(re.findall(r"```python\n(.*?)```", manual, re.S))
    )
    components = "loss=margin loss.margin=2 penalty=slope_limit net=shallow model.weight=5"
    sweep = "-m model=feature_matching,rpgan hydra/launcher=joblib hydra.launcher.n_jobs=2"
    out = run_script(
        "gan-train", f"plugins=[mylab.py] {components} {sweep} steps=2 device=cpu out=sweep"
    )
    assert out.count(f"CONF {site}") == 3  # the launcher and both workers
    assert "matching" in Path("sweep/0/metrics.jsonl").read_text()

    components = "optim=adamw optim.betas=[0.5,0.9] augment=instance_noise trackers=[printer]"
    sweep = "-m data=circle,mnist_5k backbone=none,random_filters steps=1 device=cpu out=others"
    assert "requires images" in run_script(
        "gan-train", f"plugins=[mylab.py] {components} {sweep}", status=1
    )
    finished_jobs = sorted(file.parent.name for file in Path("others").glob("*/report.html"))
    assert finished_jobs == ["0", "2", "3"]

    out = run_script("gan-train", "resume=sweep/0 steps=3", status=2)
    assert "plugins=[" in out and "CONF" not in out
    out = run_script("gan-sample", "run=sweep/0 n=2", status=2)
    assert "plugins=[" in out and "CONF" not in out
    run_script("gan-train", "resume=sweep/0 steps=3 plugins=[mylab.py]")
    run_script("gan-sample", "run=sweep/0 n=2 plugins=[mylab.py]")
    assert read_result("sweep/0")["step"] == 3
    assert len(list(Path("pictures").iterdir())) == 2
