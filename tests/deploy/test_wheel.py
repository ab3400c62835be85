import shutil
import subprocess
import sys
import tomllib
import zipfile


def test_wheel_holds_every_source_file_under_two_packages(pytestconfig, tmp_path):
    root = pytestconfig.rootpath
    folders = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    # Build from a copy: setuptools reuses whatever an earlier build left in the tree.
    source = tmp_path / "source"
    expected = set()
    for package, folder in folders.items():
        copy = shutil.copytree(root / folder, source / folder)
        expected |= {
            f"{package.replace('.', '/')}/{file.relative_to(copy).as_posix()}"
            for file in copy.rglob("*")
            if file.is_file() and file.suffix != ".pyc"
        }
    for name in ("pyproject.toml", "README.md"):
        if (root / name).exists():
            shutil.copy(root / name, source)

    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)

    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == expected
    assert {name.split("/")[0] for name in packed} == {"segcore", "segserve"}
