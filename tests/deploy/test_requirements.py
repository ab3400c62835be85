import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SOURCE_FOLDERS = ("segcore", "segserve", "api", "worker", "migrations")
# Loaded by SQLAlchemy and uvicorn, not by our code.
PLUGINS = {"psycopg", "httptools", "uvloop"}


@pytest.fixture
def project(pytestconfig):
    return tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]


def applicable(lines):
    requirements = (Requirement(line) for line in lines if not line.startswith("#"))
    return {
        canonicalize_name(one.name): one for one in requirements if not one.marker or one.marker.evaluate()
    }


@pytest.mark.parametrize("lock", ["runtime", "dev", "bench"])
def test_the_pins_meet_what_is_declared(pytestconfig, project, lock):
    pinned = applicable((pytestconfig.rootpath / "requirements" / f"{lock}.txt").read_text().splitlines())
    declared = applicable(project["dependencies"] + project["optional-dependencies"].get(lock, []))
    for name, requirement in declared.items():
        assert name in pinned, f"{name} is not pinned; run `make lock`"
        (pin,) = pinned[name].specifier
        assert pin.operator == "==" and pin.version in requirement.specifier


def imported_modules(root):
    for file in (file for folder in SOURCE_FOLDERS for file in (root / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


def test_the_dependencies_are_what_the_source_imports(pytestconfig, project):
    modules = set(imported_modules(pytestconfig.rootpath)) - sys.stdlib_module_names - set(SOURCE_FOLDERS)
    distributions = packages_distributions()
    imported = {canonicalize_name(name) for module in modules for name in distributions[module]}
    assert imported | PLUGINS == set(applicable(project["dependencies"]))
