import pickle
import shutil

import pytest

import tilebuild
from projects import FILL, FILL_TABLE
from standin import Array


def test_load_works_before_there_is_a_bundle(driver, project):
    project.configure()
    project.write("PKG/__init__.py", "import tilebuild\nfill = tilebuild.load(__name__).fill")
    kernel = project.load().fill
    with pytest.raises(tilebuild.BundleError, match="no prebuilt kernels.*tilebuild build"):
        tilebuild.launch(0, (1,), kernel, (Array(16), 16))
    project.build()
    tilebuild.launch(0, (7,), pickle.loads(pickle.dumps(kernel)), (Array(16), 16))
    assert driver.grid[0] == 7


def test_an_old_bundle_does_not_stop_the_build_of_a_new_kernel(project):
    project.configure().build()
    project.configure(FILL_TABLE.replace("fill", "newer"), FILL.replace("fill", "newer"))
    project.write("PKG/__init__.py", "import tilebuild\nnewer = tilebuild.load(__name__).newer")
    assert list(project.build().kernels) == [f"{project.name}.kernels:newer"]


def test_names(project):
    project.write("PKG/other.py", FILL + "\nfull = ct.kernel(fill._pyfunc)")
    keys = ['"PKG.kernels:fill"', '"PKG.other:fill"', "full"]
    project.configure("".join(FILL_TABLE.replace("fill", key) for key in keys)).build()
    kernels = project.load()
    assert kernels.full is kernels[f"{project.name}.other:full"]
    assert (len(list(kernels)), dir(kernels), "full" in kernels) == (3, ["fill", "full"], True)
    with pytest.raises(AttributeError, match="fits several kernels"):
        _ = kernels.fill
    with pytest.raises(KeyError, match=r"no prebuilt kernel 'ful'.*choose from: \w+.other:full"):
        kernels["ful"]
    with pytest.raises(tilebuild.NoVariantError, match="not built for sm_80"):
        kernels.full.configs(device=1)


@pytest.mark.parametrize("name", ["no_such_package", "os", "no.such"])
def test_what_is_no_package(name):
    with pytest.raises(tilebuild.BundleError, match="not an installed package"):
        tilebuild.load(name)


def test_a_package_in_a_zip(project, tmp_path):
    project.configure().build()
    archive = shutil.make_archive(tmp_path / "app", "zip", project.root, project.name)
    shutil.rmtree(project.directory)
    script = f"""
        import sys
        sys.path.insert(0, {archive!r})
        from PKG.kernels import fill
        for kernel in tilebuild.load("PKG").fill, fill:
            tilebuild.launch(0, (1,), kernel, (Array(16), 16))
        assert driver.launches == 2
    """
    project.python(script, TILEBUILD_STRICT=1)
