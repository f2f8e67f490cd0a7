"""The wheels of `split` install and uninstall on their own, and two builds are never mixed."""

import json
import shutil
import sys
import zipfile

import pytest

from projects import FILL, run

WORK = "-c", "import program; program.work()"  # on an sm_90


@pytest.fixture
def wheels(installed, project, tmp_path):
    python, site = installed(None)
    python("-m", "tilebuild", "split", "-w", "parts", *project.root.glob("dist/*.whl"))
    small, sm80, sm90 = sorted(tmp_path.glob("parts/*.whl"))
    assert sm90.name.startswith(f"{project.name}_sm90-1-py3-none-manylinux")
    return python, site, small, sm80, sm90


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_they_come_and_go_in_any_order(wheels, project, tool):
    python, site, small, sm80, sm90 = wheels

    def pip(verb, *args):
        where = "--python", site.parents[2] / "bin/python"
        if tool == "uv":
            return run(sys.executable, "-m", "uv", "pip", verb, *where, *args)
        return run(sys.executable, "-m", "pip", *where, verb, *["-y"] * (verb != "install"), *args)

    pip("install", "--no-deps", sm90)
    assert "'hits': 1" in python(*WORK, TILEBUILD_STRICT=1)
    pip("install", "--no-deps", small, sm80)
    assert "'hits': 1" in python(*WORK, TILEBUILD_STRICT=1)
    for command in "verify", "doctor", "inspect":
        python("-m", "tilebuild", command, project.name)
    pip("uninstall", f"{project.name}-sm90")
    assert f"Install {project.name}-sm90==1." in python(*WORK, status=1, TILEBUILD_STRICT=1)
    assert "'jit': 1" in python(*WORK)
    pip("uninstall", project.name)
    assert f"Install {project.name}-sm90==1." in python(*WORK, status=1, TILEBUILD_STRICT=1)
    pip("uninstall", f"{project.name}-sm80")
    assert python(*WORK) == "alone\n" and not [*site.glob(f"*{project.name}*/*")]


@pytest.mark.slow
def test_the_old_name_brings_them_all_and_the_commands_take_each(wheels, project, tmp_path):
    python, site, small, sm80, sm90 = wheels
    code = "import cupy, library as l\nl.ct.launch(0, (1,), l.fill, (cupy.zeros(64, 'f'), 16))"
    for number, wheel in enumerate((small, sm90)):
        python("-m", "tilebuild", "verify", wheel)
        assert "sm_90" in python("-m", "tilebuild", "inspect", wheel)
        python("-m", "tilebuild", "export", wheel, "--prefix=demo", f"-oc{number}")
        gate = "-m", "tilebuild", "coverage", "--package", wheel, "--pretend", "H100", "--"
        assert "1 launch served" in python(*gate, site.parents[2] / "bin/python", "-c", code)
    with zipfile.ZipFile(sm90) as archive:
        [name] = (x for x in archive.namelist() if ".dist-info/sboms/" in x)
        tools = json.loads(archive.read(name))["metadata"]["tools"]["components"]
    assert {"tilebuild", "cuda-tile", "nvidia-cuda-tileiras"} <= {tool["name"] for tool in tools}
    python("-m", "pip", "install", "--no-index", "-f", "parts", project.name)
    assert len([*site.glob("*.tilebuild")]) == 2
    assert "'hits': 1" in python(*WORK, TILEBUILD_STRICT=1)


@pytest.mark.slow
def test_a_part_that_is_missing_or_damaged_passes_no_check(wheels):
    python, site, small, sm80, sm90 = wheels
    code = "import cupy, library as l\nl.ct.launch(0, (1,), l.fill, (cupy.zeros(64, 'f'), 16))"
    gate = "-m", "tilebuild", "coverage", "--package", small, "--pretend", "all", "--"
    export = "-m", "tilebuild", "export", small, "--prefix=demo", "-oc"
    assert python("-m", "tilebuild", "verify", small, sm80, sm90).count(": ok") == 3
    with zipfile.ZipFile(sm80) as archive:
        info = next(x for x in archive.infolist() if x.filename.endswith(".fatbin"))
    with open(sm80, "r+b") as file:
        file.seek(info.header_offset + len(info.FileHeader()))
        file.write(b"\xff" * 40)
    assert f"{sm80} is damaged" in python("-m", "tilebuild", "verify", small, status=1)
    sm80.unlink()
    assert "-sm80==1" in python(*gate, site.parents[2] / "bin/python", "-c", code, status=1)
    assert "sm_80 is not exported" in python(*export)
    sm90.unlink()
    assert "-sm90==1" in python(*export, status=1)


@pytest.mark.parametrize("changed", ["kernel", pytest.param("host code", marks=pytest.mark.slow)])
def test_a_part_of_another_build_is_refused(wheels, project, tmp_path, changed):
    python, site, small, sm80, sm90 = wheels
    if changed == "kernel":
        (site / "library.py").write_text(FILL.replace(", 5,", ", 66,"))
    else:
        project.write("PKG/unimported.py", "")
    shutil.rmtree(project.root / "dist")
    run(site.parents[2] / "bin/python", "-Pm", "build", "-wnx", cwd=project.root)
    python("-m", "tilebuild", "split", "-w", "newer", *project.root.glob("dist/*.whl"))
    python("-m", "pip", "install", "--no-deps", sm90, tmp_path / "newer" / small.name)
    assert "is of another build" in python(*WORK, status=1, TILEBUILD_STRICT=1)
