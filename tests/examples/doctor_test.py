"""The doctor example, which reports on an installation with or without a GPU."""

import os
import re
import subprocess

import pytest


def run(bin_dir, folder, *arguments, **environment):
    return subprocess.run(
        [bin_dir.resolve() / "doctor", *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def test_without_a_gpu_it_still_reports_the_libraries(bin_dir, tmp_path):
    result = run(bin_dir, tmp_path, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    for text in (result.stdout, (tmp_path / "safednn-report.md").read_text()):
        assert re.search(r"cuDNN: 9\.\d+\.\d+", text)
        assert re.search(r"NVRTC: 1\d\.\d", text)
        assert "libcudnn_graph.so.9" in text
        assert "no usable GPU" in text
        assert "conflict:" not in text


@pytest.mark.parametrize("name", ["libnvrtc-builtins", "libcudnn_cnn", "libcublasLt"])
def test_a_damaged_library_is_a_conflict(bin_dir, tmp_path, name):
    [file] = set(
        re.findall(
            rf"{name}\.so\.\d+(?:\.\d$)?",
            run(bin_dir, tmp_path, "--seconds", "0").stdout,
            re.MULTILINE,
        )
    )
    (tmp_path / file).write_text("no library")
    path = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    result = run(bin_dir, tmp_path, "--seconds", "0", LD_LIBRARY_PATH=path)
    assert result.returncode == 1
    assert re.search(rf"conflict: .*{name}", result.stdout, re.DOTALL)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--seconds", "-1"], "--seconds"), (["--report", "none/report.md"], "none/report.md")],
)
def test_bad_input_is_named(bin_dir, tmp_path, arguments, cause):
    result = run(bin_dir, tmp_path, *arguments)
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.gpu
def test_a_sweep_finds_nothing_wrong(bin_dir, tmp_path):
    result = run(bin_dir, tmp_path, "--seconds", "15", "--report", "out.md")
    assert result.returncode == 0, result.stdout
    [count] = re.findall(r"(\d+) problems, of which 0 failed\. In 0,", result.stdout)
    report = (tmp_path / "out.md").read_text()
    assert len(re.findall(r"^- \d+: `", report, re.MULTILINE)) == int(count) > 0
    assert "deviceVer" in report
